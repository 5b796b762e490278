// @ts-check
// Timers, and scheduling of asynchronous calls.

/** @param {number} durationMs */
export function sleep(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

/**
 * Calls `callback` every `intervalMs` until `signal` aborts.
 * @param {number} intervalMs
 * @param {AbortSignal} signal
 * @param {() => unknown} callback
 */
export function runPeriodically(intervalMs, signal, callback) {
  if (signal.aborted) return;
  const timer = setInterval(callback, intervalMs);
  signal.addEventListener("abort", () => clearInterval(timer));
}

/**
 * Wraps `task` so that its runs never overlap. All calls made during a run share one further run.
 * @param {() => Promise<unknown>} task
 * @param {number} [delayMs] The delay before that further run.
 * @returns {() => Promise<void>} Resolves when no run is pending.
 */
export function coalesceCalls(task, delayMs = 0) {
  /** @type {Promise<void> | null} */
  let activeRun = null;
  let isRunRequested = false;

  async function runWhileRequested() {
    try {
      do {
        isRunRequested = false;
        await task();
        if (isRunRequested) await sleep(delayMs);
      } while (isRunRequested);
    } finally {
      activeRun = null;
    }
  }

  return () => {
    isRunRequested = true;
    activeRun ??= runWhileRequested();
    return activeRun;
  };
}
