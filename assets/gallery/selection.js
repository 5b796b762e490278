// @ts-check
// The selected samples of a grid, and the keyboard cursor. It has no access to the DOM; grid_input.js drives it.

/** @typedef {{left: number, top: number, right: number, bottom: number}} Rectangle In pixels of the whole grid. */

/**
 * Returns the indices of the cells that `rectangle` touches, row by row.
 * @param {Rectangle} rectangle
 * @param {{columnCount: number, cellWidth: number, cellHeight: number}} layout
 * @param {number} cellCount
 */
export function getIndicesInRectangle({ left, top, right, bottom }, { columnCount, cellWidth, cellHeight }, cellCount) {
  const firstColumn = Math.max(0, Math.floor(left / cellWidth));
  const lastColumn = Math.min(columnCount - 1, Math.floor(right / cellWidth));
  const firstRow = Math.max(0, Math.floor(top / cellHeight));
  const lastRow = Math.floor(bottom / cellHeight);
  const indices = [];
  for (let row = firstRow; row <= lastRow; row++) {
    for (let column = firstColumn; column <= lastColumn; column++) indices.push(row * columnCount + column);
  }
  return indices.filter((index) => index < cellCount);
}

export class Selection {
  /** The selected sample ids. @type {Set<number>} */
  ids = new Set();
  /** The index that was last clicked or moved to, or -1. */
  cursorIndex = -1;
  /** All sample ids, in display order. @type {IdList} */
  #allIds = [];
  #onChange;

  /** @param {() => void} onChange Called once after each operation. */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  get size() {
    return this.ids.size;
  }

  /** @param {number} id */
  has(id) {
    return this.ids.has(id);
  }

  /**
   * Starts over on another list of samples.
   * @param {IdList} allIds
   */
  reset(allIds) {
    this.#allIds = allIds;
    this.cursorIndex = -1;
    this.clear();
  }

  /** @param {Iterable<number>} ids */
  replace(ids) {
    this.ids = new Set(ids);
    this.#onChange();
  }

  clear() {
    this.replace([]);
  }

  selectAll() {
    this.replace(this.#allIds);
  }

  /**
   * Selects or deselects one sample, and moves the cursor to it.
   * @param {number} index
   */
  toggle(index) {
    const id = this.#allIds[index];
    if (!this.ids.delete(id)) this.ids.add(id);
    this.moveCursor(index);
  }

  /**
   * Adds all samples from the cursor to `index` inclusive, and moves the cursor there.
   * @param {number} index
   */
  extendTo(index) {
    const endIndex = this.#clampIndex(index);
    const startIndex = this.cursorIndex < 0 ? endIndex : this.cursorIndex;
    const lastIndex = Math.max(startIndex, endIndex);
    for (let current = Math.min(startIndex, endIndex); current <= lastIndex; current++) {
      this.ids.add(this.#allIds[current]);
    }
    this.moveCursor(endIndex);
  }

  /** @param {number} index Clamped to the list. */
  moveCursor(index) {
    this.cursorIndex = this.#clampIndex(index);
    this.#onChange();
  }

  /** @param {number} index */
  #clampIndex(index) {
    return Math.min(this.#allIds.length - 1, Math.max(0, index));
  }
}
