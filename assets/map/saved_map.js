// @ts-check
// The entry point of a saved HTML page. map_export.js embeds it in the page, with all its imports.
import { createElement } from "../lib/dom.js";
import { Scene } from "./scene.js";

/**
 * @typedef {object} SavedMap
 * @property {string} title
 * @property {MapRun[]} runs
 * @property {PointsResponse[]} responses
 * @property {number} progress
 * @property {Camera} camera
 * @property {number[]} hiddenCategoryIds
 * @property {number[] | null} selectedSampleIds
 * @property {Record<number, string>} thumbnailUrls Data URLs of the thumbnails that were visible, by sample id.
 * @property {Record<number, string>} paths By sample id.
 */

/** @param {SavedMap} savedMap */
export function showSavedMap(savedMap) {
  const { title, progress, camera, hiddenCategoryIds, selectedSampleIds } = savedMap;
  /** @type {import("./scene.js").SceneCallbacks} */
  const callbacks = {
    getThumbnailUrl: (sampleId) => savedMap.thumbnailUrls[sampleId],
    getCaption: (sampleId) => savedMap.paths[sampleId],
  };
  const scene = new Scene(savedMap.runs, callbacks, new AbortController().signal);
  Object.assign(scene.state, {
    progress,
    camera,
    hiddenCategoryIds: new Set(hiddenCategoryIds),
    selectedSampleIds: selectedSampleIds && new Set(selectedSampleIds),
  });
  document.title = title;
  document.body.append(createElement("div.dld", createElement("h3", title), scene.node));
  scene.setPoints(savedMap.responses);
}
