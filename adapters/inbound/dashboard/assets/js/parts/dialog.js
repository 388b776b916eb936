// Dialogs: with any content, with a form, or with a question.

import { h } from "../dom.js";
import { rememberFocus } from "../steady.js";
import { form, submitButton } from "./form.js";
import { button } from "./widgets.js";

/** @param {string} title @param {(close: () => void) => Child} content @param {string} [classes] */
export function openDialog(title, content, classes) {
  const restoreFocus = rememberFocus();
  const dialog = h("dialog", { class: classes, "aria-label": title, onclose: () => (dialog.remove(), restoreFocus()) });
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
  for (const dialog of [...document.querySelectorAll("dialog")].reverse()) dialog.close();
}

/**
 * A form that closes once its change shows on the page.
 * @param {string} title @param {Child} fields @param {string} label of the button that submits
 * @param {Submit} submit @param {{other?: Child, classes?: string}} [options] other is a second button that submits
 */
export function openForm(title, fields, label, submit, { other, classes = "narrow" } = {}) {
  return openDialog(title, (close) => form(fields, h("div", "row choices", submitButton(label), button("Cancel", close), other), submit, close), classes);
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
