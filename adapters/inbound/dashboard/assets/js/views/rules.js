// The rules, as a list to edit in forms or as their text.

import { act } from "../action.js";
import { call, rulePath } from "../api.js";
import { fill, h, patch } from "../dom.js";
import { actionOf, conditionsText, count, exceptionsOf, isOn, keepsUsage, limitText, listOf, modeOf, moment, plural, words } from "../format.js";
import { currentRules, isEditable, live, storeOwnsRules } from "../live.js";
import { confirm } from "../parts/dialog.js";
import { input } from "../parts/form.js";
import { saveAsking, savedText } from "../parts/saving.js";
import { warningList } from "../parts/warnings.js";
import { badge, button, card, empty, notice, polled, segments, table } from "../parts/widgets.js";
import { may } from "../session.js";
import { openRuleForm } from "./rule-form.js";
import { tryBox } from "./try.js";
import { yamlEditor } from "./yaml.js";

const rowsAtOnce = 100;

/** @type {"list" | "yaml"} */
let shown = "list";
/** Kept while other pages are open, with any draft in it. @type {View | undefined} */
let editor;

/** @returns {View} */
export function rulesView() {
  const [heading, owner, body, warnings] = [h("div", "row heading"), h("div", "stack slot"), h("div"), h("div", "slot")];
  const [list, trial] = [ruleList(), tryBox()];

  function update() {
    const { version, author, saved } = live.history?.data.versions[0] ?? { version: 0 };
    patch(heading,
      h("div", {}, h("h1", {}, "Rules"), h("p", "muted clip", saved ? `Version ${version}, saved by ${author} on ${moment(saved)}` : "The initial rules, in force until you save a change")),
      h("div", "row push",
        segments("Show as", { list: "List", yaml: "YAML" }, shown, (choice) => ((shown = choice), update())),
        may("administer") && button("Add rule", () => openRuleForm(), { class: "primary", disabled: !isEditable() })));
    patch(owner, !storeOwnsRules() && notice("allowed", "Read-only", `The file ${live.history?.data.file} owns the rules. Edit it, and the change applies within seconds.`));
    patch(warnings, warningList(live.warnings));
    const view = shown === "list" ? list : (editor ??= yamlEditor());
    if (body.firstChild !== view.element) fill(body, view.element);
    view.update?.();
    trial.update();
  }

  return { element: h("div", "stack", heading, owner, h("div", "split top", body, h("div", "stack", trial.element, warnings))), update };
}

/** @returns {View} */
function ruleList() {
  const [title, rows, more] = [h("span"), h("div", "scroll rule-list"), h("div", "body slot")];
  const filter = input("filter", { type: "search", placeholder: "Filter", "aria-label": "Filter the rules", oninput: () => ((most = rowsAtOnce), update()) });
  let most = rowsAtOnce;
  /** The mode that was last clicked, for each rule whose change is under way. @type {Map<string, string>} */
  const wanted = new Map();

  function update() {
    const text = filter.value.trim().toLowerCase();
    const found = text ? search(currentRules(), text) : currentRules();
    patch(title, plural(found.length, "rule"), found.length > most && h("span", "muted", ` · the first ${count(most)} are shown`));
    patch(rows, found.length ? table([["Rule", "wide"], ["Limit", "wraps"], ["Mode"], ["", "number"]], found.slice(0, most).map((rule) => row(rule, live.edition)), polled("records", text))
      : text ? empty("No rule mentions that") : empty("No rules", "Every request is allowed until you add one."));
    patch(more, found.length > most && button("Show more", () => ((most *= 3), update())));
  }

  /** The last click wins: one that comes during a save is sent after it. @param {Rule} rule @param {string} mode */
  async function setMode(rule, mode) {
    const endsLease = mode === "shadow" && isOn(rule.lease);
    if (endsLease && !(await confirm(`Shadow ${rule.name}?`, "A rule in shadow cannot lease, so this removes its lease. You can set it again under Edit.", "Remove the lease"))) return;
    const underWay = wanted.has(rule.name);
    wanted.set(rule.name, mode);
    update();
    if (underWay) return;
    for (let sent; sent !== wanted.get(rule.name);) {
      const body = { mode: (sent = wanted.get(rule.name)), ...(sent === "shadow" && isOn(rule.lease) && { lease: null }) };
      await act(null, async () => savedText(`${rule.name} is set to ${body.mode}`, await saveAsking((query) => call("PATCH", rulePath(rule.name), { body, query }))));
    }
    wanted.delete(rule.name);
    update();
  }

  /** @param {Rule} rule @param {Edition} edition that it is of */
  function row(rule, edition) {
    const [scope, details] = describe(rule);
    /** @type {Record<string, string>} */
    const modes = { enforce: "Enforce", ...((modeOf(rule) === "meter" || keepsUsage(rule)) && { meter: "Meter" }), shadow: "Shadow", off: "Off" };
    return {
      id: rule.name,
      cells: [
        [h("strong", modeOf(rule) === "off" ? "clip muted" : "clip", rule.name), h("span", { class: "small muted clip", title: scope }, scope)],
        [h("span", actionOf(rule) === "block" ? "bad" : "", limitText(rule)), h("p", "small muted", details)],
        may("administer") ? segments(`Mode of ${rule.name}`, modes, wanted.get(rule.name) ?? modeOf(rule), (mode) => setMode(rule, mode), { disabled: !isEditable(), pending: wanted.has(rule.name) })
          : badge(modeOf(rule) === "enforce" ? "muted" : "warn", modeOf(rule)),
        may("administer") && button("Edit", () => openRuleForm(rule, edition), { "aria-label": `Edit ${rule.name}`, disabled: !isEditable() }),
      ],
    };
  }

  return { element: card(title, filter, rows, more), update };
}

/** Finds each word in what the list shows of a rule, or in its fields. Rules of that name come first. @param {Rule[]} rules @param {string} text */
function search(rules, text) {
  const rank = (/** @type {Rule} */ { name }) => (String(name) === text ? 0 : String(name).includes(text) ? 1 : 2);
  return rules.filter((rule) => {
    const all = [...describe(rule), limitText(rule), modeOf(rule), JSON.stringify(rule)].join(" ").toLowerCase();
    return text.split(/\s+/).every((word) => all.includes(word));
  }).sort((a, b) => rank(a) - rank(b));
}

/** @param {Rule} rule @returns {[scope: string, details: string]} */
function describe(rule) {
  const scope = [rule.descriptor && `descriptor (${listOf(rule.descriptor).join(", ")})`, conditionsText(rule.match) || (!rule.descriptor && "every request"),
    rule.unless && `unless ${exceptionsOf(rule).map(conditionsText).join(" or ")}`];
  const details = actionOf(rule) === "limit"
    ? [rule.algorithm && words(rule.algorithm), listOf(rule.key).length ? `per ${listOf(rule.key).join(" and ")}` : "shared by all",
      rule.scope?.toLowerCase() === "region" && "in each region", rule.fair && `fair among ${listOf(rule.fair).join(" and ")}`,
      rule.ban && `bans for ${rule.ban.for}`, rule.overrides?.length && plural(rule.overrides.length, "override")]
    : [];
  return [scope.filter(Boolean).join(" "), details.filter(Boolean).join(" · ")];
}
