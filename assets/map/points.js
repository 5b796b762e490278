// @ts-check
// One run's points, decoded from the server's response.

/** @import { Viewport } from "./viewport.js" */

/** @param {string} text */
function decodeBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer;
}

/**
 * Returns the entry for the nearest frame, or the only entry of a list that is equal in all frames.
 * @template T
 * @param {T[]} valuesByFrame
 * @param {number} frameIndex
 */
export function getFrameValue(valuesByFrame, frameIndex) {
  return valuesByFrame[Math.min(Math.round(frameIndex), valuesByFrame.length - 1)];
}

/** The points in all frames. */
export class PointSet {
  /** @param {PointsResponse} response */
  constructor(response) {
    this.response = response;
    this.sampleIds = new Uint32Array(decodeBase64(response.sample_ids));
    /** For each frame, the x and y of each point, interleaved. */
    this.positions = response.positions.map((text) => new Float32Array(decodeBase64(text)));
    this.categoryIds = response.category_ids.map((text) => new Uint32Array(decodeBase64(text)));
    this.isUncertain = response.is_uncertain.map((text) => new Uint8Array(decodeBase64(text)));
    this.lastFrameIndex = response.frames.length - 1;
    /** @type {Category[]} A sparse array, indexed by category id. */
    this.categoriesById = [];
    for (const category of response.categories) this.categoriesById[category.id] = category;
  }

  /**
   * Interpolates linearly between two frames.
   * @param {number} frameIndex It may be fractional.
   */
  interpolatePositions(frameIndex) {
    const previous = getFrameValue(this.positions, Math.floor(frameIndex));
    const next = getFrameValue(this.positions, Math.ceil(frameIndex));
    if (previous === next) return previous;
    const fraction = frameIndex % 1;
    return previous.map((value, index) => value + (next[index] - value) * fraction);
  }
}

/** The points in one frame: the position and category of each, and whether the state hides or dims it. */
export class PointFrame {
  /**
   * @param {PointSet} points
   * @param {number} frameIndex It is fractional during playback.
   * @param {MapState} state
   */
  constructor(points, frameIndex, state) {
    this.points = points;
    this.frameIndex = frameIndex;
    this.state = state;
    this.pointCount = points.sampleIds.length;
    this.positions = points.interpolatePositions(frameIndex);
    this.categoryIds = getFrameValue(points.categoryIds, frameIndex);
    this.isUncertain = getFrameValue(points.isUncertain, frameIndex);
  }

  /** @param {number} pointIndex */
  isHidden(pointIndex) {
    return this.state.hiddenCategoryIds.has(this.categoryIds[pointIndex]);
  }

  /**
   * Returns whether the point is outside the highlighted category or, without one, outside a multiple selection.
   * @param {number} pointIndex
   */
  isDimmed(pointIndex) {
    const { highlightedCategoryId, selectedSampleIds } = this.state;
    if (highlightedCategoryId !== null) return this.categoryIds[pointIndex] !== highlightedCategoryId;
    if (selectedSampleIds === null || selectedSampleIds.size <= 1) return false;
    return !selectedSampleIds.has(this.points.sampleIds[pointIndex]);
  }

  /** @param {number} pointIndex */
  getCategory(pointIndex) {
    return this.points.categoriesById[this.categoryIds[pointIndex]];
  }

  /**
   * @param {number} pointIndex
   * @param {Viewport} viewport
   */
  getPixel(pointIndex, viewport) {
    return viewport.toPixel(this.positions[2 * pointIndex], this.positions[2 * pointIndex + 1]);
  }
}
