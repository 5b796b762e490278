// @ts-check
// One run's map: it draws the layers, moves the camera and finds what lies at a pixel.
import { createElement, setChildren } from "../lib/dom.js";
import { formatCount, formatNumber } from "../lib/format.js";
import { drawClassLabels } from "./class_labels.js";
import { createArrows, drawArrows, drawBackground, drawTrail } from "./flows.js";
import { PointerController } from "./pointer.js";
import { PointFrame } from "./points.js";
import { drawPoints } from "./scatter.js";
import { ThumbnailLayer } from "./thumbnails.js";
import { clamp, Viewport } from "./viewport.js";

/** @import { FlowArrow } from "./flows.js" */
/** @import { PointSet } from "./points.js" */
/** @import { Scene } from "./scene.js" */

const HIT_RADIUS_PX = 10;
const ARROW_HIT_PENALTY_PX = 2; // so that a point on an arrow can still be clicked
const SELECTION_RADIUS_PX = 9;
const MAX_ZOOM = 300;
const MAX_OVERSCROLL = 0.1; // how far the camera's center may leave the map

export class Pane {
  /**
   * @param {MapRun} run
   * @param {Scene} scene
   */
  constructor(run, scene) {
    this.run = run;
    this.scene = scene;
    this.state = scene.state;
    /** @type {PointSet | null} */
    this.points = null;
    /** @type {FlowArrow[]} */
    this.arrows = [];
    this.thumbnails = new ThumbnailLayer(scene.callbacks.getThumbnailUrl, () => scene.scheduleDraw());
    this.canvas = document.createElement("canvas");
    this.canvas.ariaLabel = `Map of ${run.title}`;
    /** @type {PointerController} */
    this.pointer = new PointerController(this);
    this.statusLine = createElement("small.status");
    const surface = createElement("div.surface", this.canvas, this.pointer.overlays);
    this.node = createElement("div.pane", surface, this.statusLine);

    const resizeObserver = new ResizeObserver(() => this.draw());
    resizeObserver.observe(this.canvas);
    scene.signal.addEventListener("abort", () => resizeObserver.disconnect());
  }

  get viewport() {
    return new Viewport(this.state.camera, this.canvas.clientWidth, this.canvas.clientHeight);
  }

  /** It is fractional during playback. */
  get frameIndex() {
    const frameIndex = this.state.progress * (this.points?.lastFrameIndex ?? 0);
    return this.state.isPlaying ? frameIndex : Math.round(frameIndex);
  }

  getFrame() {
    return this.points && new PointFrame(this.points, this.frameIndex, this.state);
  }

  /** @param {PointSet} points */
  setPoints(points) {
    this.points = points;
    const { matching_count, has_step_predictions } = points.response;
    const drawnCount = points.sampleIds.length;
    let countText = matching_count ? formatCount(matching_count, "image") : "No image matches the filters";
    if (drawnCount < matching_count) {
      countText = `Drawing ${formatNumber(drawnCount)} of ${countText}. A lasso selects from all.`;
    }
    setChildren(
      this.statusLine,
      this.scene.panes.length > 1 && `${this.run.title}. `,
      countText,
      !has_step_predictions && ". This older run stored one belief for all steps.",
    );
  }

