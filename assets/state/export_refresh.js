// @ts-check
// Reruns the Export page after any reviewer has saved a decision, so that its counts match the download.
// It is paused while an export is being written, when the processor is busy and the page reruns at the end anyway.
import { setChildren } from "../lib/dom.js";
import { runPeriodically } from "../lib/timing.js";
import { createToolbar, registerShortcuts } from "../review/toolbar.js";

const MIN_RERUN_INTERVAL_MS = 1000; // a rerun takes server time from those who are reviewing

/** @param {ScreenContext} screen */
export async function mount(screen) {
  const { root, api, data, signal, send } = screen;
  // A decision may have been saved between the page's rendering and this call.
  let isStale = true;
  setChildren(root, createToolbar(screen));
  registerShortcuts(screen);
  await api.reviewer.startPolling(signal);
  const markStale = () => {
    isStale = true;
  };
  api.reviewer.addEventListener("change", markStale, { signal });
  runPeriodically(MIN_RERUN_INTERVAL_MS, signal, () => {
    if (!isStale || data.is_paused || document.hidden) return;
    isStale = false;
    send("changed");
  });
}
