// @ts-check
// Draws label space: the classes' discs, each changed sample's trail, and an arrow for each flow.
import { formatNumber } from "../lib/format.js";
import { clamp } from "./viewport.js";

/** @import { PointFrame } from "./points.js" */
/** @import { Viewport } from "./viewport.js" */

const MAX_TRAILS = 400; // more would hide the points
const MAX_ARROWS = 16;
const MAX_COUNT_LABELS = 10;
const MIN_LABELED_LENGTH_PX = 50; // a count label would cover a shorter arrow
const CURVATURE = 0.14; // sideways offset over length, which separates an arrow from its reverse
const SEGMENT_COUNT = 24;

/**
 * Strokes one point's path from the first frame to `frame`, in the context's current style.
 * @param {CanvasRenderingContext2D} context
 * @param {PointFrame} frame
 * @param {Viewport} viewport
 * @param {number} pointIndex
 */
export function drawTrail(context, frame, viewport, pointIndex) {
  const earlierPositions = frame.points.positions.slice(0, Math.ceil(frame.frameIndex));
  context.beginPath();
  for (const positions of [...earlierPositions, frame.positions]) {
    context.lineTo(...viewport.toPixel(positions[2 * pointIndex], positions[2 * pointIndex + 1]));
  }
  context.stroke();
}

/**
 * Draws the trails and the classes' discs behind the canvas's current content.
 * @param {CanvasRenderingContext2D} context
 * @param {PointFrame} frame
 * @param {Viewport} viewport
 */
export function drawBackground(context, frame, viewport) {
  const { flagged_count, class_radius, classes } = frame.points.response;
  const trailCount = Math.min(flagged_count, MAX_TRAILS);
  context.save();
  context.globalCompositeOperation = "destination-over";
  context.lineWidth = 1;
  context.globalAlpha = Math.min(0.5, 3 / Math.sqrt(trailCount + 1));
  for (let pointIndex = frame.pointCount - trailCount; pointIndex < frame.pointCount; pointIndex++) {
    if (frame.isHidden(pointIndex) || frame.isDimmed(pointIndex)) continue;
    context.strokeStyle = frame.getCategory(pointIndex).color;
    drawTrail(context, frame, viewport, pointIndex);
  }
  context.globalAlpha = 0.13;
  const discRadius = 1.08 * class_radius;
  const [radiusX, radiusY] = [discRadius * viewport.scaleX, discRadius * viewport.scaleY];
  for (const { x, y, color } of classes) {
    context.fillStyle = color;
    context.beginPath();
    context.ellipse(...viewport.toPixel(x, y), radiusX, radiusY, 0, 0, 2 * Math.PI);
    context.fill();
  }
  context.restore();
}

/**
 * @param {Position} pixel
 * @param {Position} start
 * @param {Position} end
 */
function measureSegmentDistance([x, y], [startX, startY], [endX, endY]) {
  const [dx, dy] = [endX - startX, endY - startY];
  const fraction = clamp(((x - startX) * dx + (y - startY) * dy) / (dx * dx + dy * dy), 0, 1);
  return Math.hypot(startX + fraction * dx - x, startY + fraction * dy - y);
}

/** A curved arrow from the rim of the given class's disc to the rim of the suggested class's disc. */
export class FlowArrow {
  /**
   * @param {Flow} flow
   * @param {PointsResponse} response
   * @param {Viewport} viewport
   */
  constructor(flow, { flows, class_radius }, viewport) {
    this.flow = flow;
    const maxLineWidth = Math.min(11, 3 + (class_radius * viewport.scaleY) / 5);
    this.lineWidth = Math.max(1.5, maxLineWidth * Math.sqrt(flow.count / flows[0].count));

    const { given, suggested } = flow;
    const [dx, dy] = [suggested.x - given.x, suggested.y - given.y];
    const insetFraction = Math.min(0.4, (1.1 * class_radius) / Math.hypot(dx, dy));
    this.vertices = Array.from({ length: SEGMENT_COUNT + 1 }, (_, index) => {
      const fraction = insetFraction + ((1 - 2 * insetFraction) * index) / SEGMENT_COUNT;
      const offset = 4 * CURVATURE * fraction * (1 - fraction);
      return viewport.toPixel(given.x + fraction * dx - offset * dy, given.y + fraction * dy + offset * dx);
    });

    const [[startX, startY], [tipX, tipY]] = [this.vertices[0], this.vertices[SEGMENT_COUNT]];
    const length = Math.hypot(tipX - startX, tipY - startY);
    this.hasCountLabel = flows.indexOf(flow) < MAX_COUNT_LABELS && length > MIN_LABELED_LENGTH_PX;
  }

