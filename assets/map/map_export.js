// @ts-check
// Saves the map as it is displayed: as a PNG image, or as an HTML page that runs the same scene without a server.
import { createElement } from "../lib/dom.js";
import { wrapText } from "./class_labels.js";
import { getMarkerSymbol } from "./scatter.js";

/** @import { Scene } from "./scene.js" */

const MAX_LEGEND_ENTRIES = 120;
const LINE_HEIGHT_PX = 17;
const LEGEND_COLUMN_WIDTH_PX = 250;
const OBJECT_URL_LIFETIME_MS = 60000;
const ENTRY_MODULE = "map/saved_map.js";
const STYLESHEETS = ["styles/base.css", "styles/map.css"];
const THEME_VARIABLES = ["primary-color", "background-color", "secondary-background-color", "text-color", "font"];

/**
 * @param {Blob} blob
 * @param {string} fileName
 */
function downloadBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}

/**
 * Downloads an image with the title, the panes side by side, and the legend.
 * @param {Scene} scene
 * @param {string} title
 */
export function savePng(scene, title) {
  const { clientWidth: paneWidth, clientHeight: paneHeight } = scene.panes[0].canvas;
  const width = paneWidth * scene.panes.length;
  const style = getComputedStyle(scene.panes[0].canvas);
  const canvas = document.createElement("canvas");
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const font = `14px ${style.fontFamily}`;
  context.font = font;

  const titleLines = wrapText(context, title, width - 2 * LINE_HEIGHT_PX, Infinity);
  const categories = scene.legend.categories
    .filter(({ id }) => !scene.state.hiddenCategoryIds.has(id))
    .slice(0, MAX_LEGEND_ENTRIES);
  const nameLines = categories.map(({ name }) => wrapText(context, name, LEGEND_COLUMN_WIDTH_PX - 40));
  const rowHeight = LINE_HEIGHT_PX * Math.max(1, ...nameLines.map((lines) => lines.length)) + 4;
  const columnCount = Math.max(1, Math.floor(width / LEGEND_COLUMN_WIDTH_PX));
  const paneTop = (titleLines.length + 2) * LINE_HEIGHT_PX;
  const legendTop = paneTop + paneHeight + LINE_HEIGHT_PX;
  const height = legendTop + rowHeight * Math.ceil(categories.length / columnCount);

  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = font; // resizing has reset the context
  context.fillStyle = style.backgroundColor;
  context.fillRect(0, 0, width, height);

  /** @type {(lines: string[], x: number, y: number, color?: string) => void} */
  const drawLines = (lines, x, y, color = style.color) => {
    context.fillStyle = color;
    for (const [index, line] of lines.entries()) context.fillText(line, x, y + LINE_HEIGHT_PX * index);
  };
  drawLines(titleLines, LINE_HEIGHT_PX, 1.3 * LINE_HEIGHT_PX);
  for (const [index, pane] of scene.panes.entries()) {
    const heading = `${pane.run.title}. ${pane.canvas.dataset.frame}`;
    drawLines([heading], index * paneWidth + LINE_HEIGHT_PX, paneTop - 0.5 * LINE_HEIGHT_PX);
    context.drawImage(pane.canvas, index * paneWidth, paneTop, paneWidth, paneHeight);
  }
  for (const [index, category] of categories.entries()) {
    const x = LINE_HEIGHT_PX + LEGEND_COLUMN_WIDTH_PX * (index % columnCount);
    const y = legendTop + rowHeight * Math.floor(index / columnCount);
    drawLines([getMarkerSymbol(category)], x, y, category.color);
    drawLines(nameLines[index], x + LINE_HEIGHT_PX, y);
  }
  canvas.toBlob((blob) => blob && downloadBlob(blob, "trajectories.png"));
}

/** @param {string} path Relative to assets/. */
async function fetchAsset(path) {
  const response = await fetch(new URL(`../${path}`, import.meta.url));
  if (!response.ok) throw new Error(`The server failed (${response.status}).`);
  return response.text();
}

/**
 * Adds a module and its transitive imports to `imports`, as data URLs, and returns `imports`.
 * @param {string} path Relative to assets/. It is also the module's specifier in the import map.
 * @param {Record<string, string>} imports
 */
async function buildImportMap(path, imports = {}) {
  if (path in imports) return imports;
  const source = await fetchAsset(path);
  const dependencies = [];
  const rewrittenSource = source.replace(/^((?:import .*|\}) from )"(\.[^"]+)"/gm, (_match, prefix, specifier) => {
    const dependency = new URL(specifier, `file:///${path}`).pathname.slice(1);
    dependencies.push(dependency);
    return `${prefix}"${dependency}"`;
  });
  imports[path] = `data:text/javascript;charset=utf-8,${encodeURIComponent(rewrittenSource)}`;
  for (const dependency of dependencies) await buildImportMap(dependency, imports);
  return imports;
}

/**
 * Returns the visible thumbnails as data URLs, by sample id.
 * @param {Scene} scene
 */
function encodeVisibleThumbnails(scene) {
  /** @type {Record<number, string>} */
  const dataUrls = {};
  for (const { thumbnails } of scene.panes) {
    for (const { sampleId } of thumbnails.visible) {
      const image = /** @type {HTMLImageElement} */ (thumbnails.imageCache.get(sampleId));
      const canvas = createElement("canvas", { width: image.width, height: image.height });
      canvas.getContext("2d").drawImage(image, 0, 0);
      dataUrls[sampleId] = canvas.toDataURL("image/jpeg", 0.8);
    }
  }
  return dataUrls;
}

/**
 * Serializes `value` as JSON that cannot close the script element that contains it.
 * @param {object} value
 */
function toInlineJson(value) {
  return JSON.stringify(value).replaceAll("<", "\\u003c");
}

/**
 * Downloads a self-contained page with the scene in its current state.
 * @param {Scene} scene
 * @param {string} title
 * @param {ScreenContext} screen
 */
export async function saveHtml(scene, title, { api, root }) {
  const { panes, state } = scene;
  const sampleIds = new Set(panes.flatMap((pane) => [...(pane.points?.sampleIds ?? [])]));
  /** @type {import("./saved_map.js").SavedMap} */
  const savedMap = {
    title,
    runs: panes.map((pane) => pane.run),
    responses: panes.flatMap((pane) => pane.points?.response ?? []),
    progress: state.progress,
    camera: { ...state.camera },
    hiddenCategoryIds: [...state.hiddenCategoryIds],
    selectedSampleIds: state.selectedSampleIds && [...state.selectedSampleIds],
    thumbnailUrls: encodeVisibleThumbnails(scene),
    paths: (await api.call("get_sample_paths", { sample_ids: [...sampleIds] })).paths,
  };
  const stylesheets = await Promise.all(STYLESHEETS.map(fetchAsset));
  const rootStyle = getComputedStyle(root);
  const theme = THEME_VARIABLES.map((name) => `--st-${name}: ${rootStyle.getPropertyValue(`--st-${name}`)};`);
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<style>:root { ${theme.join(" ")} }\n${stylesheets.join("\n")}</style>
<script type="importmap">${toInlineJson({ imports: await buildImportMap(ENTRY_MODULE) })}</script>
<script type="module">import { showSavedMap } from "${ENTRY_MODULE}"; showSavedMap(${toInlineJson(savedMap)});</script>
<body class="saved-map"></body>
</html>`;
  downloadBlob(new Blob([html], { type: "text/html" }), "trajectories.html");
}
