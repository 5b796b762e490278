// @ts-check
// Short messages in a corner of the window. They lie in the top layer, above dialogs, and ignore the pointer.
import { createElement } from "./dom.js";

const INFO_DURATION_MS = 4000;
const WARNING_DURATION_MS = 9000;

/**
 * Shows `text`, replacing the previous toast of the same kind. Information never replaces a warning, because the
 * next key press may follow too quickly for the warning to be read.
 * @param {string} text
 */
export function showToast(text, isWarning = false) {
  dismissToast(isWarning);
  const toast = createElement("div.dld-toast", { popover: "manual", role: "status" }, text);
  toast.classList.toggle("warning", isWarning);
  document.body.append(toast);
  toast.showPopover();
  setTimeout(() => toast.remove(), isWarning ? WARNING_DURATION_MS : INFO_DURATION_MS);
}

export function dismissToast(isWarning = false) {
  document.querySelector(isWarning ? ".dld-toast.warning" : ".dld-toast:not(.warning)")?.remove();
}

/**
 * Shows a warning until `hideBanner` is called. Each call raises it above any dialog that has opened since.
 * @param {string} text
 */
export function showBanner(text) {
  /** @type {HTMLElement} */
  const banner =
    document.querySelector(".dld-banner") ?? createElement("div.dld-banner", { popover: "manual", role: "alert" });
  if (!banner.isConnected) document.body.append(banner);
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidePopover();
  banner.showPopover();
}

export function hideBanner() {
  document.querySelector(".dld-banner")?.remove();
}
