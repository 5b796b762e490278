// @ts-check
// Chooses the number of columns and the cell size of a grid. All lengths are CSS pixels.

/** The height below each image: its caption and the gap. */
export const CAPTION_HEIGHT = 44;
const IMAGE_ASPECT_RATIO = 0.8; // height / width

/** @typedef {{columnCount: number, cellWidth: number, cellHeight: number}} GridLayout */

/**
 * Finds the column count that makes the images largest while all cells fit into the viewport.
 * @param {number} cellCount
 * @param {number} width
 * @param {number} height
 */
function findBestFit(cellCount, width, height) {
  let best = { columnCount: 1, imageWidth: -Infinity };
  const maxColumnCount = Math.min(cellCount, width / CAPTION_HEIGHT);
  for (let columnCount = 1; columnCount <= maxColumnCount; columnCount++) {
    const imageHeight = height / Math.ceil(cellCount / columnCount) - CAPTION_HEIGHT;
    const imageWidth = Math.min(width / columnCount, imageHeight / IMAGE_ASPECT_RATIO);
    if (imageWidth > best.imageWidth) best = { columnCount, imageWidth };
  }
  return best;
}

/**
 * @param {number} cellCount
 * @param {{width: number, height: number}} viewport
 * @param {number} preferredWidth The cell width to aim for. 0 fits all cells into the viewport.
 * @param {boolean} canGrow Whether a few cells may exceed `preferredWidth` to fill the viewport.
 * @returns {GridLayout}
 */
export function computeGridLayout(cellCount, { width, height }, preferredWidth, canGrow) {
  const bestFit = findBestFit(cellCount, width, height);
  const fitsViewport = !preferredWidth || (canGrow && bestFit.imageWidth >= preferredWidth);
  const columnCount = fitsViewport ? bestFit.columnCount : Math.max(1, Math.round(width / preferredWidth));
  const cellWidth = width / columnCount;
  const rowCount = Math.max(1, Math.ceil(cellCount / columnCount));
  const cellHeight = fitsViewport
    ? Math.min(height / rowCount, cellWidth + CAPTION_HEIGHT)
    : Math.min(height, IMAGE_ASPECT_RATIO * cellWidth + CAPTION_HEIGHT);
  return { columnCount, cellWidth, cellHeight: Math.max(1, Math.floor(cellHeight)) };
}
