// @ts-check
// Translates clicks, dragged rectangles and keys on a VirtualGrid into changes of its selection.
import { createElement } from "../lib/dom.js";
import { runPeriodically } from "../lib/timing.js";
import { getIndicesInRectangle } from "./selection.js";

const DRAG_THRESHOLD_PX = 8;
const AUTOSCROLL_INTERVAL_MS = 30;

export class GridInput {
  /** Whether the keyboard moved the cursor last. Only then is the cursor displayed. */
  isCursorVisible = false;
  #grid;
  #signal;
  #onOpen;
  /** Whether the current or last pointer press has moved beyond DRAG_THRESHOLD_PX. */
  #isDrag = false;
  /** The tile that the first click of a possible double click hit, or -1. */
  #firstClickIndex = -1;

  /**
   * @param {import("./virtual_grid.js").VirtualGrid} grid
   * @param {AbortSignal} signal
   * @param {(index: number) => unknown} onOpen
   */
  constructor(grid, signal, onOpen) {
    this.#grid = grid;
    this.#signal = signal;
    this.#onOpen = onOpen;
    grid.node.addEventListener("click", (event) => this.#handleClick(event));
    grid.node.addEventListener("pointerdown", (event) => this.#startDrag(event));
  }

  /** @type {KeyHandler} */
  handleKey(key, event) {
    const { ids, selection } = this.#grid;
    if (!ids.length || /** @type {Element} */ (event.target).matches("input")) return false;
    const cursorOffset = this.#getCursorOffset(key);
    if (cursorOffset !== undefined) {
      const isFirstMove = selection.cursorIndex < 0 && key.startsWith("Arrow");
      const index = isFirstMove ? this.#grid.getIndicesNearViewport(0)[0] : selection.cursorIndex + cursorOffset;
      this.isCursorVisible = true;
      if (event.shiftKey) selection.extendTo(index);
      else selection.moveCursor(index);
      this.#grid.scrollToIndex(selection.cursorIndex);
    } else if (key === " " && selection.cursorIndex >= 0) {
      if (!event.repeat) selection.toggle(selection.cursorIndex);
    } else if (key === "all") {
      selection.selectAll();
    } else if (key === "v" && !event.repeat) {
      this.#onOpen(Math.max(0, selection.cursorIndex));
    } else {
      return false;
    }
    return true;
  }

  /**
   * @param {string} key
   * @returns {number | undefined} Undefined if `key` does not move the cursor.
   */
  #getCursorOffset(key) {
    const { ids, layout, viewportHeight } = this.#grid;
    const pageSize = layout.columnCount * Math.max(1, Math.floor(viewportHeight / layout.cellHeight));
    const offsets = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -layout.columnCount,
      ArrowDown: layout.columnCount,
      PageUp: -pageSize,
      PageDown: pageSize,
      Home: -ids.length,
      End: ids.length,
    };
    return offsets[key];
  }

  /** @param {MouseEvent} event */
  #handleClick(event) {
    const { selection } = this.#grid;
    const target = /** @type {HTMLElement} */ (event.target);
    const index = Number(target.closest(".tile")?.getAttribute("data-index") ?? -1);
    const isSecondClick = event.detail > 1;
    if (index < 0 || this.#isDrag) return;
    if (isSecondClick && index !== this.#firstClickIndex) return; // the first click closed something above the grid
    this.#firstClickIndex = isSecondClick ? -1 : index;
    if (target.matches(".enlarge")) return this.#onOpen(index);
    this.isCursorVisible = false;
    if (event.shiftKey) return selection.extendTo(index);
    selection.toggle(index); // a double click toggles twice, and so leaves the selection unchanged
    if (isSecondClick) this.#onOpen(index);
  }

  /**
   * Adds the tiles under a dragged rectangle to the selection, and scrolls while the pointer is outside the viewport.
   * @param {PointerEvent} downEvent
   */
  #startDrag(downEvent) {
    const grid = this.#grid;
    const bounds = grid.node.getBoundingClientRect();
    const isOnScrollbar = downEvent.clientX - bounds.left > grid.node.clientWidth;
    this.#isDrag = false;
    if (downEvent.pointerType === "touch" || downEvent.button || isOnScrollbar) return;

    /** @param {PointerEvent} event */
    const toGridPoint = (event) => ({
      x: event.clientX - bounds.left,
      y: event.clientY - bounds.top + grid.scrollOffset,
    });
    const startPoint = toGridPoint(downEvent);
    const initialIds = grid.selection.ids;
    const outline = createElement("div.selection-box");
    const controller = new AbortController();
    const signal = AbortSignal.any([this.#signal, controller.signal]);
    let latestEvent = downEvent;

    const updateSelection = () => {
      const point = toGridPoint(latestEvent);
      this.#isDrag ||= Math.hypot(point.x - startPoint.x, point.y - startPoint.y) > DRAG_THRESHOLD_PX;
      if (!this.#isDrag) return;
      // The rectangle ends at the edge of the viewport, so that it selects no tile that has never been visible.
      const endY = Math.min(Math.max(point.y, grid.scrollOffset), grid.scrollOffset + grid.viewportHeight - 1);
      const rectangle = {
        left: Math.min(startPoint.x, point.x),
        right: Math.max(startPoint.x, point.x),
        top: Math.min(startPoint.y, endY),
        bottom: Math.max(startPoint.y, endY),
      };
      grid.placeOverlay(outline, rectangle);
      const coveredIds = getIndicesInRectangle(rectangle, grid.layout, grid.ids.length).map((index) => grid.ids[index]);
      grid.selection.replace([...initialIds, ...coveredIds]);
    };
    /** @param {PointerEvent} event */
    const handleMove = (event) => {
      latestEvent = event;
      updateSelection();
    };
    const autoscroll = () => {
      const overshoot =
        Math.max(0, latestEvent.clientY - bounds.bottom) + Math.min(0, latestEvent.clientY - bounds.top);
      if (!this.#isDrag || !overshoot) return;
      grid.scrollOffset += overshoot;
      updateSelection();
    };

    runPeriodically(AUTOSCROLL_INTERVAL_MS, signal, autoscroll);
    signal.addEventListener("abort", () => outline.remove());
    window.addEventListener("pointermove", handleMove, { signal });
    window.addEventListener("pointerup", () => controller.abort(), { signal });
    window.addEventListener("pointercancel", () => controller.abort(), { signal });
  }
}
