// The one way in which the page does something: it shows as pending, runs once, and is told only when the page shows its result.

import { asApiError } from "./api.js";
import { h } from "./dom.js";
import { refresh } from "./live.js";

export const toasts = h("div", { class: "toasts", role: "status", popover: "manual" });

/** @param {"good" | "warn" | "bad"} tone @param {string} text */
export function toast(tone, text) {
  const message = h("div", `toast ${tone}`, h("span", {}, text));
  toasts.hidePopover();
  toasts.showPopover(); // anew, to lie above any open dialog
  toasts.append(message);
  if (toasts.childElementCount > 3) toasts.firstChild?.remove();
  setTimeout(() => message.remove(), tone === "good" ? 4000 : 12_000);
}

/** On another page they would seem to be about that one. */
export function clearTroubleToasts() {
  for (const message of toasts.querySelectorAll(".toast:not(.good)")) message.remove();
}

/** @param {unknown} error */
export const toastError = (error) => toast("bad", asApiError(error).message);

/**
 * @param {Element | null} control shows that the work is under way, and starts no other meanwhile. With none, the caller sees to that.
 * @param {Work} work @param {(error: unknown) => void} [showError]
 * @returns {Promise<boolean>} whether the work was a change, and succeeded
 */
export async function act(control, work, showError = toastError) {
  if (control?.hasAttribute("aria-busy")) return false;
  control?.setAttribute("aria-busy", "true");
  try {
    const outcome = await work();
    if (!outcome) return false;
    await refresh();
    if (typeof outcome === "string") toast("good", outcome);
    else toast("warn", outcome.but);
    return true;
  } catch (error) {
    showError(error);
    refresh(); // a refusal often means that the page was behind
    return false;
  } finally {
    control?.removeAttribute("aria-busy");
  }
}
