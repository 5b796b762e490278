// @ts-check
// Buttons, inputs and thumbnails. They release the focus after use, so that keys reach the screen again.
import { createElement, setChildren } from "./dom.js";
import { formatNumber, getErrorMessage } from "./format.js";

const SEARCH_DEBOUNCE_MS = 250;

/**
 * Creates a button that every click activates, for commands that people repeat quickly, such as Undo.
 * A held Enter activates it once.
 * @param {string} classNames CSS classes, as in ".primary".
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onClick
 * @param {string} [shortcut] The key name to display.
 */
export function createRepeatButton(classNames, label, onClick, shortcut) {
  const shortcutHint = shortcut && createElement("kbd", shortcut);
  const button = createElement(`button${classNames}`, { type: "button" }, createElement("span", label), shortcutHint);
  button.addEventListener("click", (event) => {
    const isPointerClick = event.detail > 0;
    if (isPointerClick) button.blur(); // otherwise Space and Enter would activate it again
    onClick(event);
  });
  button.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
  return button;
}

/**
 * Creates a button that a double click activates once: the second click would hit whatever the first one has
 * moved under the pointer.
 * @type {typeof createRepeatButton}
 */
export function createButton(classNames, label, onClick, shortcut) {
  const button = createRepeatButton(classNames, label, onClick, shortcut);
  const discardRepeatedClick = (event) => {
    if (event.detail <= 1) return;
    event.stopImmediatePropagation();
    // In a prompt that the first click has opened, the default answer keeps the focus.
    if (!button.closest("dialog:not(.large)")) button.blur();
  };
  button.addEventListener("click", discardRepeatedClick, { capture: true });
  return button;
}

/**
 * Changes the text of a button, and keeps its shortcut hint.
 * @param {HTMLButtonElement} button
 * @param {string} label
 */
export function setButtonLabel(button, label) {
  setChildren(button.children[0], label);
}

function blurOnEnterOrEscape(event) {
  if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
  event.preventDefault();
  event.target.blur();
}

/**
 * Creates a drop-down list. After a choice by pointer it releases the focus. After a choice by typing it keeps the
 * focus, or the remaining letters of the word would be taken for decisions.
 * @param {string} label
 * @param {string[][]} options Pairs of a value and its text.
 * @param {string} initialValue
 * @param {(value: any) => unknown} onChange
 */
export function createSelect(label, options, initialValue, onChange) {
  const optionElements = options.map(([value, text]) => createElement("option", { value }, text));
  const select = createElement("select", { "aria-label": label }, optionElements);
  let isTyping = false;
  select.value = initialValue;
  select.addEventListener("pointerdown", () => {
    isTyping = false;
  });
  select.addEventListener("keydown", (event) => {
    isTyping = true;
    blurOnEnterOrEscape(event);
  });
  select.addEventListener("change", () => {
    if (!isTyping) select.blur();
    onChange(select.value);
  });
  return select;
}

/**
 * Creates a search box. It calls `onChange` on Enter and when it is emptied.
 * @param {string} label
 * @param {string} initialValue
 * @param {(value: string) => unknown} onChange
 * @param {boolean} [isIncremental] Whether a pause in typing also calls `onChange`.
 */
export function createSearchInput(label, initialValue, onChange, isIncremental = true) {
  const input = createElement("input", { type: "search", placeholder: label, "aria-label": label });
  input.value = initialValue;
  let submittedValue = initialValue;
  let debounceTimer;

  function submitValue() {
    clearTimeout(debounceTimer);
    if (input.value === submittedValue) return;
    submittedValue = input.value;
    onChange(submittedValue);
  }

  input.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    if (isIncremental || !input.value) debounceTimer = setTimeout(submitValue, SEARCH_DEBOUNCE_MS);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing) submitValue();
    blurOnEnterOrEscape(event);
  });
  return input;
}

/**
 * Creates a progress bar with a caption, for background work on the server.
 * @param {BackgroundProgress} progress
 */
export function createProgressLine({ text, done, total }) {
  const progressBar = createElement("progress", total ? { max: total, value: done } : {});
  const caption = total ? `${text}: ${formatNumber(done)} of ${formatNumber(total)}` : `${text}…`;
  return createElement("div.row.background-progress", progressBar, createElement("span", caption));
}

/** @param {unknown} error */
export function createErrorMessage(error) {
  return createElement("p.error", getErrorMessage(error));
}

/**
 * Creates a thumbnail, which is a button if `onClick` is given.
 * @param {import("../state/api.js").ApiClient} api
 * @param {ImageRef} image
 * @param {string | false} [caption]
 * @param {(() => unknown) | false} [onClick]
 */
export function createThumbnail(api, image, caption, onClick) {
  const src = api.getImageUrl(image, "thumb");
  const imageElement = createElement("img", { src, alt: "", title: image.path ?? "", draggable: false });
  const thumbnail = onClick ? createButton(".thumb", "", onClick) : createElement("div.thumb");
  if (onClick) thumbnail.ariaLabel = `Open ${image.path || caption || "the image"}`;
  setChildren(thumbnail, imageElement, caption && createElement("small", { title: caption }, caption));
  return thumbnail;
}
