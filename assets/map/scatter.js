// @ts-check
// Draws the points. They are written straight into the pixel buffer, which takes milliseconds for tens of thousands.
import { clamp, Viewport } from "./viewport.js";

/** @import { PointFrame } from "./points.js" */

/** @type {{symbol: string, contains: (x: number, y: number) => boolean}[]} Shapes of about unit radius. */
const MARKERS = [
  { symbol: "●", contains: (x, y) => Math.hypot(x, y) <= 1 },
  { symbol: "■", contains: (x, y) => Math.max(Math.abs(x), Math.abs(y)) <= 0.85 },
  { symbol: "▲", contains: (x, y) => y <= 0.9 && Math.abs(x) <= (y + 1.3) * 0.55 },
  { symbol: "◆", contains: (x, y) => Math.abs(x) + Math.abs(y) <= 1.25 },
  { symbol: "✚", contains: (x, y) => Math.min(Math.abs(x), Math.abs(y)) <= 0.35 },
  { symbol: "✖", contains: (x, y) => Math.abs(Math.abs(x) - Math.abs(y)) <= 0.35 },
];
const MARKER_EXTENT = 1.25; // no marker reaches beyond this multiple of its radius
const HOLLOW_SCALE = 1.4; // the radius of a hollow marker, relative to a solid one
const HOLE_SCALE = 0.75;
const MIN_RADIUS_FOR_HOLE = 1.5; // in device pixels
const NORMAL_ALPHA = 0xf0000000;
const DIMMED_ALPHA = 0x40000000;

/** @param {Category} category */
export function getMarkerSymbol(category) {
  return MARKERS[category.marker_index % MARKERS.length].symbol;
}

/**
 * Converts "#rrggbb" to the 0xbbggrr of a little-endian RGBA pixel.
 * @param {string} color
 */
function toPixelValue(color) {
  const [red, green, blue] = [color.slice(1, 3), color.slice(3, 5), color.slice(5, 7)];
  return Number.parseInt(blue + green + red, 16);
}

/**
 * Returns each marker's pixels, as offsets from its center in a buffer that is `imageWidth` pixels wide.
 * @param {number} radius
 * @param {number} holeRadius
 * @param {number} imageWidth
 */
function rasterizeMarkers(radius, holeRadius, imageWidth) {
  const extent = Math.floor(radius * MARKER_EXTENT);
  return MARKERS.map(({ contains }) => {
    const offsets = [];
    for (let y = -extent; y <= extent; y++) {
      for (let x = -extent; x <= extent; x++) {
        if (contains(x / radius, y / radius) && Math.hypot(x, y) >= holeRadius) offsets.push(y * imageWidth + x);
      }
    }
    return offsets;
  });
}

/**
 * Returns the marker radius in device pixels. It grows with the mean spacing of the points.
 * @param {Viewport} viewport
 * @param {number} pointCount
 */
function computeMarkerRadius({ width, height, camera }, pointCount) {
  const spacing = Math.min(width, height) / Math.sqrt(pointCount + 1);
  return clamp(0.9 + 0.17 * spacing * Math.sqrt(camera.zoom), 0.8, 4.5 * devicePixelRatio);
}

/**
 * Replaces the canvas's content with the points. Uncertain points are larger, and hollow.
 * @param {CanvasRenderingContext2D} context
 * @param {PointFrame} frame
 * @param {Camera} camera
 */
export function drawPoints(context, frame, camera) {
  const { width, height } = context.canvas;
  const image = context.createImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const viewport = new Viewport(camera, width, height);
  const radius = computeMarkerRadius(viewport, frame.pointCount);
  const holeRadius = radius > MIN_RADIUS_FOR_HOLE ? HOLE_SCALE * radius : 0;
  const solidMarkers = rasterizeMarkers(radius, 0, width);
  const hollowMarkers = rasterizeMarkers(HOLLOW_SCALE * radius, holeRadius, width);
  const margin = Math.ceil(MARKER_EXTENT * HOLLOW_SCALE * radius); // a marker on the edge would wrap around
  const pixelValuesById = frame.points.categoriesById.map(({ color }) => toPixelValue(color));

  for (const isDimmed of [true, false]) {
    for (let pointIndex = 0; pointIndex < frame.pointCount; pointIndex++) {
      if (frame.isDimmed(pointIndex) !== isDimmed || frame.isHidden(pointIndex)) continue;
      const [x, y] = frame.getPixel(pointIndex, viewport).map(Math.round);
      if (!viewport.contains(x, y, margin)) continue;
      const category = frame.getCategory(pointIndex);
      const pixelValue = pixelValuesById[category.id] | (isDimmed ? DIMMED_ALPHA : NORMAL_ALPHA);
      const markers = frame.isUncertain[pointIndex] ? hollowMarkers : solidMarkers;
      for (const offset of markers[category.marker_index % MARKERS.length]) pixels[y * width + x + offset] = pixelValue;
    }
  }
  context.putImageData(image, 0, 0);
}
