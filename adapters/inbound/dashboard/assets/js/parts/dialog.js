// Dialogs: with any content, with a form, or with a question.

import { h } from "../dom.js";
import { rememberFocus } from "../steady.js";
import { form, submitButton } from "./form.js";
import { button } from "./widgets.js";

/** For each form's dialog, whether it holds input that is not saved. @type {WeakMap<Element, () => boolean>} */
const unsaved = new WeakMap();

const openDialogs = () => [...document.querySelectorAll("dialog")].filter(({ open }) => open);
export const hasUnsavedForm = () => openDialogs().some((dialog) => unsaved.get(dialog)?.());
export const confirmDiscard = () => confirm("Discard what you entered?", "It has not been saved.", "Discard it");

/** @param {Event} request to close the topmost dialog, which may be a slip */
async function dismiss(request) {
  const dialog = openDialogs().at(-1);
  if (!dialog || !request.cancelable) return;
  request.preventDefault();
  if (!unsaved.get(dialog)?.() || await confirmDiscard()) dialog.close();
}

// A browser lets a page refuse only one cancel event in a row, but every press of the key.
addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && dismiss(event));

/** @param {string} title @param {(close: () => void) => Child} content @param {string} [classes] */
export function openDialog(title, content, classes) {
  const restoreFocus = rememberFocus();
  const dialog = h("dialog", { class: classes, "aria-label": title, oncancel: dismiss, onclose: () => (dialog.remove(), restoreFocus()) });
  const close = () => dialog.close();
  dialog.append(
    h("header", "row", h("h2", {}, title), button("✕", close, { class: "quiet push", "aria-label": "Close" })),
    h("div", "body stack", content(close)));
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector("input")?.focus();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of openDialogs().reverse()) dialog.close();
}

/**
 * A form that closes once its change shows on the page.
 * @param {string} title @param {Child} fields @param {string} label of the button that submits
 * @param {Submit} submit
 * @param {{other?: Child, classes?: string, isDraft?: boolean}} [options] other is a second button that submits. A draft opens with input that is not saved.
 */
export function openForm(title, fields, label, submit, { other, classes = "narrow", isDraft = false } = {}) {
  /** @type {Submit} */
  async function save(pressed) {
    const result = await submit(pressed);
    if (result) unsaved.delete(dialog);
    return result;
  }
  const dialog = openDialog(title, (close) => form(fields, h("div", "row choices", submitButton(label), button("Cancel", close), other), save, close), classes);
  const entered = () => JSON.stringify([...new FormData(dialog.querySelector("form") ?? undefined)].filter(([, value]) => value));
  const initial = entered();
  unsaved.set(dialog, () => isDraft || entered() !== initial);
  return dialog;
}

/**
 * @template {string} T
 * @param {string} title @param {Child} content @param {[choice: T, label: string, classes: string][]} choices
 * @returns {Promise<T | void>} nothing if it is cancelled
 */
export function ask(title, content, choices) {
  return new Promise((choose) => openDialog(title, (close) => [
    typeof content === "string" ? h("p", {}, content) : content,
    h("div", "row choices", choices.map(([choice, label, classes]) => button(label, () => (choose(choice), close()), { class: classes })), button("Cancel", close, { autofocus: true })),
  ], "narrow").addEventListener("close", () => choose()));
}

/** Asks before something wide or lossy. @param {string} title @param {Child} content @param {string} label */
export const confirm = async (title, content, label) => !!(await ask(title, content, [["yes", label, "danger"]]));