  /**
   * Returns the distance from `pixel` to the arrow's edge, or 0 inside it.
   * @param {Position} pixel
   */
  measureDistance(pixel) {
    const distances = this.vertices
      .slice(1)
      .map((end, index) => measureSegmentDistance(pixel, this.vertices[index], end));
    return Math.max(0, Math.min(...distances) - this.lineWidth / 2);
  }

  /** @param {CanvasRenderingContext2D} context */
  draw(context) {
    const [tipX, tipY] = this.vertices[SEGMENT_COUNT];
    const headLength = 5 + 1.4 * this.lineWidth;
    const shaft = this.vertices.filter(([x, y], index) => index === 0 || Math.hypot(x - tipX, y - tipY) >= headLength);
    const [shaftEndX, shaftEndY] = shaft[shaft.length - 1];
    const angle = Math.atan2(tipY - shaftEndY, tipX - shaftEndX);
    const [headX, headY] = [headLength * Math.cos(angle), headLength * Math.sin(angle)];
    const [baseX, baseY] = [tipX - headX, tipY - headY];

    context.strokeStyle = this.flow.suggested.color;
    context.lineWidth = this.lineWidth;
    context.beginPath();
    for (const vertex of shaft) context.lineTo(...vertex);
    context.lineTo(baseX, baseY);
    context.stroke();

    context.fillStyle = this.flow.suggested.color;
    context.beginPath();
    context.moveTo(tipX, tipY);
    context.lineTo(baseX - 0.55 * headY, baseY + 0.55 * headX);
    context.lineTo(baseX + 0.55 * headY, baseY - 0.55 * headX);
    context.fill();
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {CSSStyleDeclaration} style
   */
  drawCountLabel(context, style) {
    const [x, y] = this.vertices[SEGMENT_COUNT / 3]; // arrows cross most often at their midpoints
    const text = formatNumber(this.flow.count);
    const width = context.measureText(text).width + 10;
    context.beginPath();
    context.roundRect(x - width / 2, y - 8, width, 16, 8);
    context.fillStyle = style.backgroundColor;
    context.fill();
    context.lineWidth = 1.5;
    context.strokeStyle = this.flow.suggested.color;
    context.stroke();
    context.fillStyle = style.color;
    context.fillText(text, x, y + 0.5);
  }
}

/**
 * @param {Flow | null} first
 * @param {Flow | null} second
 */
export function isSameFlow(first, second) {
  return first?.given.id === second?.given.id && first?.suggested.id === second?.suggested.id;
}

/**
 * Creates arrows for the flows of the highlighted class, or else for the largest flows and the highlighted one.
 * @param {PointFrame} frame
 * @param {Viewport} viewport
 */
export function createArrows({ state, points }, viewport) {
  const { flows } = points.response;
  // By name, because a category's id is a class id only while points are colored by class.
  const highlightedName = points.categoriesById[state.highlightedCategoryId ?? -1]?.name;
  const classFlows = flows.filter(({ given, suggested }) => [given.name, suggested.name].includes(highlightedName));
  const largestFlows = flows.filter((flow, index) => index < MAX_ARROWS || isSameFlow(flow, state.highlightedFlow));
  return (classFlows.length ? classFlows : largestFlows).map((flow) => new FlowArrow(flow, points.response, viewport));
}

/**
 * Draws the arrows with the first one on top.
 * @param {CanvasRenderingContext2D} context
 * @param {FlowArrow[]} arrows
 * @param {Flow | null} highlightedFlow
 * @param {CSSStyleDeclaration} style
 */
export function drawArrows(context, arrows, highlightedFlow, style) {
  context.save();
  const defaultAlpha = highlightedFlow ? 0.15 : 0.75;
  for (const arrow of arrows.toReversed()) {
    context.globalAlpha = isSameFlow(arrow.flow, highlightedFlow) ? 1 : defaultAlpha;
    arrow.draw(context);
  }
  context.globalAlpha = 1;
  context.font = `600 11px ${style.fontFamily}`;
  for (const arrow of arrows.toReversed()) {
    const isLabeled = highlightedFlow ? isSameFlow(arrow.flow, highlightedFlow) : arrow.hasCountLabel;
    if (isLabeled) arrow.drawCountLabel(context, style);
  }
  context.restore();
}
