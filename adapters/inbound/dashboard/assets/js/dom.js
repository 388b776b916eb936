// Builds and updates elements. Text only ever becomes a text node.

import { isHeld, keepingFocus } from "./steady.js";

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Record<string, any>} [attributes] class names, or attributes and on… handlers
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (name.startsWith("on")) Object.assign(element, { [name]: value });
    else if (name.startsWith("aria-") || (value !== false && value != null && value !== "")) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return child === false || child == null || child === "" ? [] : [new Text(String(child))];
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  keepingFocus(() => parent.replaceChildren(...nodes(children)));
}

/**
 * Like fill, but changes the elements that are there, so that a poll takes away no focus,
 * scroll position or click. An element is reused only for one with the same data-id.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, ...children) {
  keepingFocus(() => patchInPlace(parent, nodes(children)));
}

/** @param {Element} parent @param {Node[]} wanted */
function patchInPlace(parent, wanted) {
  wanted.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(fresh);
    else if (old instanceof HTMLElement && fresh instanceof HTMLElement && old.tagName === fresh.tagName && old.dataset.id === fresh.dataset.id) renew(old, fresh);
    else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {HTMLElement} old @param {HTMLElement} fresh */
function renew(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "aria-busy") old.removeAttribute(name); // that one is its action's
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = fresh.onclick;
  if (fresh.dataset.list) patchRows(old, /** @type {HTMLElement[]} */ ([...fresh.children]));
  else patchInPlace(old, [...fresh.childNodes]);
}

/**
 * Finds each row by its data-id. While the list is held no row moves: one that has gone stays, marked so, and new ones go last.
 * @param {HTMLElement} list @param {HTMLElement[]} wanted
 */
function patchRows(list, wanted) {
  const byId = (/** @type {Iterable<Element>} */ rows) => new Map([...rows].map((row) => [row.getAttribute("data-id"), /** @type {HTMLElement} */ (row)]));
  const [old, fresh] = [byId(list.children), byId(wanted)];
  const most = Math.max(old.size, 2 * fresh.size); // a pointer may be left there for days
  const order = isHeld(list) ? [...new Set([...old.keys(), ...fresh.keys()])].slice(0, most) : [...fresh.keys()];
  const shown = new Set(order);
  for (const [id, row] of old) {
    const now = fresh.get(id);
    if (now) renew(row, now);
    else if (shown.has(id)) row.classList.add("gone");
    else row.remove();
  }
  order.forEach((id, i) => {
    const row = /** @type {HTMLElement} */ (old.get(id) ?? fresh.get(id));
    if (list.children[i] !== row) list.insertBefore(row, list.children[i] ?? null);
  });
  list.classList.toggle("held", order.join() !== [...fresh.keys()].join());
}
