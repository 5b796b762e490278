// @ts-check
// Pointer input on a pane: hover, click, lasso, pan and zoom.
import { createElement, setChildren } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { isSameFlow } from "./flows.js";
import { clamp } from "./viewport.js";

/** @import { Pane } from "./pane.js" */
/** @import { PointFrame } from "./points.js" */

const DRAG_THRESHOLD_PX = 5; // a shorter drag is a click
const MAX_LASSO_VERTICES = 150;
const WHEEL_ZOOM_SCALE = 400; // the wheel delta that zooms by a factor of e
const TOOLTIP = { width: 150, pointHeight: 190, flowHeight: 70, offset: 14 }; // in pixels

export class PointerController {
  /** @param {Pane} pane */
  constructor(pane) {
    this.pane = pane;
    this.scene = pane.scene;
    /** @type {{path: Position[], isPan: boolean} | null} */
    this.drag = null;
    this.lassoOutline = createElement("polyline");
    this.tooltip = createElement("div.tooltip", { hidden: true });
    this.overlays = [createElement("svg", this.lassoOutline), this.tooltip];

    const { canvas } = pane;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => this.startDrag(event);
    canvas.onpointermove = (event) => (this.drag ? this.continueDrag(event) : this.updateHover(this.getPixel(event)));
    canvas.onpointerup = (event) => this.finishDrag(event);
    canvas.onpointercancel = () => this.clearDrag();
    canvas.onpointerleave = () => this.updateHover(null);
    canvas.onwheel = (event) => {
      event.preventDefault();
      if (this.drag) return; // the points would move under the lasso
      pane.zoom(Math.exp(-event.deltaY / WHEEL_ZOOM_SCALE), this.getPixel(event));
      this.tooltip.hidden = true;
    };
  }

  /**
   * Returns the pointer's position relative to the canvas.
   * @param {MouseEvent} event
   * @returns {Position}
   */
  getPixel(event) {
    const { left, top } = this.pane.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** @param {PointerEvent} event */
  startDrag(event) {
    const { state, player } = this.scene;
    const isPan = state.isPanMode || event.shiftKey || event.button > 0;
    if (!isPan && state.isPlaying) player.pause(); // the points would move under the lasso
    this.pane.canvas.setPointerCapture(event.pointerId);
    this.drag = { path: [this.getPixel(event)], isPan };
    this.tooltip.hidden = true;
  }

  /** @param {PointerEvent} event */
  continueDrag(event) {
    if (!this.drag) return;
    const { path, isPan } = this.drag;
    const [x, y] = this.getPixel(event);
    if (isPan) {
      this.pane.pan(path[path.length - 1], [x, y]);
      path.push([x, y]);
      return;
    }
    // The lasso is clamped to the viewport, so that it selects no sample that is out of view.
    const { width, height } = this.pane.viewport;
    path.push([clamp(x, 0, width), clamp(y, 0, height)]);
    this.lassoOutline.setAttribute("points", path.join(" "));
  }

  clearDrag() {
    this.drag = null;
    this.lassoOutline.setAttribute("points", "");
  }

  /** @param {PointerEvent} event */
  finishDrag(event) {
    const { drag, pane } = this;
    this.clearDrag();
    if (!drag || !pane.points) return;
    const { callbacks } = this.scene;
    const [startX, startY] = drag.path[0];
    const isClick = drag.path.every(([x, y]) => Math.hypot(x - startX, y - startY) < DRAG_THRESHOLD_PX);
    if (isClick && event.button === 0) {
      const { pointIndex, flow } = pane.hitTest([startX, startY]);
      if (flow) callbacks.onFlowClick?.(pane, flow);
      else callbacks.onPointClick?.(pane, pointIndex === undefined ? null : pane.points.sampleIds[pointIndex]);
    } else if (!isClick && !drag.isPan) {
      const stride = Math.ceil(drag.path.length / MAX_LASSO_VERTICES);
      const vertices = drag.path.filter((_, index) => index % stride === 0);
      const polygon = vertices.map((pixel) => pane.viewport.toMapPosition(pixel));
      callbacks.onLasso?.(pane, polygon);
    }
  }

  /**
   * Updates the cursor, the highlighted flow and the tooltip.
   * @param {Position | null} pixel Null when the pointer has left the canvas.
   */
  updateHover(pixel) {
    const { pane, scene, tooltip } = this;
    const { pointIndex, flow = null } = pixel ? pane.hitTest(pixel) : {};
    if (!isSameFlow(flow, scene.state.highlightedFlow)) scene.updateState({ highlightedFlow: flow });
    const hasTarget = pointIndex !== undefined || flow !== null;
    const defaultCursor = scene.state.isPanMode ? "grab" : "";
    pane.canvas.style.cursor = hasTarget ? "pointer" : defaultCursor;
    tooltip.hidden = !hasTarget;

    const frame = pane.getFrame();
    if (!pixel || !frame) return;
    if (flow) setChildren(tooltip, `${formatCount(flow.count, "image")}: ${flow.given.name} → ${flow.suggested.name}`);
    else if (pointIndex !== undefined) this.renderPointTooltip(frame, pointIndex);
    this.positionTooltip(pixel, flow ? TOOLTIP.flowHeight : TOOLTIP.pointHeight);
  }

  /**
   * @param {PointFrame} frame
   * @param {number} pointIndex
   */
  renderPointTooltip(frame, pointIndex) {
    const { getThumbnailUrl, getCaption } = this.scene.callbacks;
    const sampleId = frame.points.sampleIds[pointIndex];
    const url = getThumbnailUrl(sampleId);
    let image = this.tooltip.querySelector("img"); // reused while the URL is the same, or it would flicker
    if (image?.getAttribute("src") !== url) image = url && createElement("img", { src: url, alt: "" });
    const { name } = frame.getCategory(pointIndex);
    const label = createElement("div", frame.isUncertain[pointIndex] ? `${name}, unsure` : name);
    setChildren(this.tooltip, image, label, getCaption?.(sampleId));
  }

  /**
   * Positions the tooltip beside the pointer, inside the viewport.
   * @param {Position} pixel
   * @param {number} height
   */
  positionTooltip([x, y], height) {
    const { viewport } = this.pane;
    const fitsOnRight = x + TOOLTIP.offset + TOOLTIP.width <= viewport.width;
    const left = fitsOnRight ? x + TOOLTIP.offset : x - TOOLTIP.offset - TOOLTIP.width;
    const top = Math.min(y + TOOLTIP.offset, viewport.height - height);
    this.tooltip.style.left = `${Math.max(0, left)}px`;
    this.tooltip.style.top = `${Math.max(0, top)}px`;
  }
}
