// @ts-check
// Draws each class's name next to its points, without covering them.
import { clamp } from "./viewport.js";

/** @import { PointFrame } from "./points.js" */
/** @import { ThumbnailLayer } from "./thumbnails.js" */
/** @import { Viewport } from "./viewport.js" */
/** @typedef {{x: number, y: number, width: number, height: number}} Box In pixels; x and y are its center. */

const CELL_SIZE_PX = 6;
const LINE_HEIGHT_PX = 14;
const PADDING_PX = 3; // markers extend beyond the cell of their center
const COLOR_BAR_WIDTH_PX = 3;
const MAX_LINE_WIDTH_PX = 130;
const MAX_LINE_COUNT = 3;
const MAX_DISTANCE_PX = 110; // a name with no free space this close to its class is omitted
const BLOCKED_CELL_COUNT = 1e6; // the point count of a cell that a name or a thumbnail covers
const MAX_COVERED_POINTS = 2; // tolerated if there is no empty space
const SEARCH_ANGLES = [0, 1, -1, 2, -2, 3, -3, 4].map((eighthTurns) => (eighthTurns * Math.PI) / 4);

/**
 * Splits `text` into at most `maxLineCount` lines. It elides the middle, since class names tend to differ at the end.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} maxWidth In pixels.
 */
export function wrapText(context, text, maxWidth = MAX_LINE_WIDTH_PX, maxLineCount = MAX_LINE_COUNT) {
  const lines = [""];
  for (const word of text.match(/[^\s_-]{1,16}[\s_-]*|[\s_-]+/gu) ?? []) {
    const extendedLine = lines[lines.length - 1] + word;
    const fits = extendedLine === word || context.measureText(extendedLine.trim()).width <= maxWidth;
    if (fits) lines[lines.length - 1] = extendedLine;
    else lines.push(word);
  }
  if (lines.length > maxLineCount) lines.splice(1, lines.length - maxLineCount + 1, `… ${lines[lines.length - 2]}`);
  return lines.map((line) => line.trim());
}

/** Counts the visible points in each square cell of the viewport. */
class OccupancyGrid {
  /**
   * @param {PointFrame} frame
   * @param {Viewport} viewport
   */
  constructor(frame, viewport) {
    this.viewport = viewport;
    this.columnCount = Math.ceil(viewport.width / CELL_SIZE_PX);
    this.pointCounts = new Uint32Array(this.columnCount * Math.ceil(viewport.height / CELL_SIZE_PX));
    for (let pointIndex = 0; pointIndex < frame.pointCount; pointIndex++) {
      const [x, y] = frame.getPixel(pointIndex, viewport);
      if (!viewport.contains(x, y) || frame.isHidden(pointIndex)) continue;
      this.pointCounts[Math.floor(y / CELL_SIZE_PX) * this.columnCount + Math.floor(x / CELL_SIZE_PX)]++;
    }
  }

  /**
   * Returns the indices of the cells that `box` overlaps.
   * @param {Box} box
   */
  listCells({ x, y, width, height }) {
    /** @type {(pixel: number, length: number) => number} */
    const toCell = (pixel, length) => Math.floor(clamp(pixel, 0, length - 1) / CELL_SIZE_PX);
    const [left, right] = [x - width / 2, x + width / 2].map((pixel) => toCell(pixel, this.viewport.width));
    const [top, bottom] = [y - height / 2, y + height / 2].map((pixel) => toCell(pixel, this.viewport.height));
    const cellIndices = [];
    for (let row = top; row <= bottom; row++) {
      for (let column = left; column <= right; column++) cellIndices.push(row * this.columnCount + column);
    }
    return cellIndices;
  }

  /** @param {Box} box */
  blockCells(box) {
    for (const cellIndex of this.listCells(box)) this.pointCounts[cellIndex] = BLOCKED_CELL_COUNT;
  }

