// @ts-check
// The legend. It lists the categories of all frames, with their sample counts in the current frame.
import { createButton } from "../lib/controls.js";
import { createElement, setChildren } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { getFrameValue } from "./points.js";
import { getMarkerSymbol } from "./scatter.js";

/** @import { Scene } from "./scene.js" */

const MAX_ENTRIES = 300; // further classes are reachable through the Class filter

export class Legend {
  /** @param {Scene} scene */
  constructor(scene) {
    this.scene = scene;
    this.node = createElement("div.legend");
    /** @type {Map<number, HTMLElement>} By category id. */
    this.countElements = new Map();
    /** @type {Category[]} */
    this.categories = [];
  }

  /** Lists the categories of all panes. Call it after the points have changed. */
  renderEntries() {
    const pointSets = this.scene.panes.flatMap((pane) => pane.points ?? []);
    const paneCategories = pointSets.flatMap((points) => points.response.categories);
    const categoriesById = new Map(paneCategories.map((category) => [category.id, category]));
    const categories = [...categoriesById.values()].sort((first, second) => first.sort_index - second.sort_index);
    this.categories = categories.slice(0, MAX_ENTRIES);
    this.countElements.clear();
    const hasUncertainPoints = pointSets.some((points) => points.isUncertain.some((mask) => mask.includes(1)));
    const truncationNote = `The first ${MAX_ENTRIES} of ${formatNumber(categories.length)}.`;
    const { scrollTop } = this.node;
    setChildren(
      this.node,
      hasUncertainPoints && createElement("small.muted", "○ Hollow: torn, or under 90% sure"),
      this.categories.map((category) => this.createEntry(category)),
      categories.length > MAX_ENTRIES && createElement("small.muted", truncationNote),
    );
    this.node.scrollTop = scrollTop;
  }

  /** @param {Category} category */
  createEntry(category) {
    const { scene } = this;
    const { onCategoryClick } = scene.callbacks;
    let countElement = createElement("span.count");
    if (onCategoryClick) {
      countElement = createButton(".quiet.count", "", () => onCategoryClick(category));
      countElement.title = "Open these images";
    }
    this.countElements.set(category.id, countElement);
    const entry = createElement("div.entry", this.createVisibilityToggle(category), countElement);
    entry.onpointerenter = () => scene.updateState({ highlightedCategoryId: category.id });
    entry.onpointerleave = () => scene.updateState({ highlightedCategoryId: null });
    return entry;
  }

  /** @param {Category} category */
  createVisibilityToggle(category) {
    const { scene } = this;
    const { hiddenCategoryIds } = scene.state;
    const toggle = createElement(
      "button.quiet.grow",
      { type: "button", title: `Hide or show ${category.name}` },
      createElement("i", { style: `color: ${category.color}` }, getMarkerSymbol(category)),
      createElement("div", category.name),
    );
    toggle.ariaPressed = String(!hiddenCategoryIds.has(category.id));
    toggle.onclick = (/** @type {MouseEvent} */ event) => {
      if (event.detail) toggle.blur(); // so that Space starts playback
      const wasHidden = hiddenCategoryIds.delete(category.id);
      if (!wasHidden) hiddenCategoryIds.add(category.id);
      toggle.ariaPressed = String(wasHidden);
      scene.player.renderFrameButtons();
      scene.updateState({ highlightedCategoryId: null });
    };
    return toggle;
  }

  /** Shows the first pane's counts for its current frame. */
  updateCounts() {
    const { points, frameIndex } = this.scene.panes[0];
    for (const [categoryId, element] of this.countElements) {
      const counts = points?.categoriesById[categoryId]?.counts ?? [0];
      const text = formatNumber(getFrameValue(counts, frameIndex));
      if (element.textContent !== text) element.textContent = text;
    }
  }
}
