// @ts-check
// The panel beside the map. It shows the flows between classes, a selection, or one sample with its trajectory.
import { openGallery } from "../gallery/gallery.js";
import { createButton, createErrorMessage } from "../lib/controls.js";
import { createElement, setChildren } from "../lib/dom.js";
import { formatCount, formatNumber } from "../lib/format.js";
import { DecisionPanel } from "../review/decision_panel.js";
import { createSuggestionLine } from "../review/explanation.js";
import { openLightbox } from "../review/lightbox.js";
import { createPredictionStrip } from "../review/prediction_strip.js";
import { TrajectoryCharts } from "./trajectory_charts.js";

/** @import { Scene } from "./scene.js" */
/** @typedef {{id: number, run: MapRun, explanation?: string, trajectory?: SampleTrajectory}} InspectedSample */

const HELP_TEXT = "Click a point for its image, or drag around some to open them. Zoom in to see pictures.";
const INACTIVE_RUN_TEXT = "This run is only for comparison, so it takes no decisions.";

export class Inspector {
  /**
   * @param {ScreenContext} screen
   * @param {Scene} scene
   * @param {MapView} view
   */
  constructor(screen, scene, view) {
    this.screen = screen;
    this.scene = scene;
    this.view = view;
    this.node = createElement("div.inspector");
    this.decisionPanel = new DecisionPanel(screen, { openGallery });
    this.chartContainer = createElement("div.stack.tight");
    /** @type {InspectedSample | null} */
    this.sample = null;
    /** @type {TrajectoryCharts | null} */
    this.charts = null;
  }

  /** Forgets the sample, which disables the decision keys until another one is displayed. */
  clearSample() {
    this.sample = null;
    this.charts = null;
    this.decisionPanel.clear();
  }

  /** @param {unknown} error */
  showError(error) {
    this.clearSample();
    setChildren(this.node, createErrorMessage(error));
  }

  /** Lists the first pane's flows. */
  showFlows() {
    this.clearSample();
    const { flows = [], flow_count = 0 } = this.scene.panes[0].points?.response ?? {};
    let title = flows.length ? "From label to suggestion" : "No image here has a suggested change.";
    if (flow_count > flows.length) title += `: the ${flows.length} largest of ${formatNumber(flow_count)}`;
    const buttons = flows.map((flow) => this.createFlowButton(flow));
    setChildren(
      this.node,
      createElement("p.muted", HELP_TEXT),
      createElement("h4", title),
      createElement("div.flows", buttons),
    );
  }

  /** @param {Flow} flow */
  createFlowButton(flow) {
    const { scene } = this;
    const { given, suggested, count, unreviewed_count } = flow;
    const button = createButton(".quiet", "", () => scene.callbacks.onFlowClick?.(scene.panes[0], flow));
    button.onpointerenter = () => scene.updateState({ highlightedFlow: flow });
    button.onpointerleave = () => scene.updateState({ highlightedFlow: null });
    const arrow = createElement("b", { style: `color: ${suggested.color}` }, " → ");
    const progressText = unreviewed_count ? `${formatNumber(unreviewed_count)} left` : "done";
    setChildren(
      button,
      createElement("div.grow", given.name, arrow, suggested.name),
      unreviewed_count < count && createElement("small.chip", progressText),
      createElement("small", formatNumber(count)),
    );
    return button;
  }

  /**
   * @param {number} sampleCount
   * @param {{onOpen: () => void, onClear: () => void}} callbacks
   */
  showSelection(sampleCount, { onOpen, onClear }) {
    this.clearSample();
    setChildren(
      this.node,
      createElement("h3", `${formatCount(sampleCount, "image")} selected`),
      createElement(
        "div.row",
        createButton(".primary", "Open them", onOpen),
        createButton("", "Clear", onClear, "Esc"),
      ),
    );
  }

  /**
   * Shows a sample's image and decision buttons, and then its trajectory, which may take seconds to compute.
   * @param {MapRun} run
   * @param {number} id
   */
  async showSample(run, id) {
    const { screen } = this;
    this.clearSample();
    /** @type {InspectedSample} */
    const sample = { id, run };
    this.sample = sample;
    const card = await screen.api.call("get_card", { id, run: run.id });
    if (this.sample !== sample) return;
    sample.explanation = card.step_predictions?.description;

    const image = createElement("img", { src: screen.api.getImageUrl(card, "card"), alt: card.path });
    const imageButton = createButton(".sample-image", "", () =>
      openLightbox(screen, [id], 0, { run: run.id, openGallery }),
    );
    imageButton.title = `${card.path}. Open it large`;
    setChildren(imageButton, image);
    const placeholder = createElement("p.muted", "Working out its path…");
    setChildren(
      this.chartContainer,
      card.step_predictions && createPredictionStrip(card.step_predictions),
      placeholder,
    );
    const decisionArea = run.is_active
      ? this.decisionPanel.node
      : [createSuggestionLine(card), createElement("p.muted", INACTIVE_RUN_TEXT)];
    setChildren(this.node, imageButton, decisionArea, this.chartContainer);
    imageButton.scrollIntoView({ block: "nearest" }); // on a narrow screen the panel is below the map
    if (run.is_active) this.decisionPanel.show(card, image);
    await this.loadTrajectory();
  }

  /** Fetches and charts the current sample's trajectory. */
  async loadTrajectory() {
    const { sample } = this;
    if (!sample) return;
    try {
      const parameters = { run_id: sample.run.id, sample_id: sample.id };
      sample.trajectory = await this.screen.api.call("get_sample_trajectory", parameters);
      if (this.sample === sample) this.renderCharts();
    } catch (error) {
      const message = createErrorMessage(error);
      if (this.sample === sample) this.chartContainer.lastElementChild?.replaceWith(message);
    }
  }

  renderCharts() {
    if (!this.sample?.trajectory) return;
    this.charts = new TrajectoryCharts(this.sample.trajectory, this.view.scores, this.sample.explanation);
    setChildren(this.chartContainer, this.charts.node);
    this.updateStepMarker();
  }

  updateStepMarker() {
    const pane = this.scene.panes.find(({ run }) => run === this.sample?.run);
    if (pane?.points) this.charts?.moveMarkers(pane.points.response.frames[Math.round(pane.frameIndex)].step);
  }
}