  /**
   * Returns whether `box` is inside the viewport and covers at most `maxPointCount` points.
   * @param {Box} box
   * @param {number} maxPointCount
   */
  isFree(box, maxPointCount) {
    const { x, y, width, height } = box;
    const { viewport } = this;
    const isInside =
      viewport.contains(x - width / 2, y - height / 2) && viewport.contains(x + width / 2, y + height / 2);
    if (!isInside) return false;
    return this.listCells(box).reduce((sum, cellIndex) => sum + this.pointCounts[cellIndex], 0) <= maxPointCount;
  }

  /**
   * Returns `box` moved to the nearest free position, preferably away from the map's center, or null.
   * @param {Box} box
   * @param {number} maxDistance In pixels.
   * @param {number} discRadius A disc of this radius around the box's center stays uncovered. In map coordinates.
   * @returns {Box | null}
   */
  findFreeBox({ x, y, width, height }, maxDistance, discRadius) {
    const [centerX, centerY] = this.viewport.toPixel(0.5, 0.5);
    const outwardAngle = Math.atan2(y - centerY, x - centerX);
    const minOffsetX = discRadius * this.viewport.scaleX + width / 2;
    const minOffsetY = discRadius * this.viewport.scaleY + height / 2;
    for (const maxPointCount of [0, MAX_COVERED_POINTS]) {
      for (let distance = 0; distance <= maxDistance; distance += CELL_SIZE_PX) {
        for (const angle of SEARCH_ANGLES) {
          const candidate = {
            x: x + (minOffsetX + distance) * Math.cos(outwardAngle + angle),
            y: y + (minOffsetY + distance) * Math.sin(outwardAngle + angle),
            width,
            height,
          };
          if (this.isFree(candidate, maxPointCount)) return candidate;
        }
      }
    }
    return null;
  }
}

/**
 * Draws the names in the order of the response's `classes`, so larger classes get the free space first.
 * @param {CanvasRenderingContext2D} context
 * @param {PointFrame} frame
 * @param {Viewport} viewport
 * @param {CSSStyleDeclaration} style
 * @param {ThumbnailLayer} thumbnails
 */
export function drawClassLabels(context, frame, viewport, style, thumbnails) {
  const { classes, class_radius } = frame.points.response;
  const grid = new OccupancyGrid(frame, viewport);
  for (const { x, y } of thumbnails.visible) grid.blockCells({ x, y, width: thumbnails.size, height: thumbnails.size });
  // With many classes, a name far from its own class would be attributed to another.
  const classSpacing = viewport.scaleY / Math.sqrt(classes.length);
  const maxDistance = class_radius ? 2 * CELL_SIZE_PX : Math.min(MAX_DISTANCE_PX, 0.4 * classSpacing);

  context.save();
  context.font = `600 13px ${style.fontFamily}`;
  context.lineJoin = "round";
  context.lineWidth = 4;
  context.strokeStyle = style.backgroundColor;
  for (const mapClass of classes) {
    const [x, y] = viewport.toPixel(mapClass.x, mapClass.y);
    if (!viewport.contains(x, y)) continue;
    const lines = wrapText(context, mapClass.name);
    const width = 2 * COLOR_BAR_WIDTH_PX + Math.max(...lines.map((line) => context.measureText(line).width));
    const height = LINE_HEIGHT_PX * lines.length;
    const paddedBox = { x, y, width: width + 2 * PADDING_PX, height: height + 2 * PADDING_PX };
    const box = grid.findFreeBox(paddedBox, maxDistance, 1.15 * class_radius);
    if (!box) continue;
    grid.blockCells(box);

    const top = box.y - height / 2;
    context.fillStyle = style.color;
    for (const [lineIndex, line] of lines.entries()) {
      const lineY = top + LINE_HEIGHT_PX * (lineIndex + 0.5);
      context.strokeText(line, box.x + COLOR_BAR_WIDTH_PX, lineY);
      context.fillText(line, box.x + COLOR_BAR_WIDTH_PX, lineY);
    }
    context.fillStyle = mapClass.color;
    context.fillRect(box.x - width / 2, top, COLOR_BAR_WIDTH_PX, height);
  }
  context.restore();
}
