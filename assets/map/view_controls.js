// @ts-check
// The controls that choose the map's view, and the title that describes it in a saved map.
import { createButton, createSelect } from "../lib/controls.js";
import { createElement, setChildren } from "../lib/dom.js";

/** @type {Record<string, string>} */
const SPACE_LABELS = { features: "Image features", labels: "Label space" };
/** @type {Record<string, string>} */
const SCORES_LABELS = { predicted: "Belief", from_label: "From the label", raw: "Raw scores" };
/** @type {Record<string, string>} */
const COLOR_BY_LABELS = {
  prediction: "prediction",
  given: "given label",
  partition: "set",
  confidence: "confidence",
  status: "review status",
  injected_noise: "planted noise",
};
const SCORES_TOOLTIP =
  "Belief is the end point that the model expects, y₀. From the label starts each image at its label, in place of " +
  "noise. Raw scores are the noisy yₜ of the paper's figure.";

/**
 * @param {Record<string, string>} labelsByValue
 * @param {string} initialValue
 * @param {(value: string) => void} onChange
 */
function createTabs(labelsByValue, initialValue, onChange) {
  const tabs = createElement("div.tabs");
  /** @param {string} selectedValue */
  function renderTabs(selectedValue) {
    const buttons = Object.entries(labelsByValue).map(([value, label]) =>
      createButton(value === selectedValue ? ".on" : "", label, () => {
        onChange(value);
        renderTabs(value);
      }),
    );
    setChildren(tabs, buttons);
  }
  renderTabs(initialValue);
  return tabs;
}

/**
 * Returns the labels of the `scores` that all these runs support, by value.
 * @param {MapRun[]} runs
 */
export function getAvailableScores(runs) {
  const labels = { ...SCORES_LABELS };
  if (!runs.every((run) => run.has_label_trajectory)) delete labels.from_label;
  return labels;
}

/**
 * @param {MapView} view
 * @param {MapRun[]} runs
 * @param {(changes: Partial<MapView>) => void} onChange
 */
export function createViewControls(view, runs, onChange) {
  const hasInjectedNoise = runs.every((run) => run.has_injected_noise);
  const spaceTabs = createTabs(SPACE_LABELS, view.space, (space) => onChange({ space }));
  const scoresTabs = createTabs(getAvailableScores(runs), view.scores, (scores) => onChange({ scores }));
  scoresTabs.title = SCORES_TOOLTIP;
  const colorOptions = Object.entries(COLOR_BY_LABELS)
    .filter(([value]) => hasInjectedNoise || value !== "injected_noise")
    .map(([value, label]) => [value, `Colour by ${label}`]);
  const colorSelect = createSelect("Colour", colorOptions, view.color_by, (color_by) => onChange({ color_by }));
  return createElement("div.row.wrap", spaceTabs, scoresTabs, colorSelect);
}

/**
 * Describes the view in the words of its controls, including every filter that is set.
 * @param {MapView} view
 * @param {Element} filterBar
 */
export function describeView({ space, scores, color_by }, filterBar) {
  const conditions = [...filterBar.querySelectorAll("select, input")].flatMap((control) => {
    if (control instanceof HTMLInputElement) return control.value ? `${control.ariaLabel}: ${control.value}` : [];
    const { selectedIndex, options } = /** @type {HTMLSelectElement} */ (control);
    return selectedIndex > 0 ? `${control.ariaLabel}: ${options[selectedIndex].text}` : [];
  });
  const summary = `${SPACE_LABELS[space]}, ${SCORES_LABELS[scores].toLowerCase()}, coloured by ${COLOR_BY_LABELS[color_by]}`;
  return conditions.length ? `${summary}. Filtered by ${conditions.join("; ")}` : summary;
}
