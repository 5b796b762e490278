// @ts-check
// One image's predicted class probabilities at each reverse diffusion step, as a row of stacked bars.
import { createElement } from "../lib/dom.js";
import { formatPercent } from "../lib/format.js";

/**
 * @typedef {object} StepPredictions
 * @property {number[]} steps Empty for a run that stored only the mean over its steps.
 * @property {{name: string, color: string, probabilities: number[]}[]} classes Each with one probability for each step.
 * @property {string} description A summary for the reviewer.
 */

/** @param {{name: string, color: string}} classInfo */
export function createColorKey({ name, color }) {
  return createElement("span.color-key", createElement("i", { style: `background: ${color}` }), name);
}

/**
 * @param {StepPredictions["classes"]} classes
 * @param {number} stepIndex
 * @param {string} caption
 */
function createStackedBar(classes, stepIndex, caption) {
  const segments = classes.map(({ name, color, probabilities }) =>
    createElement("i", {
      style: `width: ${100 * probabilities[stepIndex]}%; background: ${color}`,
      title: `${name}: ${formatPercent(probabilities[stepIndex])}`,
    }),
  );
  return createElement("div", createElement("div.stacked-bar", segments), createElement("small", caption));
}

/** @param {StepPredictions} predictions */
export function createPredictionStrip({ steps, classes, description }) {
  const captions = steps.length ? steps.map((step) => `step ${step}`) : ["all steps"];
  const bars = captions.map((caption, stepIndex) => createStackedBar(classes, stepIndex, caption));
  return createElement(
    "section.prediction-strip",
    createElement("div.row.wrap", createElement("h4", "What DLD believes"), classes.map(createColorKey)),
    createElement("div.steps", bars),
    createElement("p.prediction-summary", description),
  );
}
