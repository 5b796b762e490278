// @ts-check
// Until the server has stored the requested projection, the map shows a PCA projection as a preview.
import { createButton } from "../lib/controls.js";
import { createElement, setChildren } from "../lib/dom.js";
import { sleep } from "../lib/timing.js";

export const PREVIEW_PROJECTION = "pca";
const POLL_INTERVAL_MS = 1000;

/** @param {ScreenContext} screen */
export function fetchMapStatus({ api, data }) {
  const runIds = data.runs.map((/** @type {MapRun} */ run) => run.id);
  return api.call("get_map_status", { run_ids: runIds, projection: data.projection });
}

/**
 * Displays a notice over the preview, and resolves when the requested projection should replace it. Since that
 * moves every point, it resolves only while the map is not in use, or on a click.
 * @param {ScreenContext} screen
 * @param {Element} container
 * @param {() => boolean} isInUse
 */
export async function waitForProjection(screen, container, isInUse) {
  const notice = createElement("div.preview-notice", { role: "status" }, "Quick preview");
  container.append(notice);
  let isRerunPending = true;
  while (!screen.signal.aborted) {
    const status = await fetchMapStatus(screen).catch(() => null); // retried after the interval
    if (status?.is_ready) break;
    if (status) notice.textContent = `Quick preview${status.is_job_running ? ". The full map is on its way…" : ""}`;
    if (status?.is_job_running) isRerunPending = true;
    else if (status && isRerunPending && !isInUse()) {
      screen.send(Date.now()); // the page reruns, and starts the map's job or reports its failure
      isRerunPending = false;
    }
    await sleep(POLL_INTERVAL_MS);
  }

  const click = Promise.withResolvers();
  let isClicked = false;
  const showButton = createButton(".primary", "Show the full map", () => {
    isClicked = true;
    click.resolve(null);
  });
  setChildren(notice, "Quick preview", showButton);
  while (!isClicked && isInUse() && !screen.signal.aborted)
    await Promise.race([sleep(POLL_INTERVAL_MS), click.promise]);
  notice.remove();
}
