// @ts-check
// The toolbar and shortcuts of every screen that takes decisions: save status, undo, redo, help and the name.
import { createButton, createRepeatButton, setButtonLabel } from "../lib/controls.js";
import { createElement } from "../lib/dom.js";
import { addKeyListener } from "../lib/keyboard.js";
import { showKeyboardHelp } from "./keyboard_help.js";
import { createSaveStatus } from "./save_status.js";

const MAX_TYPING_INTERVAL_MS = 600; // between two characters of one word

/** @param {ScreenContext} screen */
export function createToolbar(screen) {
  const { root, api, signal } = screen;
  const { reviewer } = api;
  const nameButton = createButton(".quiet.name", "", () => reviewer.openNameDialog(root).then(renderName));
  nameButton.title = "Change your name. Your decisions stay yours.";

  function renderName() {
    setButtonLabel(nameButton, reviewer.name);
    nameButton.hidden = !reviewer.name;
  }

  reviewer.addEventListener("change", renderName, { signal });
  renderName();
  return createElement(
    "div.row.wrap.tools",
    createSaveStatus(screen),
    createRepeatButton("", "Undo", () => reviewer.undo(), "Z"),
    createRepeatButton("", "Redo", () => reviewer.redo(), "Y"),
    createButton(".for-keys", "Keys", () => showKeyboardHelp(root), "?"),
    nameButton,
  );
}

/**
 * Handles Z, Y and ?, and passes all other keys to `handleKey`.
 *
 * After a letter that has no meaning, the rest of the word is discarded: it was meant for a text input.
 * @param {ScreenContext} screen
 * @param {KeyHandler} [handleKey]
 * @param {Element} [owner] The dialog, if the shortcuts belong to one.
 */
export function registerShortcuts({ root, api, signal }, handleKey, owner) {
  const commonShortcuts = {
    z: () => api.reviewer.undo(),
    y: () => api.reviewer.redo(),
    "?": () => showKeyboardHelp(root),
  };
  let lastTypingTimeMs = -Infinity;

  /** @type {KeyHandler} */
  function dispatchKey(key, event) {
    const isCharacter = key.length === 1 && !event.ctrlKey && !event.metaKey;
    if (isCharacter && event.timeStamp - lastTypingTimeMs < MAX_TYPING_INTERVAL_MS) {
      lastTypingTimeMs = event.timeStamp;
      api.reviewer.showMessage("That looks like typing, so these keys decide nothing. Pause, and go on.");
      return true;
    }
    if (key in commonShortcuts) {
      if (!event.repeat) commonShortcuts[key]();
      return true;
    }
    const isHandled = handleKey?.(key, event);
    if (!isHandled && isCharacter && /[\p{L}/]/u.test(key)) lastTypingTimeMs = event.timeStamp;
    return isHandled;
  }

  // A click in the navigation bar leaves the focus on a link, which would consume Enter.
  const focusedElement = document.activeElement;
  if (focusedElement instanceof HTMLElement && focusedElement.matches("a:not(:focus-visible)")) focusedElement.blur();
  addKeyListener(signal, dispatchKey, owner);
}
