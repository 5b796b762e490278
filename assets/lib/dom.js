// @ts-check
// Builds DOM elements. Strings always become text nodes, so a class or file name is never parsed as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const SVG_TAGS = ["svg", "g", "path", "polygon", "polyline", "line", "rect", "circle", "text"];

/**
 * Creates an HTML or SVG element.
 * @param {string} selector The tag name and CSS classes, as in "div.row.wrap".
 * @param {...any} parts Child nodes, strings, objects of properties, or arrays of these. Falsy parts are skipped.
 * @returns {any}
 */
export function createElement(selector, ...parts) {
  const [tagName, ...classNames] = selector.split(".");
  const isSvg = SVG_TAGS.includes(tagName);
  const element = isSvg ? document.createElementNS(SVG_NAMESPACE, tagName) : document.createElement(tagName);
  element.classList.add(...classNames);
  for (const part of parts.flat(Infinity)) {
    if (part instanceof Node || typeof part === "string") {
      element.append(part);
      continue;
    }
    for (const [name, value] of Object.entries(part || {})) {
      if (isSvg || name.includes("-")) element.setAttribute(name, value);
      else element[name] = value;
    }
  }
  return element;
}

/**
 * Replaces the children of `element`.
 * @param {Element} element
 * @param {...any} children Nodes, strings, or arrays of these. Falsy children are skipped.
 */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}
