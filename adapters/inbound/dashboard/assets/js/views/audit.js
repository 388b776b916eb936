// Every change: who, when, what and why. It is read when asked, since a read goes through the whole trail.

import { h } from "../dom.js";
import { exactMoment } from "../format.js";
import { live } from "../live.js";
import { form, input, select, submitButton } from "../parts/form.js";
import { growingList } from "../parts/growing-list.js";
import { badge, card, empty, table } from "../parts/widgets.js";

/** @type {[string, string][]} */
const actions = [
  ["", "All changes"], ["save", "Rule saves"], ["rollback", "Rollbacks"], ["file", "Rule file"], ["block", "Blocks"],
  ["unblock", "Unblocks"], ["override", "Overrides"], ["end_override", "Ended overrides"], ["reset", "Resets"],
  ["account", "Accounts"], ["credit", "Credits"], ["signal", "Signals"],
];
/** @type {[string, string][]} */
const regionalActions = [["conflict", "Conflicts between regions"], ["retire", "Retired regions"]];

/** @returns {View} */
export function auditView() {
  const text = input("text", { type: "search", placeholder: "Name, address or note", "aria-label": "Search the changes" });
  const action = select("action", live.stats?.regions ? [...actions, ...regionalActions] : actions);
  const list = growingList("entries", 100, (/** @type {AuditEntry[]} */ entries) => entries.length ? h("div", "audit", table([["When"], ["Who"], ["What", "what"]], entries.map(row)))
    : empty(action.value || text.value.trim() ? "No change fits that" : "Nothing has been changed yet"));

  const search = async () => void list.load("audit", { action: action.value, text: text.value.trim() });
  action.ariaLabel = "Kind of change";
  action.onchange = search;
  search();
  return {
    element: h("div", "stack",
      h("div", {}, h("h1", {}, "Audit"), h("p", "muted", "Who changed what, on any instance. The log has the same, and older changes too.")),
      card("Changes", form(h("div", "row", action, text, submitButton("Search", { class: "" })), null, search), list.element)),
  };
}

/** @param {AuditEntry} entry */
function row({ id, time, author, claimed, what, note, version, unsure, region }) {
  return {
    id,
    cells: [
      h("span", "muted", exactMoment(time), region && ` · ${region}`),
      [h("span", { class: "name", title: author }, author), claimed && h("p", {}, h("span", { class: "small muted name", title: claimed }, `says “${claimed}”`))],
      [what, " ", version && badge("muted", `version ${version}`), unsure && badge("warn", "not confirmed by the store"), note && h("p", "small muted", note)],
    ],
  };
}
