// Adds or edits one rule. What the form has no field for is kept as it is.

import { asApiError, call, rulePath } from "../api.js";
import { h } from "../dom.js";
import { exceptionsOf, inline, isOn, listOf, numbersOf, words } from "../format.js";
import { live, refresh } from "../live.js";
import { Conflict, draftOver } from "../parts/conflict.js";
import { confirm, openForm } from "../parts/dialog.js";
import { field, FieldError, input, pairs, select, splitList, submitButton, typed } from "../parts/form.js";
import { notSaved, saveAsking, savedText } from "../parts/saving.js";
import { button } from "../parts/widgets.js";
import { commonRows, rareRows } from "./rule-fields.js";

const inForm = ["match", "unless", ...[...commonRows, ...rareRows].flat().map(({ path }) => path.split(".")[0])];

/** @param {RuleField} spec @param {Rule} [old] */
function ruleField(spec, old) {
  const { path, label, example, options, labels, kind } = spec;
  const [top, name = top] = path.split(".");
  const value = name === top ? old?.[top] : old?.[top]?.[name];
  const control = kind === "flag" ? select(name, [["", "no"], ["true", "yes"]], isOn(value) ? "true" : "")
    : options ? select(name, options.map((option, i) => [option, labels?.[i] ?? words(option)]), String(value).toLowerCase())
    : input(name, { value: listOf(value).join(", "), placeholder: example && `e.g. ${example}`, required: name === "name" });
  return { ...spec, top, name, control, initial: control.value, element: field(label, control) };
}

/** Groups of conditions, of which any one excepts a request. @param {Rule} [old] */
function exceptions(old) {
  /** @type {ReturnType<typeof pairs>[]} */
  const groups = [];
  const more = button("+ Add another exception", () => add({ "": "" }).querySelector("input")?.focus(), { class: "link small allowed" });
  const last = h("div", {}, more);
  const element = h("div", "stack", last);
  /** @param {Conditions} initial */
  function add(initial) {
    const group = pairs("unless", groups.length ? "Or unless" : "Unless", initial, { lists: true });
    groups.push(group);
    last.before(group.element);
    return group.element;
  }
  for (const initial of old?.unless ? exceptionsOf(old) : [{}]) add(initial);
  function read() {
    const given = groups.map((group) => group.read()).filter((conditions) => Object.keys(conditions).length);
    return given.length === 1 && !Array.isArray(old?.unless) ? given[0] : given;
  }
  return { element, read };
}

