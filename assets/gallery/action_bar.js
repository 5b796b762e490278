// @ts-check
// The gallery's row of buttons. Each one says how many of the selected images it will change.
import { createButton, setButtonLabel } from "../lib/controls.js";
import { createElement, setChildren } from "../lib/dom.js";
import { formatCount, formatNumber } from "../lib/format.js";
import { readStorage, writeStorage } from "../lib/storage.js";
import { isApplicable } from "../state/decision_keys.js";
import { describeBulkCommand } from "./bulk_actions.js";

const TILE_WIDTH_STORAGE_KEY = "tile size";
const DEFAULT_TILE_WIDTH_PX = 170;
const MIN_TILE_WIDTH_PX = 70;
const MAX_TILE_WIDTH_PX = 640;

/**
 * A button has a `command` if that applies to only some images.
 * @type {{verb: string, shortcut: string, command?: import("../state/decision_keys.js").Command}[]}
 */
const DECISION_BUTTONS = [
  { verb: "Accept", shortcut: "A", command: { kind: "accept" } },
  { verb: "Keep", shortcut: "R", command: { kind: "keep" } },
  { verb: "Relabel", shortcut: "/" },
  { verb: "Exclude", shortcut: "X" },
];

/**
 * Applies the stored tile width to `grid`, and creates the slider that changes it.
 * @param {import("./virtual_grid.js").VirtualGrid} grid
 */
function createTileWidthSlider(grid) {
  const range = { type: "range", min: MIN_TILE_WIDTH_PX, max: MAX_TILE_WIDTH_PX };
  const slider = createElement("input.size", range, { "aria-label": "Tile size", title: "Tile size" });
  grid.preferredTileWidth = readStorage(TILE_WIDTH_STORAGE_KEY, DEFAULT_TILE_WIDTH_PX);
  slider.value = grid.preferredTileWidth;
  slider.addEventListener("input", () => {
    grid.preferredTileWidth = Number(slider.value);
    grid.canGrow = false;
    grid.updateLayout();
    writeStorage(TILE_WIDTH_STORAGE_KEY, grid.preferredTileWidth);
  });
  slider.addEventListener("pointerup", () => slider.blur());
  return slider;
}

export class ActionBar {
  #grid;
  #countLabel = createElement("b.image-count");
  #selectAllButton;
  #decisionButtons;
  #similarButton;
  #keepCopyButton;

  /**
   * @param {import("./virtual_grid.js").VirtualGrid} grid
   * @param {(key: string) => unknown} pressKey Runs the command of a shortcut.
   */
  constructor(grid, pressKey) {
    /** @type {(label: string, shortcut: string, classNames?: string) => HTMLButtonElement} */
    const createKeyButton = (label, shortcut, classNames = "") =>
      createButton(classNames, label, () => pressKey(shortcut.toLowerCase()), shortcut);
    const { selection } = grid;
    this.#grid = grid;
    this.#selectAllButton = createButton(".select-all", "", () =>
      selection.size ? selection.clear() : selection.selectAll(),
    );
    this.#decisionButtons = DECISION_BUTTONS.map(({ verb, shortcut }) => createKeyButton(verb, shortcut, ".counted"));
    this.#similarButton = createKeyButton("More like these", "M");
    this.#keepCopyButton = createKeyButton("Keep only this copy", "K");
    const refreshButton = createKeyButton("Refresh", "F");
    refreshButton.title = "Filter and sort again, with what has been decided and learned since";
    this.node = createElement(
      "div.row.wrap.actions",
      this.#countLabel,
      this.#selectAllButton,
      createKeyButton("Select the rest in view", "S"),
      this.#decisionButtons,
      this.#similarButton,
      this.#keepCopyButton,
      refreshButton,
      createTileWidthSlider(grid),
    );
  }

  /** @param {boolean} isSortedByDuplicates */
  render(isSortedByDuplicates) {
    const totalCount = this.#grid.ids.length;
    const selectedCount = this.#grid.selection.size;
    const selectedTiles = this.#grid.getSelectedTiles();
    const selectionText = `${formatNumber(selectedCount)} of ${formatNumber(totalCount)} selected`;
    setChildren(this.#countLabel, selectedCount ? selectionText : formatCount(totalCount, "image"));
    setButtonLabel(this.#selectAllButton, selectedCount ? "Select none" : "Select all");
    this.#renderDecisionButtons(selectedTiles);
    this.#similarButton.disabled = !selectedCount;
    const hasDuplicates = selectedTiles.some((tile) => tile.duplicate_group);
    this.#keepCopyButton.hidden = !hasDuplicates && !isSortedByDuplicates;
    this.#keepCopyButton.disabled = !hasDuplicates;
  }

  /** @param {Tile[]} selectedTiles Those that have been fetched. */
  #renderDecisionButtons(selectedTiles) {
    const selectedCount = this.#grid.selection.size;
    for (const [index, { verb, command }] of DECISION_BUTTONS.entries()) {
      const button = this.#decisionButtons[index];
      button.title = "";
      if (command && selectedTiles.length < selectedCount) {
        // The count depends on tiles that are not fetched. They are unseen, so a confirmation will state it.
        setButtonLabel(button, `${verb}…`);
        button.disabled = false;
        continue;
      }
      const affectedTiles = command ? selectedTiles.filter((tile) => isApplicable(tile, command)) : selectedTiles;
      const affectedCount = command ? affectedTiles.length : selectedCount;
      setButtonLabel(button, affectedCount ? `${verb} ${formatNumber(affectedCount)}` : verb);
      button.disabled = !affectedCount;
      if (command && affectedCount) button.title = describeBulkCommand(command, affectedTiles);
    }
  }
}
