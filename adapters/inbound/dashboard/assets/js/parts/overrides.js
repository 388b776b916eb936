// The overrides that expire: a page of them at a time.

import { call } from "../api.js";
import { h } from "../dom.js";
import { conditionsText, moment, numbersText } from "../format.js";
import { storeOwnsRules } from "../live.js";
import { may } from "../session.js";
import { listing } from "./listing.js";
import { actionButton, card, empty, table } from "./widgets.js";

export function overridesCard() {
  const { title, filter, rows, paging } = listing(
    { route: "overrides", heading: "Overrides that expire", noun: "override", search: ["value", "Find a value", "Find an override by a value"] },
    (/** @type {OverridePage} */ { overrides }, sought, list) => overrides.length ? table([["For", "wide"], ["Limit", "wraps"], ["Until", "wraps named"], ["", "number"]], overrides.map(row), list)
      : sought ? empty("No override names that") : empty("None in force", "Look a key up to give it other numbers for a while."));

  /** @param {OverridePage["overrides"][number]} override @returns {{id: string, cells: Child[]}} */
  function row(override) {
    const { id, rule, until, in_rules, problem } = override;
    const whom = conditionsText(override.match) || "everyone";
    return {
      id,
      cells: [
        [h("code", { class: "clip", title: whom }, whom), h("span", { class: "small muted clip", title: rule }, rule, in_rules && " · in the rules")],
        [numbersText(override), problem && h("p", { class: "small bad", title: problem }, "Does not apply")], moment(until),
        may("operate") && (!in_rules || storeOwnsRules())
          && actionButton("End", () => call("DELETE", `overrides/${id}`).then(() => "The override has ended."), { "aria-label": `End the override for ${whom}` }),
      ],
    };
  }

  return card(title, filter, rows, paging);
}