/** @param {Rule} [old] @param {Edition} [edition] that it is of @param {Draft<Rule>} [draft] */
export function openRuleForm(old, edition = live.edition, draft) {
  const start = draft?.values ?? old;
  const rows = [...commonRows, ...rareRows].map((specs) => specs.map((spec) => ruleField(spec, start)));
  const fields = rows.flat();
  const conditions = {
    match: pairs("match", "Applies when", start?.match ?? {}, { lists: true, hint: "all must hold; * is any text; none means every request" }),
    unless: exceptions(start),
  };
  const others = Object.keys(start ?? {}).filter((name) => !inForm.includes(name));
  const kept = h("p", "small muted");

  const rare = h("details", {}, h("summary", {}, "More options"));
  rare.open = rows.slice(commonRows.length).flat().some(({ initial, options }) => initial && initial !== options?.[0]);

  /** @param {string} path */
  const valueOf = (path) => fields.find((spec) => spec.path === path)?.control.value.trim() ?? "";
  const counts = () => valueOf("action") === "limit";
  /** @param {RuleField} spec */
  const applies = ({ only, notIn }) => (!only || only.includes(valueOf(counts() ? "algorithm" : "action"))) && !notIn?.includes(valueOf("mode"));

  function showWhatApplies() {
    for (const spec of fields) spec.element.hidden = !applies(spec) || (!!spec.needs && !valueOf(spec.needs)) || (!!spec.regional && !live.stats?.regions && !start?.[spec.top]);
    for (const row of rows) row[0].element.parentElement?.toggleAttribute("hidden", row.every(({ element }) => element.hidden));
    kept.hidden = !others.length;
    kept.textContent = `${counts() ? "Kept as written in the YAML" : "This action has no use for these, so saving removes them"}: ${others.join(", ")}.`;
  }

  function read() {
    /** @type {Rule} */
    const rule = structuredClone(start ?? { name: "" });
    for (const [name, { read }] of Object.entries(conditions)) put(rule, name, read());
    for (const spec of fields) {
      const { top, name, kind, leads, needs, control, initial } = spec;
      const text = control.value.trim();
      const value = kind === "list" ? splitList(text).map(typed) : kind === "flag" ? !!text || "" : name === "name" ? text : typed(text);
      if (!applies(spec) || (leads && !text) || (needs && name === top && !valueOf(needs))) delete rule[top];
      else if (control.value === initial || (needs && !valueOf(needs))) continue;
      else if (name === top) put(rule, name, value);
      else put(rule, top, put(typeof rule[top] === "object" ? rule[top] : {}, name, value));
      if (needs === top && applies(spec) && valueOf(top)) rule[top] ??= true; // a flag with no options left
    }
    if (!counts()) for (const name of others) delete rule[name];
    if (valueOf("algorithm") !== "token_bucket") for (const override of rule.overrides ?? []) delete override.burst;
    if (rule.overrides) put(rule, "overrides", rule.overrides.filter((override) => numbersOf(valueOf("algorithm")).some((number) => override[number] != null)));
    return rule;
  }

  /** What the rule loses, though nobody emptied it. Its own numbers give way to the new algorithm's. @param {Rule} rule */
  function lostFrom(rule) {
    const unused = (/** @type {string} */ name) => fields.some((spec) => spec.top === name && (!applies(spec) || (spec.name === name && !!spec.needs && !valueOf(spec.needs)))) && !(counts() && ["rate", "limit"].includes(name));
    return Object.keys(old ?? {}).filter((name) => (unused(name) || others.includes(name)) && JSON.stringify(old?.[name]) !== JSON.stringify(rule[name]))
      .map((name) => `${rule[name] ? "a part of " : ""}${name}: ${inline(old?.[name]).slice(0, 200)}`);
  }

  async function save() {
    const rule = read();
    if (/^\.*$|\//.test(rule.name ?? "")) throw new FieldError("name", "Use a-z, 0-9, dot, dash and underscore.");
    const lost = lostFrom(rule);
    if (lost.length && !(await confirm("Remove these settings?",
      [h("p", {}, "They do not work with the rule as you have changed it."), h("ul", "notice warn findings", lost.map((text) => h("li", {}, text)))], "Remove them and save"))) throw notSaved();
    return savedText(`${rule.name} is saved`, await (old
      ? saveAsking((query) => change("PUT", old, edition, query, rule), ([{ renamed_from }]) => Object.assign(rule, { renamed_from }))
      : saveAsking((query) => call("PUT", rulePath(rule.name), { body: rule, query, headers: { "If-None-Match": "*" } }))));
  }

  /** @param {unknown} error */
  function reopenAfterConflict(error) {
    if (!(error instanceof Conflict) || !old || !dialog.open) throw error;
    const theirs = live.edition.data.rules.find(({ name }) => name === old.name);
    const merged = draftOver("rule", old, read(), theirs);
    dialog.close();
    openRuleForm(theirs, live.edition, merged);
  }

  const [identity, ...numbers] = rows.map((row) => h("div", "fields", row.map(({ element }) => element)));
  rare.append(h("div", "stack", numbers.splice(commonRows.length - 1)));
  const other = old && submitButton("Delete…", { class: "danger", formnovalidate: true });
  showWhatApplies();
  const dialog = openForm(old ? `Edit ${old.name}` : "Add a rule", [draft?.notice, identity, conditions.match.element, conditions.unless.element, numbers, rare, kept],
    "Save rule", (pressed) => (old && pressed === other ? remove(old, edition) : save()).catch(reopenAfterConflict), { other, classes: "", isDraft: !!draft });
  dialog.oninput = dialog.onchange = showWhatApplies;
}

/** Sets a field, or removes it if the value is empty. @param {Record<string, any>} object @param {string} name @param {Value | object} value */
function put(object, name, value) {
  if (value === "" || (typeof value === "object" && !Object.keys(value).length)) delete object[name];
  else object[name] = value;
  return object;
}

/**
 * Changes the rule only if it is still as the form found it. Edits of other rules do not stand in the way.
 * @param {string} method @param {Rule} old @param {Edition} edition that it is of @param {Record<string, string>} query @param {Rule} [body]
 * @returns {Promise<Tagged<Saved>>}
 */
async function change(method, old, edition, query, body) {
  try {
    return await call(method, rulePath(old.name), { body, query, over: edition });
  } catch (error) {
    if (asApiError(error).status !== 412) throw error;
    await refresh();
    const latest = live.edition;
    if (latest.tag === edition.tag) throw error; // their edit could not be read
    if (JSON.stringify(latest.data.rules.find(({ name }) => name === old.name)) === JSON.stringify(old)) return change(method, old, latest, query, body);
    throw new Conflict("Someone changed this rule after you opened it, so nothing was saved.");
  }
}

/** @param {Rule} rule @param {Edition} edition */
async function remove(rule, edition) {
  if (!(await confirm(`Delete ${rule.name}?`, "It stops applying on every instance. The history can bring it back.", "Delete rule"))) throw notSaved();
  return savedText(`${rule.name} is deleted`, await saveAsking((query) => change("DELETE", rule, edition, query)));
}
