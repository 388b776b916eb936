// A list that grows as it is read. Under a filter the API's pages may be short or empty, so one read takes several.

import { asApiError, call } from "../api.js";
import { fill, h, patch } from "../dom.js";
import { actionButton, empty, notice } from "./widgets.js";

const readFor = 3000;

/**
 * @template Item
 * @param {string} member of a page, which holds its items
 * @param {number} step how many items one read is after
 * @param {(items: Item[], whole: boolean) => Child} content
 */
export function growingList(member, step, content) {
  const [rows, more] = [h("div", "scroll"), h("div", "body stack slot")];
  let latest = 0;
  /** Reads the list again, unless more than its start is shown. */
  let refresh = () => {};

  /** @param {string} route @param {Record<string, string>} query @param {Item[]} [earlier] @returns {Promise<void>} */
  async function load(route, query, earlier = [], from = "", quietly = false) {
    const [turn, began, items] = [++latest, performance.now(), [...earlier]];
    if (!from && !quietly) fill(rows, empty("Loading…")), fill(more);
    refresh = () => void (from || load(route, query, [], "", true));
    let [after, partial] = [from, ""];
    try {
      do {
        const { data } = await call("GET", route, { query: { ...query, after, limit: String(Math.min(step, 1000)) } });
        if (turn !== latest) return;
        items.push(...data[member]);
        [after, partial] = [data.next, data.partial ?? partial];
      } while (after && items.length < earlier.length + step && performance.now() < began + readFor);
      patch(rows, items.length || !after ? content(items, !after) : empty("None so far"));
      patch(more, partial && notice("warn", "This list is not whole", "A region is out of reach."), after && h("div", {}, actionButton(items.length ? "Show more" : "Look further", () => load(route, query, items, after))));
    } catch (error) {
      if (turn !== latest) return;
      if (!from) fill(rows);
      fill(more, notice("bad", "", asApiError(error).message), h("div", {}, actionButton("Try again", () => load(route, query, earlier, from))));
    }
  }

  return { element: [rows, more], load, refresh: () => refresh() };
}
