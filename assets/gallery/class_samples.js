// @ts-check
// A row of example images for each class, with a button that opens the class in the gallery.
import { createButton } from "../lib/controls.js";
import { createElement, setChildren } from "../lib/dom.js";
import { formatLabel } from "../lib/format.js";
import { openGallery } from "./gallery.js";
import { createImageButton } from "./image_button.js";

/**
 * @param {ScreenContext} screen
 * @param {string} className Empty for the images without a label.
 * @param {number[]} sampleIds
 */
function createClassSection(screen, className, sampleIds) {
  const title = formatLabel(className);
  const filter = className ? { current_label: className } : { given: "" };
  const openButton = createButton(".quiet.small", "See all", () =>
    openGallery(screen, { title, filter, order: "name" }),
  );
  const header = createElement("div.row", createElement("h4.grow", title), openButton);
  const thumbnails = sampleIds.map((id) => createImageButton(screen, { id }));
  return createElement("section", header, createElement("div.thumbs.columns-10", thumbnails));
}

/** @param {ScreenContext} screen `data.rows` holds pairs of a class name and its sample ids. */
export function mount(screen) {
  const sections = screen.data.rows.map(([className, sampleIds]) => createClassSection(screen, className, sampleIds));
  setChildren(screen.root, createElement("div.stack", sections));
}
