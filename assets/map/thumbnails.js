// @ts-check
// When the map is zoomed in, draws as many points as thumbnails as fit without overlap.

/** @import { PointFrame } from "./points.js" */
/** @import { Viewport } from "./viewport.js" */
/** @typedef {{pointIndex: number, sampleId: number, x: number, y: number}} PlacedThumbnail */

const MIN_ZOOM = 2.5;
const MAX_SIZE_PX = 84;
const GAP_PX = 4;
const MAX_CACHED_IMAGES = 1500;
const LOAD_DEBOUNCE_MS = 120; // images are requested once the camera has stopped

export class ThumbnailLayer {
  /**
   * @param {(sampleId: number) => string | undefined} getThumbnailUrl
   * @param {() => void} onLoad Called whenever an image has loaded.
   */
  constructor(getThumbnailUrl, onLoad) {
    this.getThumbnailUrl = getThumbnailUrl;
    this.onLoad = onLoad;
    /** @type {Map<number, HTMLImageElement>} By sample id, oldest first. */
    this.imageCache = new Map();
    /** @type {PlacedThumbnail[]} */
    this.visible = [];
    /** The side length of a thumbnail, in pixels. */
    this.size = 0;
    this.loadTimer = 0;
  }

  /**
   * Draws the thumbnails that have loaded, and schedules the loading of the others.
   * @param {CanvasRenderingContext2D} context
   * @param {PointFrame} frame
   * @param {Viewport} viewport
   */
  draw(context, frame, viewport) {
    const { camera, isPlaying } = frame.state;
    this.size = Math.min(MAX_SIZE_PX, 26 + 12 * Math.log2(camera.zoom));
    const thumbnails = camera.zoom >= MIN_ZOOM && !isPlaying ? this.placeThumbnails(frame, viewport) : [];
    this.visible = thumbnails.filter(({ sampleId }) => this.imageCache.get(sampleId)?.naturalWidth);
    context.save();
    context.lineWidth = 2.5;
    for (const { pointIndex, sampleId, x, y } of this.visible) {
      const image = /** @type {HTMLImageElement} */ (this.imageCache.get(sampleId));
      const cropSize = Math.min(image.naturalWidth, image.naturalHeight);
      const [cropX, cropY] = [(image.naturalWidth - cropSize) / 2, (image.naturalHeight - cropSize) / 2];
      const [left, top] = [x - this.size / 2, y - this.size / 2];
      context.globalAlpha = frame.isDimmed(pointIndex) ? 0.3 : 1;
      context.drawImage(image, cropX, cropY, cropSize, cropSize, left, top, this.size, this.size);
      context.strokeStyle = frame.getCategory(pointIndex).color;
      context.strokeRect(left, top, this.size, this.size);
    }
    context.restore();

    clearTimeout(this.loadTimer);
    const missingIds = thumbnails.map(({ sampleId }) => sampleId).filter((sampleId) => !this.imageCache.has(sampleId));
    if (missingIds.length) this.loadTimer = setTimeout(() => this.loadImages(missingIds), LOAD_DEBOUNCE_MS);
  }

  /**
   * Greedily selects points whose thumbnails do not overlap. It iterates backward, which prefers flagged points.
   * @param {PointFrame} frame
   * @param {Viewport} viewport
   */
  placeThumbnails(frame, viewport) {
    const minDistance = this.size + GAP_PX;
    /** @type {PlacedThumbnail[]} */
    const thumbnails = [];
    for (let pointIndex = frame.pointCount - 1; pointIndex >= 0; pointIndex--) {
      const [x, y] = frame.getPixel(pointIndex, viewport);
      if (!viewport.contains(x, y) || frame.isHidden(pointIndex)) continue;
      if (thumbnails.some((other) => Math.abs(other.x - x) < minDistance && Math.abs(other.y - y) < minDistance))
        continue;
      const sampleId = frame.points.sampleIds[pointIndex];
      if (this.getThumbnailUrl(sampleId)) thumbnails.push({ pointIndex, sampleId, x, y });
    }
    return thumbnails;
  }

  /** @param {number[]} sampleIds */
  loadImages(sampleIds) {
    for (const sampleId of sampleIds) {
      const image = new Image();
      image.onload = this.onLoad;
      image.src = this.getThumbnailUrl(sampleId) ?? "";
      this.imageCache.set(sampleId, image);
    }
    const evictedIds = [...this.imageCache.keys()].slice(0, -MAX_CACHED_IMAGES);
    for (const sampleId of evictedIds) this.imageCache.delete(sampleId);
  }

  /**
   * Returns the index of the point whose thumbnail covers the pixel, if any.
   * @param {Position} pixel
   */
  findPointIndex([x, y]) {
    const halfSize = this.size / 2;
    return this.visible.find((other) => Math.abs(other.x - x) <= halfSize && Math.abs(other.y - y) <= halfSize)
      ?.pointIndex;
  }
}
