// @ts-check
// Modal dialogs. An open dialog receives all keys, and Escape resolves it to null.
import { createElement, setChildren } from "./dom.js";

const MAX_REQUIRED_TEXT_LENGTH = 80;
const MAX_OPTIONAL_TEXT_LENGTH = 2000;

/**
 * Discards the auto-repeat of Enter, and of the key that opened `dialog`, so that a held key answers nothing.
 * @param {HTMLDialogElement} dialog
 */
function discardHeldKeys(dialog) {
  let hasReceivedKeyPress = false;
  /** @param {KeyboardEvent} event */
  const listener = (event) => {
    hasReceivedKeyPress ||= !event.repeat;
    if (!event.repeat || (hasReceivedKeyPress && event.key !== "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  dialog.addEventListener("keydown", listener, { capture: true });
}

/**
 * Returns whether `event` is a single click on the backdrop of `dialog`.
 * @param {HTMLDialogElement} dialog
 * @param {MouseEvent} event
 */
function isBackdropClick(dialog, { target, detail, offsetX, offsetY }) {
  const isOutside = offsetX < 0 || offsetY < 0 || offsetX > dialog.offsetWidth || offsetY > dialog.offsetHeight;
  return target === dialog && isOutside && detail === 1;
}

/**
 * Opens a modal dialog. After it has closed, `root` receives a "dialogclosed" event.
 * @param {HTMLElement} root
 * @param {string} title
 * @param {(close: (result?: any) => void, dialog: HTMLDialogElement) => unknown} createContent
 * @returns {Promise<any>} The value passed to `close`, or null.
 */
export function openDialog(root, title, createContent) {
  const { promise, resolve } = Promise.withResolvers();
  const dialog = createElement("dialog", { "aria-label": title });

  function close(result = null) {
    dialog.close();
    dialog.remove();
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
    resolve(result);
    root.dispatchEvent(new Event("dialogclosed"));
  }

  const content = createContent(close, dialog);
  setChildren(dialog, !dialog.classList.contains("large") && createElement("h3", title), content);
  dialog.addEventListener("cancel", () => close());
  dialog.addEventListener("click", (event) => isBackdropClick(dialog, event) && close());
  dialog.addEventListener("mousedown", (event) => {
    // If a double click opened the dialog, its second click must not move the focus from the default answer.
    if (event.detail > 1 && event.target !== document.activeElement) event.preventDefault();
  });
  dialog.addEventListener("keydown", (event) => event.stopPropagation());
  discardHeldKeys(dialog);
  root.append(dialog);
  dialog.showModal();
  return promise;
}

/**
 * Opens a dialog that fills the window, and resolves when it has closed.
 * @param {ScreenContext} parentScreen
 * @param {string} title
 * @param {(screen: ScreenContext, dialog: HTMLElement, close: () => void) => unknown} createContent Receives a
 *   screen whose `signal` aborts when the dialog closes.
 */
export async function openLargeDialog(parentScreen, title, createContent) {
  const controller = new AbortController();
  const screen = { ...parentScreen, signal: AbortSignal.any([parentScreen.signal, controller.signal]) };
  await openDialog(screen.root, title, (close, dialog) => {
    dialog.classList.add("large");
    // Without this element the first button would get the focus, and Space or Enter would activate it.
    const focusTarget = createElement("span", { tabIndex: -1, autofocus: true });
    return [focusTarget, createContent(screen, dialog, () => close())];
  });
  controller.abort();
}

/**
 * Creates a form with one text input and a submit button.
 * @param {{label: string, value?: string, submitLabel: string, required?: boolean}} options
 * @param {(text: string) => void} onSubmit Receives the trimmed text.
 */
export function createTextForm({ label, value = "", submitLabel, required = false }, onSubmit) {
  const maxLength = required ? MAX_REQUIRED_TEXT_LENGTH : MAX_OPTIONAL_TEXT_LENGTH;
  const input = createElement("input", { placeholder: label, "aria-label": label, value, required, maxLength });
  if (required) input.pattern = ".*\\S.*";
  const form = createElement("form.row", input, createElement("button.primary", submitLabel));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    onSubmit(input.value.trim());
  });
  return form;
}