  draw() {
    const { canvas, state, viewport } = this;
    const context = canvas.getContext("2d");
    const frame = this.getFrame();
    if (!frame || !context || !viewport.width || !viewport.height) return;
    const { points } = frame;
    const width = Math.round(viewport.width * devicePixelRatio);
    const height = Math.round(viewport.height * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    drawPoints(context, frame, state.camera);

    const style = getComputedStyle(canvas);
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.textAlign = "center";
    context.textBaseline = "middle";
    const isLabelSpace = points.response.class_radius > 0;
    this.arrows = isLabelSpace ? createArrows(frame, viewport) : [];
    if (isLabelSpace) drawBackground(context, frame, viewport);
    drawArrows(context, this.arrows, state.highlightedFlow, style);
    this.thumbnails.draw(context, frame, viewport);
    // Labels avoid the points of the last frame, so that they do not move during playback.
    drawClassLabels(context, new PointFrame(points, points.lastFrameIndex, state), viewport, style, this.thumbnails);
    this.drawSelectedPoint(context, frame, style);
    canvas.dataset.frame = points.response.frames[Math.round(frame.frameIndex)].name;
    canvas.dataset.thumbnails = String(this.thumbnails.visible.length);
  }

  /**
   * If exactly one sample is selected, outlines its point and draws its trail.
   * @param {CanvasRenderingContext2D} context
   * @param {PointFrame} frame
   * @param {CSSStyleDeclaration} style
   */
  drawSelectedPoint(context, frame, style) {
    const { selectedSampleIds } = this.state;
    if (selectedSampleIds?.size !== 1) return;
    const [sampleId] = selectedSampleIds;
    const pointIndex = frame.points.sampleIds.indexOf(sampleId);
    if (pointIndex < 0) return;
    context.strokeStyle = style.color;
    context.lineWidth = 2;
    drawTrail(context, frame, this.viewport, pointIndex);
    const [x, y] = frame.getPixel(pointIndex, this.viewport);
    const isThumbnail = this.thumbnails.visible.some((thumbnail) => thumbnail.pointIndex === pointIndex);
    const halfSize = isThumbnail ? this.thumbnails.size / 2 + 4 : SELECTION_RADIUS_PX;
    context.beginPath();
    context.roundRect(x - halfSize, y - halfSize, 2 * halfSize, 2 * halfSize, isThumbnail ? 3 : halfSize);
    context.stroke();
  }

  /**
   * Moves the camera so that the content at `sourcePixel` appears at `targetPixel`.
   * @param {Position} sourcePixel
   * @param {Position} targetPixel
   */
  pan(sourcePixel, targetPixel) {
    const [sourceX, sourceY] = this.viewport.toMapPosition(sourcePixel);
    const [targetX, targetY] = this.viewport.toMapPosition(targetPixel);
    const { camera } = this.state;
    camera.x = clamp(camera.x + sourceX - targetX, -MAX_OVERSCROLL, 1 + MAX_OVERSCROLL);
    camera.y = clamp(camera.y + sourceY - targetY, -MAX_OVERSCROLL, 1 + MAX_OVERSCROLL);
    this.scene.scheduleDraw();
  }

  /**
   * @param {number} factor
   * @param {Position} anchorPixel The content at this pixel does not move.
   */
  zoom(factor, anchorPixel = [this.viewport.width / 2, this.viewport.height / 2]) {
    const anchor = this.viewport.toMapPosition(anchorPixel);
    this.state.camera.zoom = clamp(this.state.camera.zoom * factor, 1, MAX_ZOOM);
    this.pan(this.viewport.toPixel(...anchor), anchorPixel);
  }

  /**
   * Finds the thumbnail at `pixel`, or else the nearest point or arrow within HIT_RADIUS_PX.
   * @param {Position} pixel
   * @returns {{pointIndex?: number, flow?: Flow}}
   */
  hitTest(pixel) {
    const thumbnailPointIndex = this.thumbnails.findPointIndex(pixel);
    const frame = this.getFrame();
    if (thumbnailPointIndex !== undefined || !frame) return { pointIndex: thumbnailPointIndex };
    const { viewport } = this;
    let nearest = {};
    let minDistance = HIT_RADIUS_PX;
    for (let pointIndex = 0; pointIndex < frame.pointCount; pointIndex++) {
      const [x, y] = frame.getPixel(pointIndex, viewport);
      const distance = Math.hypot(x - pixel[0], y - pixel[1]);
      if (distance > minDistance || frame.isHidden(pointIndex)) continue;
      nearest = { pointIndex };
      minDistance = distance;
    }
    for (const arrow of this.arrows) {
      const distance = arrow.measureDistance(pixel) + ARROW_HIT_PENALTY_PX;
      if (distance >= minDistance) continue;
      nearest = { flow: arrow.flow };
      minDistance = distance;
    }
    return nearest;
  }
}
