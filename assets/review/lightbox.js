// @ts-check
// Shows any image at full size in a dialog, with its explanation and the usual decisions.
import { createButton, createErrorMessage, createRepeatButton } from "../lib/controls.js";
import { openLargeDialog } from "../lib/dialogs.js";
import { createElement, setChildren } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { CardView, loadCardImage } from "./card_view.js";
import { createToolbar, registerShortcuts } from "./toolbar.js";

/** Overrides for a card from a run that is not active. Such a run provides neighbors, but nothing to accept. */
const NO_SUGGESTION = { suggestion: null, issue: null, injected_label: undefined, top_classes: [], run: null };

/**
 * Opens the lightbox, and resolves when it has closed. The arrow keys and each decision move through `ids`.
 * @param {ScreenContext} parentScreen
 * @param {ArrayLike<number>} ids
 * @param {number} startIndex
 * @param {{openGallery: OpenGallery, run?: number | null}} options `run` provides the neighbors if no run is active.
 */
export function openLightbox(parentScreen, ids, startIndex, { openGallery, run = null }) {
  return openLargeDialog(parentScreen, "Image", (screen, dialog, close) => {
    const { api, signal } = screen;
    const cardView = new CardView(screen, {
      openGallery,
      openImage: (id) => openLightbox(screen, [id], 0, { openGallery }),
      onDecided: () => moveBy(1),
    });
    const body = createElement("div.view");
    const positionLabel = createElement("span.muted");
    const projectLoaded = api.reviewer.startPolling(signal);
    let currentIndex = startIndex;

    /** @param {number} id */
    async function fetchCard(id) {
      await projectLoaded;
      const activeRun = api.reviewer.project.progress.run;
      const card = await api.call("get_card", { id, run: activeRun ?? run });
      return activeRun ? card : { ...card, ...NO_SUGGESTION };
    }

    async function showCurrentCard() {
      const index = currentIndex;
      cardView.disable();
      setChildren(positionLabel, ids.length > 1 && `${formatNumber(index + 1)} of ${formatNumber(ids.length)}`);
      try {
        const card = await fetchCard(ids[index]);
        const image = await loadCardImage(api, card);
        if (index !== currentIndex || signal.aborted) return;
        if (!cardView.node.isConnected) setChildren(body, cardView.node);
        cardView.show(card, image);
      } catch (error) {
        if (index === currentIndex) setChildren(body, createElement("div.empty", createErrorMessage(error)));
      }
    }

    /** @param {number} offset */
    function moveBy(offset) {
      if (ids[currentIndex + offset] === undefined) return;
      currentIndex += offset;
      showCurrentCard();
    }

    /** @param {UndoEntry} entry */
    function showUndoneImage(entry) {
      const index = entry.count === 1 ? Array.prototype.indexOf.call(ids, entry.sample) : -1;
      if (index >= 0 && index !== currentIndex) moveBy(index - currentIndex);
    }

    const showPrevious = () => moveBy(-1);
    const showNext = () => moveBy(1);
    const navigationKeys = { ArrowLeft: showPrevious, ArrowRight: showNext, s: showNext, v: close, Escape: close };

    /** @type {KeyHandler} */
    function handleKey(key, event) {
      if (!(key in navigationKeys)) return cardView.handleKey(key, event);
      if (!event.repeat || key.startsWith("Arrow")) navigationKeys[key]();
      return true;
    }

    api.reviewer.addHistoryListener("undo", signal, showUndoneImage);
    registerShortcuts(screen, handleKey, dialog);
    showCurrentCard();
    const navigation = createElement(
      "div.row",
      createButton("", "Close", close, "Esc"),
      ids.length > 1 && [
        createRepeatButton("", "Back", showPrevious, "←"),
        createRepeatButton("", "Next", showNext, "→"),
      ],
      positionLabel,
    );
    return [createElement("div.row.bar", navigation, createToolbar(screen)), body];
  });
}
