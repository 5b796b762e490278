// @ts-check
// The next cards of the review queue, leased and decoded before they are needed. They are replaced whenever the
// server's ranking changes.
import { getErrorMessage } from "../lib/format.js";
import { coalesceCalls, runPeriodically } from "../lib/timing.js";
import { loadCardImage } from "./card_view.js";

const LEASED_CARD_COUNT = 24;
const PRELOADED_IMAGE_COUNT = 8;
// A new ranking replaces the old one once this many of its images are decoded, so that no key press has to wait.
const IMAGES_REQUIRED_FOR_SWAP = 2;
const MAX_CONCURRENT_DOWNLOADS = 3; // leaves connections free for saving
const IMAGE_CACHE_SIZE = 48;
const LEASE_RENEWAL_INTERVAL_MS = 5000;
const MIN_REFILL_DELAY_MS = 120;

export class PrefetchQueue {
  /** The number of matching samples that other reviewers have leased, or null before the first response. @type {number | null} */
  leasedByOthersCount = null;
  /** The number of matching samples that the reviewer has skipped. */
  skippedCount = 0;
  /** Why the last request failed, or "" if it succeeded. */
  errorMessage = "";
  refill = coalesceCalls(() => this.#fetchCards(), MIN_REFILL_DELAY_MS);
  #api;
  #signal;
  #getRequest;
  #onChange;
  /** @type {Card[]} */
  #cards = [];
  /** By sample id, least recently used first. @type {Map<number, Promise<HTMLImageElement | null>>} */
  #imageCache = new Map();
  #activeDownloadCount = 0;
  /** The samples that have left the queue since the current request was sent. @type {Set<number>} */
  #removedIds = new Set();

  /**
   * @param {ScreenContext} screen
   * @param {() => LeaseRequest} getRequest
   * @param {() => void} onChange Called after each response or failure.
   */
  constructor({ api, signal }, getRequest, onChange) {
    this.#api = api;
    this.#signal = signal;
    this.#getRequest = getRequest;
    this.#onChange = onChange;
    runPeriodically(LEASE_RENEWAL_INTERVAL_MS, signal, this.refill);
    api.reviewer.addEventListener("change", this.refill, { signal });
  }

  /** Removes and returns the next card, or returns undefined if the queue is empty. */
  dequeue() {
    this.#cards = this.#cards.filter((card) => !this.#isDecidedSinceLease(card));
    const card = this.#cards.shift();
    if (card) {
      this.#removedIds.add(card.id);
      if (this.#cards.length < LEASED_CARD_COUNT / 2) this.refill();
    }
    this.#preloadImages();
    return card;
  }

  /** @param {number} id */
  remove(id) {
    this.#removedIds.add(id);
    this.#cards = this.#cards.filter((card) => card.id !== id);
  }

  /**
   * Returns the decoded image of `card`, from the cache if possible.
   * @param {Card} card
   */
  loadImage(card) {
    const image = this.#imageCache.get(card.id) ?? this.#downloadImage(card);
    this.#imageCache.delete(card.id);
    this.#imageCache.set(card.id, image);
    if (this.#imageCache.size > IMAGE_CACHE_SIZE) {
      const [leastRecentId] = this.#imageCache.keys();
      this.#imageCache.delete(leastRecentId);
    }
    return image;
  }

  /** @param {Card} card */
  async #downloadImage(card) {
    this.#activeDownloadCount++;
    const image = await loadCardImage(this.#api, card);
    this.#activeDownloadCount--;
    if (image) this.#preloadImages();
    else this.#imageCache.delete(card.id);
    return image;
  }

  #preloadImages() {
    for (const card of this.#cards.slice(0, PRELOADED_IMAGE_COUNT)) {
      if (this.#activeDownloadCount < MAX_CONCURRENT_DOWNLOADS) this.loadImage(card);
    }
  }

  /**
   * Returns whether this page has decided `card` since it was fetched, for example in the gallery.
   * @param {Card} card
   */
  #isDecidedSinceLease(card) {
    const fetchedUids = new Set(card.decisions.map(({ uid }) => uid));
    return this.#api.reviewer.journal.getDecisions(card).some(({ uid }) => !fetchedUids.has(uid));
  }

  async #fetchCards() {
    if (this.#signal.aborted) return;
    this.#removedIds.clear();
    try {
      const response = await this.#api.leaseSamples(this.#getRequest(), LEASED_CARD_COUNT);
      /** @param {Card} card */
      const isAvailable = (card) => !this.#removedIds.has(card.id) && !this.#isDecidedSinceLease(card);
      if (this.#cards.length) {
        const firstCards = response.cards.filter(isAvailable).slice(0, IMAGES_REQUIRED_FOR_SWAP);
        await Promise.all(firstCards.map((card) => this.loadImage(card)));
      }
      this.#cards = response.cards.filter(isAvailable);
      this.leasedByOthersCount = response.leased_by_others_count;
      this.skippedCount = response.skipped_count;
      this.errorMessage = "";
    } catch (error) {
      this.errorMessage = getErrorMessage(error);
    }
    if (this.#signal.aborted) return;
    this.#preloadImages();
    this.#onChange();
  }
}
