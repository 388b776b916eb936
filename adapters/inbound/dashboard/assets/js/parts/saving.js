// Asks before a change that Weir finds very wide, or that starts a quota's counters again.

import { asApiError } from "../api.js";
import { h } from "../dom.js";
import { ask, confirm } from "./dialog.js";

/** @param {Restart[]} restarts */
export const restartList = (restarts) => h("ul", "notice warn findings", restarts.map(({ rule, message }) => h("li", {}, h("strong", {}, `${rule}: `), message)));

export const notSaved = () => new Error("Nothing was saved.");

/**
 * Saves, and if Weir objects, does as the user then says.
 * @template T
 * @param {(query: Record<string, string>) => Promise<T>} save
 * @param {(renames: Restart[]) => unknown} [keep] gives the renamed rules their renamed_from, for the next save
 * @param {Record<string, string>} [query]
 * @returns {Promise<T>}
 */
export async function saveAsking(save, keep, query = { careful: "true" }) {
  try {
    return await save(query);
  } catch (error) {
    /** @type {{restarts?: Restart[], wide?: string[]}} */
    const { restarts, wide } = asApiError(error).body;
    if (wide) {
      if (!(await confirm("Is it meant for so many?", h("ul", "notice warn findings", wide.map((text) => h("li", {}, `${text}.`))), "Yes, go ahead"))) throw notSaved();
      return saveAsking(save, keep, { ...query, careful: "false" });
    }
    if (!restarts) throw error;
    const renames = keep ? restarts.filter(({ renamed_to }) => renamed_to) : [];
    /** @type {["keep" | "restart", string, string][]} */
    const choices = [["keep", "Keep the counters", "primary"], ["restart", "Restart them", "danger"]];
    const choice = await ask("Start these counters again?", restartList(restarts), choices.slice(renames.length ? 0 : 1));
    if (!choice) throw notSaved();
    if (choice === "restart") return saveAsking(save, keep, { ...query, restart: "true" });
    await keep?.(renames);
    return saveAsking(save, undefined, query); // other counters may still restart
  }
}

/** What to say of an edit of the rules. @param {string} what @param {Tagged<Saved>} answer */
export const savedText = (what, { data }) => (data.replaced ? `${what}. Version ${data.version} is in force.` : "Nothing changed.");
