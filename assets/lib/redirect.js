// @ts-check
// Navigates to the screen that the running job has reached, by clicking the link that the server has rendered.
import { runPeriodically } from "./timing.js";

// The link may not be rendered yet, and a click has no effect while the websocket is disconnected.
const RETRY_INTERVAL_MS = 1000;

/** @param {ScreenContext} screen */
export function mount({ signal }) {
  const initialPath = location.pathname;

  function followLink() {
    const link = document.querySelector(".st-key-onward a[href]");
    if (!(link instanceof HTMLElement) || location.pathname !== initialPath) return;
    // The Back button must not return to a URL that redirects again.
    const currentUrl = new URL(location.href);
    currentUrl.searchParams.delete("following");
    history.replaceState(history.state, "", currentUrl);
    link.click();
  }

  followLink();
  runPeriodically(RETRY_INTERVAL_MS, signal, followLink);
}
