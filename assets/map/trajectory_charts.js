// @ts-check
// Line charts of one sample's reverse process, with a marker at the step that the map shows.
import { createElement } from "../lib/dom.js";
import { createColorKey } from "../review/prediction_strip.js";

/** @typedef {{color: string, values: number[], isThin?: boolean}} Series Its last value is that of the last step. */

// All lengths are in SVG units.
const WIDTH = 300;
const MAIN_HEIGHT = 96;
const COMPONENT_HEIGHT = 62;
const MARGIN = { left: 34, right: 8, top: 6, bottom: 16 };
const MIN_GRID_LINE_GAP = 9;
const MAX_STEP_TICKS = 6;
const MIN_VISIBLE_PROBABILITY = 0.03; // a class below this in every start and step is left out

class LineChart {
  /**
   * @param {string} title
   * @param {number[]} steps
   * @param {Series[]} allSeries The first is drawn on top.
   * @param {{height: number, isProbability?: boolean}} options A probability axis runs from 0 to 100%.
   */
  constructor(title, steps, allSeries, { height, isProbability = false }) {
    this.steps = steps;
    this.height = height;
    const values = allSeries.flatMap((series) => series.values);
    this.minValue = isProbability ? 0 : Math.min(0, ...values);
    this.maxValue = isProbability ? 1 : Math.max(0.1, ...values);
    this.marker = createElement("line.marker", { y1: 0, y2: height - MARGIN.bottom + 3 });
    const svg = createElement(
      "svg.chart",
      { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": title },
      this.createValueAxis(isProbability),
      this.createStepAxis(),
      this.marker,
      allSeries.toReversed().map((series) => this.createLine(series)),
    );
    this.node = createElement("section", createElement("h4", title), svg);
  }

  /** @param {number} step */
  getX(step) {
    const [firstStep, lastStep] = [this.steps[0], this.steps[this.steps.length - 1]];
    const fraction = lastStep > firstStep ? Math.max(0, step - firstStep) / (lastStep - firstStep) : 0.5;
    return MARGIN.left + (WIDTH - MARGIN.left - MARGIN.right) * fraction;
  }

  /** @param {number} value */
  getY(value) {
    const fraction = (this.maxValue - value) / (this.maxValue - this.minValue);
    return MARGIN.top + (this.height - MARGIN.top - MARGIN.bottom) * fraction;
  }

  /** @param {boolean} isProbability */
  createValueAxis(isProbability) {
    const extremes = [this.minValue, this.maxValue].filter(
      (value) => Math.abs(this.getY(value) - this.getY(0)) > MIN_GRID_LINE_GAP,
    );
    return (isProbability ? [0, 0.5, 1] : [0, ...extremes]).map((value) => {
      const y = this.getY(value);
      const text = isProbability ? `${100 * value}%` : String(Number(value.toFixed(1)));
      return [
        createElement("line.grid-line", { x1: MARGIN.left, x2: WIDTH - MARGIN.right, y1: y, y2: y }),
        createElement("text.value", { x: MARGIN.left - 4, y: y + 3 }, text),
      ];
    });
  }

  createStepAxis() {
    const y = this.height - 3;
    const stride = Math.ceil(this.steps.length / MAX_STEP_TICKS);
    const tickSteps = this.steps.toReversed().filter((_, index) => index % stride === 0);
    return [
      tickSteps.map((step) => createElement("text", { x: this.getX(step), y }, String(step))),
      createElement("text.value", { x: MARGIN.left - 8, y }, "step"),
    ];
  }

  /** @param {Series} series */
  createLine({ color, values, isThin }) {
    const steps = this.steps.slice(-values.length);
    const vertices = values.map((value, index) => [this.getX(steps[index]), this.getY(value)]);
    const points = [vertices[0], ...vertices].join(" "); // the repeated vertex renders a single value as a dot
    return createElement(isThin ? "polyline.thin" : "polyline", { points, stroke: color });
  }

  /** @param {number} step */
  moveMarker(step) {
    for (const attribute of ["x1", "x2"]) this.marker.setAttribute(attribute, String(this.getX(step)));
    this.marker.dataset.step = String(step);
  }
}

/**
 * @param {ClassCurves[]} classes
 * @param {"mean_y_0" | "y_t" | "directional" | "random"} key
 * @returns {Series[]}
 */
function selectSeries(classes, key) {
  return classes.map((curves) => ({ color: curves.color, values: curves[key] }));
}

/**
 * Charts the predicted y_0, with a thin line for each start and a thick one for their mean.
 * @param {number[]} steps
 * @param {ClassCurves[]} classes
 */
function createPredictionChart(steps, classes) {
  const startSeries = classes.flatMap(({ color, y_0_by_start }) =>
    y_0_by_start.map((values) => ({ color, values, isThin: true })),
  );
  const title = `Belief: ${classes[0].y_0_by_start.length} starts, and their mean`;
  const allSeries = [...selectSeries(classes, "mean_y_0"), ...startSeries];
  return new LineChart(title, steps.slice(1), allSeries, { height: MAIN_HEIGHT, isProbability: true });
}

/**
 * Returns the charts of a view, main chart first, with the classes that they show and a description.
 * @param {SampleTrajectory} trajectory
 * @param {string} scores The `scores` of the map's view.
 * @returns {{charts: LineChart[], classes: {name: string, color: string}[], description: string}}
 */
function createCharts({ steps, classes, description, from_label }, scores) {
  if (scores === "from_label" && from_label) {
    const chart = new LineChart("Scores, starting at the label", steps, from_label.classes, { height: MAIN_HEIGHT });
    return { charts: [chart], ...from_label };
  }
  const isRaw = scores === "raw";
  const visibleClasses = classes.filter(
    (curves, index) => isRaw || index === 0 || Math.max(...curves.y_0_by_start.flat()) >= MIN_VISIBLE_PROBABILITY,
  );
  /** @type {(title: string, key: "y_t" | "directional" | "random", height: number) => LineChart} */
  const createChart = (title, key, height) =>
    new LineChart(title, steps, selectSeries(visibleClasses, key), { height });
  const charts = [
    isRaw
      ? createChart("Raw scores of the first start", "y_t", MAIN_HEIGHT)
      : createPredictionChart(steps, visibleClasses),
    createChart("Directional part of the first start", "directional", COMPONENT_HEIGHT),
    createChart("Random part of the first start", "random", COMPONENT_HEIGHT),
  ];
  return { charts, classes: visibleClasses, description };
}

export class TrajectoryCharts {
  /**
   * @param {SampleTrajectory} trajectory
   * @param {string} scores The `scores` of the map's view.
   * @param {string} [explanation] How the prediction led to the suggestion.
   */
  constructor(trajectory, scores, explanation) {
    const { charts, classes, description } = createCharts(trajectory, scores);
    this.charts = charts;
    const [mainChartNode, ...componentChartNodes] = charts.map((chart) => chart.node);
    this.node = createElement(
      "div.stack.tight",
      mainChartNode,
      createElement("div.row.wrap.chart-key", classes.map(createColorKey)),
      createElement("p.sentence", description),
      createElement("p.sentence.muted", explanation),
      componentChartNodes,
    );
  }

  /** @param {number} step */
  moveMarkers(step) {
    for (const chart of this.charts) chart.moveMarker(step);
  }
}
