// @ts-check
// Lists the actions of all reviewers, newest first. An effective action can be reverted, and a revert can be undone.
import { openGallery } from "../gallery/gallery.js";
import { createImageButton } from "../gallery/image_button.js";
import { createButton, createErrorMessage, createSearchInput } from "../lib/controls.js";
import { describeAction } from "../lib/decision_text.js";
import { createElement, setChildren } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { coalesceCalls } from "../lib/timing.js";

const INPUT_METHOD_PHRASES = {
  grid: "in the grid",
  gallery: "in the gallery",
  lasso: "with the lasso",
  "spot check": "in a spot check",
  health: "under Health",
  settle: "to settle a conflict",
};

export class HistoryView {
  #screen;
  #list = createElement("div.list");
  #showNewerButton = createButton("", "Show newer steps", () => this.#goToPage([]));
  #pathQuery = "";
  /**
   * One cursor for each page up to the current one. A page lists the actions whose sequence number is below its
   * cursor. The first cursor is fixed on load, so that a new action cannot push a Revert button under the pointer.
   * @type {number[]}
   */
  #pageCursors = [];
  #reload = coalesceCalls(() => this.#loadPage().catch((error) => setChildren(this.#list, createErrorMessage(error))));

  /**
   * @param {import("./review.js").ReviewFrame} frame
   * @param {ScreenContext} screen
   */
  constructor(frame, screen) {
    this.#screen = screen;
    const searchInput = createSearchInput("File name", "", (pathQuery) => {
      this.#pathQuery = pathQuery;
      this.#goToPage([]);
    });
    this.#showNewerButton.hidden = true;
    setChildren(frame.body, createElement("div.row", searchInput, this.#showNewerButton), this.#list);
    screen.api.reviewer.addEventListener("change", this.#reload, { signal: screen.signal });
    this.#reload();
  }

  handleKey() {
    return false;
  }

  /** @param {number[]} pageCursors */
  #goToPage(pageCursors) {
    this.#pageCursors = pageCursors;
    this.#list.scrollTop = 0;
    this.#reload();
  }

  async #loadPage() {
    const { api, signal } = this.#screen;
    await api.outbox.flush();
    const response = await api.call("get_history", {
      before_seq: this.#pageCursors.at(-1) ?? null,
      path_substring: this.#pathQuery,
    });
    if (signal.aborted) return;
    if (!this.#pageCursors.length) this.#pageCursors = [response.latest_seq + 1];
    const cursors = this.#pageCursors;
    const entries = response.entries;
    this.#showNewerButton.hidden = response.latest_seq < cursors[0];
    const pageButtons = [
      cursors.length > 1 && createButton("", "Newer", () => this.#goToPage(cursors.slice(0, -1))),
      response.has_more &&
        createButton("", "Older", () => this.#goToPage([...cursors, entries[entries.length - 1].seq])),
    ];
    setChildren(
      this.#list,
      entries.map((entry) => this.#createRow(entry)),
      !entries.length && createElement("p.muted", "No decisions to show."),
      createElement("div.row", pageButtons),
    );
  }

  /** @param {HistoryEntry} entry */
  #createRow(entry) {
    const time = new Date(1000 * entry.timestamp).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const { note } = entry.decisions[0];
    const summary = ` ${describeAction(entry)} ${INPUT_METHOD_PHRASES[entry.input_method] ?? ""}`;
    const description = createElement(
      "div.description.grow",
      createElement("p.summary", createElement("b", entry.reviewer_name), summary),
      createElement("p.muted", note && entry.is_uniform ? `${time} · “${note}”` : time),
    );
    const thumbnails = entry.decisions.map((decision) => this.#createDecisionThumbnail(entry, decision));
    const row = createElement("div.item.wrap", createElement("div.row.wrap", thumbnails), description);
    row.classList.toggle("superseded", !entry.current_count);
    row.append(...this.#createRowActions(entry));
    return row;
  }

  /**
   * @param {HistoryEntry} entry
   * @param {HistoryEntry["decisions"][number]} decision
   */
  #createDecisionThumbnail(entry, decision) {
    const thumbnail = createImageButton(this.#screen, decision);
    thumbnail.classList.toggle("dimmed", !decision.is_current);
    if (entry.count === 1) return createElement("div.history-image", thumbnail);
    const { reviewer } = this.#screen.api;
    const revertButton = createButton(".quiet.small", "Revert", () => reviewer.revertAction(entry, decision));
    revertButton.disabled = !decision.is_current;
    revertButton.ariaLabel = `Revert only ${decision.path}`;
    return createElement("div.history-image", thumbnail, revertButton);
  }

  /** @param {HistoryEntry} entry */
  #createRowActions(entry) {
    const screen = this.#screen;
    const isBulk = entry.count > 1;
    const galleryOptions = {
      title: `${entry.reviewer_name} ${describeAction(entry)}`,
      filter: { action_uid: entry.uid },
      order: "name",
    };
    const revertLabel = isBulk ? `Revert ${formatNumber(entry.current_count)}` : "Revert";
    const actions = [
      isBulk && createButton("", `Show all ${formatNumber(entry.count)}`, () => openGallery(screen, galleryOptions)),
      entry.current_count
        ? createButton("", revertLabel, () => screen.api.reviewer.revertAction(entry))
        : createElement("span.muted", entry.replaced_count ? "Replaced since" : "Taken back"),
    ];
    return actions.filter(Boolean);
  }
}
