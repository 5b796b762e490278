// @ts-check
// Playback controls: a play button, a slider, and a button with a miniature of each frame.
import { createButton, setButtonLabel } from "../lib/controls.js";
import { createElement, setChildren } from "../lib/dom.js";
import { PointFrame } from "./points.js";
import { drawPoints } from "./scatter.js";
import { clamp, DEFAULT_CAMERA } from "./viewport.js";

/** @import { Scene } from "./scene.js" */

const FRAME_DURATION_MS = 700;
const MAX_DURATION_MS = 6000;
const MINIATURE = { width: 110, height: 60 }; // in CSS pixels

export class Player {
  /** @param {Scene} scene */
  constructor(scene) {
    this.scene = scene;
    this.state = scene.state;
    this.playButton = createButton(".primary.play", "Play", () => this.togglePlayback());
    this.frameLabel = createElement("span.step");
    this.slider = createElement("input", { type: "range", min: 0, ariaLabel: "Reverse step" });
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
    this.frameList = createElement("div.frame-list");
    const buttonRow = createElement("div.row", this.playButton, this.frameLabel);
    this.node = createElement("div.player", createElement("div.stack.tight", buttonRow, this.slider), this.frameList);
    this.animationFrameId = 0;
  }

  get lastFrameIndex() {
    return this.scene.panes[0].points?.lastFrameIndex ?? 1;
  }

  get frameIndex() {
    return Math.round(this.state.progress * this.lastFrameIndex);
  }

  /** Call it after the points or the hidden categories have changed. */
  renderFrameButtons() {
    const { points } = this.scene.panes[0];
    if (!points) return;
    this.slider.max = String(points.lastFrameIndex);
    const undimmedState = { ...this.state, highlightedCategoryId: null, selectedSampleIds: null };
    const buttons = points.response.frames.map(({ name }, frameIndex) => {
      const canvas = createElement("canvas");
      canvas.width = MINIATURE.width * devicePixelRatio;
      canvas.height = MINIATURE.height * devicePixelRatio;
      drawPoints(canvas.getContext("2d"), new PointFrame(points, frameIndex, undimmedState), DEFAULT_CAMERA);
      const button = createButton("", name, () => this.seek(frameIndex));
      button.prepend(canvas);
      return button;
    });
    setChildren(this.frameList, buttons);
  }

  updateControls() {
    const frames = this.scene.panes[0].points?.response.frames;
    if (!frames) return;
    this.slider.valueAsNumber = this.frameIndex;
    const { name, step } = frames[this.frameIndex];
    const lastStep = frames[this.lastFrameIndex].step;
    this.frameLabel.textContent = name === `Step ${step}` ? `${name} of ${lastStep}` : name;
    setButtonLabel(this.playButton, this.state.isPlaying ? "Pause" : "Play");

    const currentButton = this.frameList.children[this.frameIndex];
    if (currentButton.classList.contains("on")) return; // do not undo the user's own scrolling
    for (const button of this.frameList.children) button.classList.toggle("on", button === currentButton);
    // `scrollIntoView` would scroll the page too.
    this.frameList.scrollLeft = currentButton.offsetLeft - (this.frameList.clientWidth - currentButton.offsetWidth) / 2;
  }

  /**
   * Stops playback and shows a frame.
   * @param {number} frameIndex
   */
  seek(frameIndex) {
    cancelAnimationFrame(this.animationFrameId);
    this.state.isPlaying = false;
    this.state.progress = clamp(frameIndex / this.lastFrameIndex, 0, 1);
    this.scene.draw();
  }

  /** Stops playback at the nearest whole frame. */
  pause() {
    this.seek(this.frameIndex);
  }

  togglePlayback() {
    const { state } = this;
    if (state.isPlaying) return this.pause();
    const durationMs = Math.min(FRAME_DURATION_MS * this.lastFrameIndex, MAX_DURATION_MS);
    const elapsedMs = state.progress < 1 ? state.progress * durationMs : 0; // from the last frame, it restarts
    const startTime = performance.now() - elapsedMs;
    const advance = () => {
      state.progress = Math.min(1, (performance.now() - startTime) / durationMs);
      state.isPlaying = state.progress < 1 && !this.scene.signal.aborted;
      this.scene.draw();
      if (state.isPlaying) this.animationFrameId = requestAnimationFrame(advance);
    };
    advance();
  }

  /**
   * @param {string} key
   * @returns {boolean} Whether the key was handled.
   */
  handleKey(key) {
    if (key === " ") this.togglePlayback();
    else if (key === "ArrowLeft") this.seek(this.frameIndex - 1);
    else if (key === "ArrowRight") this.seek(this.frameIndex + 1);
    else return false;
    return true;
  }
}
