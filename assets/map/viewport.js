// @ts-check
// Converts between map coordinates and pixels.

const MARGIN_FRACTION = 0.06; // of the width and height, on each side
const MAX_ASPECT_RATIO = 1.6; // a wider or taller pane does not stretch the map any further

/** @type {Readonly<Camera>} */
export const DEFAULT_CAMERA = { x: 0.5, y: 0.5, zoom: 1 };

/**
 * @param {number} value
 * @param {number} min
 * @param {number} max
 */
export function clamp(value, min, max) {
  return Math.min(max, Math.max(min, value));
}

/** The part of the map that a camera shows in a rectangle of pixels. */
export class Viewport {
  /**
   * @param {Camera} camera
   * @param {number} width In pixels.
   * @param {number} height In pixels.
   */
  constructor(camera, width, height) {
    this.camera = camera;
    this.width = width;
    this.height = height;
    const maxLength = MAX_ASPECT_RATIO * Math.min(width, height);
    const scale = (1 - 2 * MARGIN_FRACTION) * camera.zoom;
    /** Pixels per map unit. */
    this.scaleX = Math.min(width, maxLength) * scale;
    this.scaleY = Math.min(height, maxLength) * scale;
  }

  /**
   * @param {number} x
   * @param {number} y
   * @returns {Position}
   */
  toPixel(x, y) {
    return [(x - this.camera.x) * this.scaleX + this.width / 2, (y - this.camera.y) * this.scaleY + this.height / 2];
  }

  /**
   * @param {Position} pixel
   * @returns {Position}
   */
  toMapPosition([x, y]) {
    return [(x - this.width / 2) / this.scaleX + this.camera.x, (y - this.height / 2) / this.scaleY + this.camera.y];
  }

  /**
   * Returns whether the pixel is inside, and at least `margin` pixels from every edge.
   * @param {number} x
   * @param {number} y
   */
  contains(x, y, margin = 0) {
    return x >= margin && y >= margin && x < this.width - margin && y < this.height - margin;
  }
}
