// @ts-check
// The indicator that says whether all decisions are saved.
import { createElement, setChildren } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";

/**
 * @param {import("../state/outbox.js").Outbox} outbox
 * @returns {{state: "saved" | "saving" | "failing", text: string}}
 */
function getSaveStatus({ pendingActions, errorMessage, refusalMessages }) {
  if (errorMessage) return { state: "failing", text: `${pendingActions.length} not saved yet` };
  if (refusalMessages.length) {
    return { state: "failing", text: `${formatCount(refusalMessages.length, "step")} not taken` };
  }
  if (pendingActions.length) return { state: "saving", text: `Saving ${pendingActions.length}…` };
  return { state: "saved", text: "All saved" };
}

/** @param {ScreenContext} screen */
export function createSaveStatus({ api: { outbox }, signal }) {
  const element = createElement("span.save-status", { role: "status" });

  function render() {
    const { state, text } = getSaveStatus(outbox);
    element.dataset.state = state;
    element.title = outbox.refusalMessages.join("\n");
    setChildren(element, text);
  }

  outbox.addEventListener("change", render, { signal });
  render();
  return element;
}
