// @ts-check
// The clean, noisy and hard partitions of pre-correction. While a run is in progress, new images animate into them.
import { createButton, createThumbnail, setButtonLabel } from "../lib/controls.js";
import { createElement, setChildren } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { coalesceCalls, runPeriodically } from "../lib/timing.js";
import { registerShortcuts } from "../review/toolbar.js";
import { openGallery } from "./gallery.js";
import { createImageButton } from "./image_button.js";

const PARTITIONS = [
  { key: "clean", title: "Clean", description: "The label agrees with similar images." },
  { key: "noisy", title: "Noisy", description: "It clearly belongs to another class, or to none." },
  { key: "hard", title: "Hard", description: "Some doubt remains, for a person to settle." },
];
const THUMBNAIL_COUNT = 12;
const LIVE_THUMBNAIL_COUNT = 24;
const LIVE_POLL_INTERVAL_MS = 1000;
const LIVE_INSERT_INTERVAL_MS = 220;

class PartitionPanel {
  /** The samples that wait to be inserted. The next one is last. @type {number[]} */
  pendingIds = [];
  #screen;
  #isInteractive;
  #capacity;
  #countLabel = createElement("b");
  #percentLabel = createElement("small");
  #thumbnailGrid = createElement("div.thumbs.columns-6");
  #openButton;
  /** By sample id, oldest first. @type {Map<number, HTMLElement>} */
  #thumbnails = new Map();
  /** The examples of the previous update. @type {number[]} */
  #previousExampleIds = [];

  /**
   * @param {ScreenContext} screen
   * @param {(typeof PARTITIONS)[number]} partition
   * @param {boolean} isLive
   */
  constructor(screen, { key, title, description }, isLive) {
    this.key = key;
    this.#screen = screen;
    // A live page navigates by itself. It opens no dialog, or keys meant for the dialog could reach the next page.
    this.#isInteractive = !isLive;
    this.#capacity = isLive ? LIVE_THUMBNAIL_COUNT : THUMBNAIL_COUNT;
    const galleryOptions = { title: `The ${key} set`, filter: { partition: key }, run: screen.data.run };
    this.#openButton = createButton(".quiet", "", () => openGallery(screen, galleryOptions));
    this.#openButton.hidden = true;
    const header = createElement(
      "div.row.wrap",
      createElement("h3", title),
      isLive && createElement("span.chip", "provisional"),
      createElement("span.grow"),
      this.#percentLabel,
      this.#countLabel,
    );
    const descriptionElement = createElement("p.muted", description);
    this.node = createElement(
      `div.partition.${key}`,
      header,
      descriptionElement,
      this.#thumbnailGrid,
      this.#openButton,
    );
  }

  /**
   * @param {ApiResponses["get_partition"][string]} partition
   * @param {number} totalCount The number of samples in all partitions.
   */
  update({ count, examples }, totalCount) {
    setChildren(this.#countLabel, formatNumber(count));
    setChildren(this.#percentLabel, totalCount ? `${((100 * count) / totalCount).toFixed(1)}%` : "");
    setButtonLabel(this.#openButton, `Open all ${formatNumber(count)}`);
    this.#openButton.hidden = !this.#isInteractive || !count;

    // If the examples are the whole partition, any other displayed sample has moved to another one.
    if (examples.length === count) {
      for (const id of this.#thumbnails.keys()) if (!examples.includes(id)) this.removeThumbnail(id);
    }
    // A displayed sample is inserted again when it returns to the examples, as it does in a later pass.
    const exampleIds = examples.slice(0, this.#capacity);
    this.pendingIds = exampleIds.filter((id) => !this.#thumbnails.has(id) || !this.#previousExampleIds.includes(id));
    this.#previousExampleIds = exampleIds;
  }

  /** @param {number} id */
  removeThumbnail(id) {
    this.#thumbnails.get(id)?.remove();
    this.#thumbnails.delete(id);
  }

  /** @param {number} id */
  insertThumbnail(id) {
    const screen = this.#screen;
    const thumbnail = this.#isInteractive ? createImageButton(screen, { id }) : createThumbnail(screen.api, { id });
    this.#thumbnails.set(id, thumbnail);
    this.#thumbnailGrid.prepend(thumbnail);
    const [oldestId] = this.#thumbnails.keys();
    if (this.#thumbnails.size > this.#capacity) this.removeThumbnail(oldestId);
  }
}

/**
 * @param {ScreenContext} screen `data.run` is null before and during a run; `data.idle` is true before one.
 */
export async function mount(screen) {
  const { root, api, data, signal } = screen;
  const isLive = data.run === null && !data.idle;
  const panels = PARTITIONS.map((partition) => new PartitionPanel(screen, partition, isLive));
  const panelElements = panels.map(({ node }) => node);
  setChildren(root, createElement("div.partitions", panelElements));
  if (data.idle) return;

  async function updatePanels() {
    const partitions = await api.call("get_partition", { run: data.run });
    const totalCount = Object.values(partitions).reduce((sum, { count }) => sum + count, 0);
    for (const panel of panels) panel.update(partitions[panel.key], totalCount);
  }

  function insertNextThumbnails() {
    for (const panel of panels) {
      const id = panel.pendingIds.pop();
      if (id === undefined) continue;
      for (const anyPanel of panels) anyPanel.removeThumbnail(id);
      panel.insertThumbnail(id);
    }
  }

  async function updateWithoutAnimation() {
    await updatePanels();
    while (panels.some(({ pendingIds }) => pendingIds.length)) insertNextThumbnails();
  }

  // After the first load a failed update is ignored: Streamlit reports an unreachable server.
  if (isLive) {
    await updatePanels();
    runPeriodically(LIVE_POLL_INTERVAL_MS, signal, () => updatePanels().catch(() => {}));
    runPeriodically(LIVE_INSERT_INTERVAL_MS, signal, insertNextThumbnails);
    return;
  }
  await updateWithoutAnimation();
  const reload = coalesceCalls(() => updateWithoutAnimation().catch(() => {}));
  api.reviewer.addEventListener("change", reload, { signal });
  await api.reviewer.startPolling(signal);
  registerShortcuts(screen); // a decision made in the gallery can be undone after it has closed
}
