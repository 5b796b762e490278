// @ts-check
// Measures the reviewer's idle time and throughput.

const WINDOW_SIZE = 30; // actions
const MIN_INTERVAL_COUNT = 3;
const MAX_INTERVAL_MS = 30000; // a longer break counts as this long

export class ActivityMeter {
  /** @type {{timeMs: number, imageCount: number}[]} */
  #recentActions = [];
  #lastInputTimeMs = performance.now();

  recordInput() {
    this.#lastInputTimeMs = performance.now();
  }

  /** @param {number} imageCount */
  recordAction(imageCount) {
    this.#recentActions.push({ timeMs: performance.now(), imageCount });
    if (this.#recentActions.length > WINDOW_SIZE) this.#recentActions.shift();
  }

  get idleSeconds() {
    return (performance.now() - this.#lastInputTimeMs) / 1000;
  }

  /** The recent number of decided images per minute, or null while there are too few actions. */
  get imagesPerMinute() {
    const actions = this.#recentActions;
    if (actions.length <= MIN_INTERVAL_COUNT) return null;
    let durationMs = 0;
    let imageCount = 0;
    for (let index = 1; index < actions.length; index++) {
      durationMs += Math.min(actions[index].timeMs - actions[index - 1].timeMs, MAX_INTERVAL_MS);
      imageCount += actions[index].imageCount;
    }
    return Math.round((60000 * imageCount) / durationMs);
  }
}
