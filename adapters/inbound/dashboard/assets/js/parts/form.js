// Forms whose errors show beside the field that caused them.

import { act, toastError } from "../action.js";
import { asApiError } from "../api.js";
import { fill, h } from "../dom.js";
import { listOf } from "../format.js";
import { button, notice } from "./widgets.js";

let lastId = 0;

/** @param {string} name @param {Record<string, any>} [attributes] */
export const input = (name, attributes) => h("input", { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {string} name @param {[value: string, label: string][]} options */
export function select(name, options, chosen = "") {
  return h("select", { name }, options.map(([value, label]) => new Option(label, value, false, value === chosen)));
}

/** @param {string} label @param {HTMLInputElement | HTMLSelectElement} control @param {string} [hint] */
export function field(label, control, hint) {
  control.id = `field-${++lastId}`;
  control.setAttribute("aria-describedby", `${control.id}-error`);
  return h("div", { class: "field", "data-field": control.name },
    h("label", { for: control.id }, label), control, h("p", "small muted", hint), h("p", { class: "small bad error", id: `${control.id}-error` }));
}

/**
 * Rows of an attribute and its value.
 * @param {string} name @param {string} label @param {Conditions} initial
 * @param {{lists?: boolean, hint?: string}} [options] with lists, commas part several values
 */
export function pairs(name, label, initial, { lists = false, hint = "" } = {}) {
  const rows = h("div");
  /** @param {string} attribute @param {string} value */
  function add(attribute, value) {
    /** @type {HTMLElement} */
    const row = h("div", "pair",
      input("attribute", { value: attribute, placeholder: "attribute", "aria-label": `${label}: attribute` }),
      input("value", { value, placeholder: "value", "aria-label": `${label}: value` }),
      button("✕", () => (more.focus(), row.remove()), { class: "quiet", "aria-label": `Remove from ${label}` }));
    rows.append(row);
    return row;
  }
  /** @param {string} attribute @param {string} text */
  function valueOf(attribute, text) {
    if (Object.hasOwn(initial, attribute) && listOf(initial[attribute]).join(", ") === text) return initial[attribute]; // it may hold a comma
    return lists && text.includes(",") ? splitList(text) : text.trim();
  }
  /** @returns {Conditions} */
  function read() {
    const entries = [...rows.children].map((row) => [...row.querySelectorAll("input")].map(({ value }) => value))
      .filter(([attribute, text]) => attribute || text).map(([attribute, text]) => [attribute.trim(), valueOf(attribute.trim(), text)]);
    const twice = entries.find(([attribute], i) => entries.findIndex(([other]) => other === attribute) < i);
    if (twice) throw new FieldError(name, `${twice[0]} is given twice; keep one row.`);
    return Object.fromEntries(entries);
  }
  const more = button("+ Add attribute", () => add("", "").querySelector("input")?.focus(), { class: "link small allowed" });
  for (const [attribute, value] of Object.entries(initial)) add(attribute, listOf(value).join(", "));
  const element = h("fieldset", { class: "field", "data-field": name },
    h("legend", {}, label, hint && h("span", "small muted", ` · ${hint}`)), rows, more, h("p", "small bad error"));
  return { element, read };
}

/** @param {string} text */
export const splitList = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);

/** A whole number stays one, so that the YAML has no quotes around it. @param {string} text */
export const typed = (text) => (/^(0|[1-9]\d{0,14})$/.test(text) ? Number(text) : text);

export class FieldError extends Error {
  /** @param {string} name the field's @param {string} message */
  constructor(name, message) {
    super(message);
    this.field = name;
  }
}

/**
 * @param {Child} fields
 * @param {Child} actions the buttons, of which the first that submits is the Enter key's
 * @param {Submit} submit @param {() => void} [afterChange]
 */
export function form(fields, actions, submit, afterChange) {
  const problems = h("div", { class: "stack slot", role: "alert" });
  const element = h("form", "stack", fields, problems, actions && h("div", "row", actions));
  /** @param {unknown} error */
  function showError(error) {
    if (!element.isConnected) return toastError(error); // its dialog was closed meanwhile
    for (const problem of explain(element, error)) place(element, problem) || problems.append(notice("bad", "", problem.message));
    const invalid = element.querySelector("[aria-invalid]");
    if (invalid instanceof HTMLElement) invalid.focus();
    else problems.scrollIntoView({ block: "nearest" });
  }
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.matches("[aria-busy], :has([aria-busy])")) return;
    for (const slot of [problems, ...element.querySelectorAll(".error")]) fill(slot);
    for (const control of element.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
    if (await act(event.submitter ?? element, () => submit(event.submitter), showError)) afterChange?.();
  };
  return element;
}

/** @param {string} label @param {Record<string, any>} [attributes] */
export const submitButton = (label, attributes) => h("button", { class: "primary", ...attributes }, label);

/** A fault's message starts with the name of the field or attribute that it is about. @param {HTMLFormElement} element @param {unknown} error */
function explain(element, error) {
  if (error instanceof FieldError) return [error];
  const { faults, message } = asApiError(error);
  if (!faults.length) return [new FieldError(message.match(/^"(\w+)" /)?.[1] ?? "", message)];
  return faults.map((fault) => {
    const subject = fault.message.endsWith(" name") ? "name" : fault.message.split(" ")[0];
    const row = [...element.querySelectorAll("input")].find(({ name, value }) => name === "attribute" && value.trim().toLowerCase() === subject);
    const ofRule = `${fault.rule}/${subject}`; // in a form with the numbers of several rules
    return new FieldError(row?.closest("fieldset")?.dataset.field ?? (element.elements.namedItem(ofRule) ? ofRule : subject), `${fault.message}; ${fault.mend}`);
  });
}

/** @param {HTMLFormElement} element @param {FieldError} problem */
function place(element, problem) {
  const at = element.querySelector(`[data-field="${CSS.escape(problem.field)}"]:not([hidden])`);
  at?.closest("details")?.toggleAttribute("open", true);
  at?.querySelector(".error")?.append(`${problem.message} `);
  at?.querySelector("input, select")?.setAttribute("aria-invalid", "true");
  return at;
}
