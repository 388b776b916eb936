// Lays what was entered in a form over an edit that someone else saved meanwhile.

import { h } from "../dom.js";
import { inline } from "../format.js";

/** Someone else has saved the same rule or account first. */
export class Conflict extends Error {}

/** @param {unknown} value */
const hasFields = (value) => value === undefined || (typeof value === "object" && value !== null && !Array.isArray(value));
/** A form may give as a number what was saved as text. @param {unknown} a @param {unknown} b */
const same = (a, b) => inline(a) === inline(b);

/**
 * @param {any} base @param {any} mine @param {any} theirs
 * @param {string[]} changes gets a line for each field that they changed
 * @returns {any} theirs, with each field that I changed as I have it
 */
function overlay(base, mine, theirs, changes, path = "") {
  if ([base, mine, theirs].every(hasFields)) {
    const fields = [base, mine, theirs].map((object) => new Map(Object.entries(object ?? {})));
    const merged = [...new Set([...fields[2].keys(), ...fields[1].keys(), ...fields[0].keys()])]
      .map((name) => [name, overlay(fields[0].get(name), fields[1].get(name), fields[2].get(name), changes, path ? `${path}.${name}` : name)])
      .filter(([, value]) => value !== undefined);
    return merged.length ? Object.fromEntries(merged) : undefined;
  }
  const kept = same(base, mine) ? theirs : mine;
  if (!same(base, theirs)) changes.push(`They ${theirs === undefined ? `removed ${path}` : `set ${path} to ${inline(theirs)}`}${same(kept, theirs) ? "" : ", which your input replaces"}.`);
  return kept;
}

/**
 * @template T
 * @param {string} noun @param {T} base what the form opened with @param {T} mine @param {T | undefined} theirs nothing if it is gone
 * @returns {Draft<T>}
 */
export function draftOver(noun, base, mine, theirs) {
  /** @type {string[]} */
  const changes = [];
  const values = theirs ? overlay(base, mine, theirs, changes) ?? {} : mine;
  return {
    values,
    notice: h("div", { class: "notice warn", role: "alert" }, h("strong", {}, `Someone changed this ${noun} after you opened it, so nothing was saved`),
      h("p", {}, theirs ? [...changes, "The form now has your input over their version. Check it, and save again."].join("\n") : "They deleted or renamed it. Saving adds it again.")),
  };
}
