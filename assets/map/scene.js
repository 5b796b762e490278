// @ts-check
// One or two panes with their legend and player. It makes no requests, so a saved HTML page can show it too.
import { createButton } from "../lib/controls.js";
import { createElement } from "../lib/dom.js";
import { Legend } from "./legend.js";
import { Pane } from "./pane.js";
import { Player } from "./player.js";
import { PointSet } from "./points.js";
import { DEFAULT_CAMERA } from "./viewport.js";

/**
 * @typedef {object} SceneCallbacks
 * @property {(sampleId: number) => string | undefined} getThumbnailUrl
 * @property {(sampleId: number) => string} [getCaption]
 * @property {() => void} [onDraw]
 * @property {(pane: Pane, sampleId: number | null) => void} [onPointClick] The id is null for a click on no point.
 * @property {(pane: Pane, polygon: Position[]) => void} [onLasso] The polygon is in map coordinates.
 * @property {(pane: Pane, flow: Flow) => void} [onFlowClick]
 * @property {(category: Category) => void} [onCategoryClick]
 */

const ZOOM_BUTTON_FACTOR = 1.7;

export class Scene {
  /**
   * @param {MapRun[]} runs
   * @param {SceneCallbacks} callbacks
   * @param {AbortSignal} signal Aborts when the scene is unmounted.
   */
  constructor(runs, callbacks, signal) {
    this.callbacks = callbacks;
    this.signal = signal;
    /** @type {MapState} */
    this.state = {
      progress: 1,
      isPlaying: false,
      isPanMode: !callbacks.onLasso,
      camera: { ...DEFAULT_CAMERA },
      hiddenCategoryIds: new Set(),
      highlightedCategoryId: null,
      highlightedFlow: null,
      selectedSampleIds: null,
    };
    /** @type {Pane[]} */
    this.panes = runs.map((run) => new Pane(run, this));
    /** @type {Legend} */
    this.legend = new Legend(this);
    /** @type {Player} */
    this.player = new Player(this);
    this.animationFrameId = 0;
    const paneNodes = this.panes.map((pane) => pane.node);
    this.paneContainer = createElement("div.panes", paneNodes, this.createCameraControls());
    this.node = createElement("div.scene", this.legend.node, this.paneContainer, this.player.node);
  }

  get isDragging() {
    return this.panes.some((pane) => pane.pointer.drag);
  }

  createCameraControls() {
    const panButton = createButton("", "Move", () => {
      this.state.isPanMode = !this.state.isPanMode;
      panButton.classList.toggle("on", this.state.isPanMode);
    });
    panButton.title = "Drag to move the map, in place of selecting. Holding Shift does the same.";
    const resetButton = createButton("", "Fit", () => {
      Object.assign(this.state.camera, DEFAULT_CAMERA);
      this.draw();
    });
    return createElement(
      "div.row.camera",
      this.callbacks.onLasso && panButton,
      this.createZoomButton("−", "Zoom out", 1 / ZOOM_BUTTON_FACTOR),
      this.createZoomButton("+", "Zoom in", ZOOM_BUTTON_FACTOR),
      resetButton,
    );
  }

  /**
   * Unlike `createButton`, this button reacts to every click of a double click.
   * @param {string} symbol
   * @param {string} title
   * @param {number} factor
   */
  createZoomButton(symbol, title, factor) {
    const button = createElement("button", { type: "button", title, ariaLabel: title }, symbol);
    button.onclick = (/** @type {MouseEvent} */ event) => {
      if (event.detail) button.blur(); // so that Space starts playback
      this.panes[0].zoom(factor);
    };
    return button;
  }

  /** @param {PointsResponse[]} responses One for each pane. */
  setPoints(responses) {
    for (const [index, pane] of this.panes.entries()) pane.setPoints(new PointSet(responses[index]));
    this.legend.renderEntries();
    this.player.renderFrameButtons();
    this.draw();
  }

  /** @param {Partial<MapState>} changes */
  updateState(changes) {
    Object.assign(this.state, changes);
    this.scheduleDraw();
  }

  draw() {
    cancelAnimationFrame(this.animationFrameId);
    this.animationFrameId = 0;
    for (const pane of this.panes) pane.draw();
    this.legend.updateCounts();
    this.player.updateControls();
    this.callbacks.onDraw?.();
  }

  /** Draws once in the next animation frame, however often it is called before then. */
  scheduleDraw() {
    this.animationFrameId ||= requestAnimationFrame(() => this.draw());
  }
}
