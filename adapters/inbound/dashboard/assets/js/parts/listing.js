// A long list that the API gives a page at a time, with a search box.

import { call } from "../api.js";
import { h, patch } from "../dom.js";
import { count, plural } from "../format.js";
import { follow } from "../live.js";
import { input } from "./form.js";
import { actionButton, notice, polled } from "./widgets.js";

const interval = 3000;

/**
 * @template {{total: number, next?: string}} Page
 * @param {{route: string, heading: string, noun: string, search: [parameter: string, placeholder: string, label: string]}} about
 * @param {(page: Page, sought: string, list: ReturnType<typeof polled>) => Child} content
 */
export function listing({ route, heading, noun, search: [parameter, placeholder, label] }, content) {
  const [title, rows, paging] = [h("span", {}, heading), h("div", "scroll feed"), h("div", "body row slot")];
  const filter = input("filter", { type: "search", placeholder, "aria-label": label });
  /** Where each page up to the one shown starts. */
  let starts = [""];
  let sought = "";

  const load = follow(rows, () => call("GET", route, { query: { [parameter]: sought, after: starts.at(-1) ?? "" } }), ({ data }) => show(data),
    ({ message }) => patch(rows, h("div", "body", notice("bad", "", message))), interval);

  /** @param {Page} page */
  function show(page) {
    const { total, next = "" } = page;
    const before = starts;
    patch(title, heading, total > 0 && h("span", "muted", ` · ${sought ? `${plural(total, noun)} found` : count(total)}`));
    patch(rows, content(page, sought, polled("records", `${sought} ${before.at(-1)}`)));
    patch(paging, (next || before.length > 1) && [
      actionButton("Previous", () => ((starts = before.slice(0, -1)), load()), { class: "push", disabled: before.length === 1 }),
      actionButton("Next", () => ((starts = [...before, next]), load()), { disabled: !next }),
    ]);
  }

  filter.onchange = () => {
    [starts, sought] = [[""], filter.value.trim()];
    load();
  };
  load();
  return { title, filter, rows, paging };
}
