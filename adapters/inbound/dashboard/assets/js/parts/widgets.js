// Small pieces that several pages use.

import { act } from "../action.js";
import { h } from "../dom.js";

export const brand = () => h("div", "brand", h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Weir");

/** @param {Child} label @param {() => unknown} onclick @param {Record<string, any>} [attributes] */
export const button = (label, onclick, attributes) => h("button", { type: "button", onclick: () => void onclick(), ...attributes }, label);

/** A button that calls Weir. @param {Child} label @param {Work} work @param {Record<string, any>} [attributes] */
export function actionButton(label, work, attributes) {
  return h("button", { type: "button", onclick: (/** @type {Event} */ click) => act(/** @type {Element} */ (click.currentTarget), work), ...attributes }, label);
}

/** @param {string} tone @param {string} text */
export const badge = (tone, text) => h("span", `badge ${tone}`, text);

/** @param {string} tone @param {string} title @param {string} [detail] */
export const notice = (tone, title, detail) => h("div", `notice ${tone}`, title && h("strong", {}, title), detail && h("p", {}, detail));

/** @param {string} title @param {Child[]} detail */
export const empty = (title, ...detail) => h("div", "empty", h("strong", {}, title), detail.map((line) => h("p", {}, line)));

/** @param {Child} title @param {Child} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  return h("section", "card", h("header", "row", h("h2", {}, title), h("div", "row push", tools)), content);
}

/**
 * Marks a list that polls change, so that it holds its rows still for the pointer and the focus.
 * @param {"traffic" | "records"} kind a row of traffic can still be used after it has gone
 * @param {string} [of] the search or page that the list is of. Another one starts a new list.
 */
export const polled = (kind, of) => ({ "data-list": kind, "data-id": of });

/**
 * On a phone each row wraps, and a cell of the class "named" shows its heading.
 * @param {[heading: string, classes?: string][]} columns
 * @param {{id: string, cells: Child[]}[]} rows @param {ReturnType<typeof polled>} [list]
 */
export function table(columns, rows, list) {
  return h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([heading, classes]) => h("th", { class: classes, scope: "col" }, heading)))),
    h("tbody", list, rows.map(({ id, cells }) => h("tr", { "data-id": id }, cells.map((cell, i) => h("td", { class: columns[i][1], "data-heading": columns[i][0] }, cell))))));
}

/**
 * A choice of one among a few.
 * @template {string} T
 * @param {string} label @param {Record<T, string>} options @param {string} chosen @param {(choice: T) => unknown} choose
 */
export function segments(label, options, chosen, choose, { disabled = false, pending = false } = {}) {
  return h("div", { class: pending ? "segments pending" : "segments", role: "group", "aria-label": label },
    /** @type {T[]} */ (Object.keys(options)).map((value) =>
      button(options[value], () => value === chosen || choose(value), { value, "aria-pressed": value === chosen, disabled })));
}

const maxDiffLines = 2000;

/** @param {string} diff a unified diff */
export function diffView(diff) {
  const lines = diff.trimEnd().split("\n").slice(2);
  return h("pre", { class: "diff", tabindex: 0, "aria-label": "Differences" },
    lines.slice(0, maxDiffLines).map((line) => h(line[0] === "+" ? "ins" : line[0] === "-" ? "del" : "span", line[0] === "@" ? "muted" : "", line)),
    lines.length > maxDiffLines && h("span", "muted", "… weir rules diff prints the rest"));
}
