// One caller: its counter's state, a reset, an override that expires.

import { call } from "../api.js";
import { h, patch } from "../dom.js";
import { actionOf, algorithmOf, amount, capital, keyNames, keyParts, keyText, moment, numbersOf } from "../format.js";
import { currentRules, follow } from "../live.js";
import { may } from "../session.js";
import { blocksOf } from "./blocks.js";
import { openCredit } from "./credit.js";
import { openDialog, openForm } from "./dialog.js";
import { field, form, input, select, submitButton, typed } from "./form.js";
import { keyState } from "./key-state.js";
import { button, notice } from "./widgets.js";

/** @param {string} name the rule's @param {KeyPart[]} key @param {string} [address] the caller's */
export function openKey(name, key, address = key.find((part) => part.name === "ip" && !part.masked)?.value) {
  const rule = currentRules().find((rule) => String(rule.name) === name);
  openDialog(`Key of ${name}`, () => name === "blocked-addresses" ? blocksOf(address)
    : !rule ? notice("warn", "This rule no longer exists")
    : actionOf(rule) !== "limit" ? h("p", "muted", "This rule counts nothing, so its keys have no state. To let this caller through, edit the rule.")
    : keyPanel(rule, key), "narrow");
}

/** @param {Rule} rule @param {KeyPart[]} [key] if it is given in full, it is looked up at once */
export function keyPanel(rule, key) {
  const inputs = keyNames(rule).map((name) => {
    const part = key?.find((part) => part.name === name.toLowerCase());
    return { part, control: input(name, part?.masked ? { placeholder: part.value, required: true } : { value: part?.value }) };
  });
  /** Spaces around a typed value are a slip. Those of a key that traffic brought are part of it. */
  const counted = () => Object.fromEntries(inputs.map(({ part, control: { name, value, defaultValue } }) => [name, part && !part.masked && value === defaultValue ? part.value : value.trim()]));
  /** @type {HTMLInputElement[]} */
  const selectors = [];
  const selectorFields = h("div", "stack slot");
  /** Offers the attributes that choose among the overrides. @param {string[]} names */
  function offer(names = []) {
    for (const name of names) {
      if ([...Object.keys(counted()), ...selectors.map((control) => control.name)].some((known) => known.toLowerCase() === name.toLowerCase())) continue;
      selectors.push(input(name, { placeholder: "Optional" }));
      selectorFields.append(field(name, selectors[selectors.length - 1], "Decides which override's limit is shown."));
    }
  }
  offer(rule.overrides?.flatMap(({ match }) => Object.keys(match ?? {})));

  const result = h("div", { class: "stack slot", "aria-live": "polite" });
  /** The key that was last looked up, until something else is typed. @type {KeyName | undefined} */
  let sought;
  async function read() {
    const name = sought;
    return name && { name, state: /** @type {KeyState} */ ((await call("POST", "key", { body: name })).data) };
  }
  const load = follow(result, read, (found) => {
    offer(found?.state.depends_on);
    patch(result, found && stateWithActions(found.name, found.state));
  }, ({ message }) => patch(result, notice("bad", "The key could not be read", message)));

  const element = form(
    [
      inputs.map(({ part, control }) => field(control.name, control, part?.masked ? "This value is not shown in full. Enter it to go on." : "")),
      selectorFields,
      !inputs.length && h("p", "muted", "This rule has one counter for everyone."),
    ],
    submitButton("Look up"),
    async () => {
      const chosen = selectors.map(({ name, value }) => [name, value.trim()]).filter(([, value]) => value);
      sought = { rule: String(rule.name), attributes: { ...Object.fromEntries(chosen), ...counted() } };
      await load();
      result.scrollIntoView({ block: "nearest" });
    });
  element.oninput = () => {
    sought = undefined;
    element.querySelector("[aria-busy]")?.removeAttribute("aria-busy"); // that look-up is given up
    load();
  };
  if (key && !key.some(({ masked }) => masked)) queueMicrotask(() => element.querySelector("button")?.click());
  return h("div", "stack", element, result);
}

/** The actions are on the key that is shown, whatever has been typed since. @param {KeyName} name @param {KeyState} state */
function stateWithActions(name, state) {
  const rule = currentRules().find((rule) => String(rule.name) === name.rule) ?? { name: name.rule };
  const whom = keyText(keyParts(state.key));
  return [
    keyState(state, rule.unit, h("code", "muted", whom)),
    h("div", "row slot",
      may("operate") && button(state.banned_ms ? "Reset key and end ban…" : "Reset key…", () => openReset(rule, name, state), { class: "danger" }),
      may("operate") && button(state.own_override_until ? "Change the override…" : "Give an override…", () => openOverride(rule, name, state)),
      may("bill") && algorithmOf(rule) === "fixed_window" && button("Credit…", () => openCredit(state, name.attributes, rule.unit))),
  ];
}

/** @param {Rule} rule @param {KeyName} name @param {KeyState} state */
function openReset(rule, name, { key, limit, rate }) {
  const [whom, note] = [keyText(keyParts(key)), input("note", { placeholder: "Optional" })];
  openForm(`Reset this key of ${rule.name}?`,
    [h("p", "muted terms", h("code", {}, whom), ` gets all of its ${amount(limit, rule.unit)} back${rate ? `, under the rate ${rate}` : ""}. This cannot be undone.`), field("Note", note)],
    "Reset", () => call("POST", "key/reset", { body: name, query: { note: note.value } }).then(() => `The counter of ${whom} is reset.`));
}

/** It starts from the numbers in force. @param {Rule} rule @param {KeyName} name @param {KeyState} state */
function openOverride(rule, name, { key, rate, size, override_id, own_override_until: earlierEnd }) {
  const numbers = numbersOf(algorithmOf(rule)).map((number) => input(number, { value: number === "rate" ? rate : size }));
  const length = select("for", [["15m", "15 minutes"], ["1h", "1 hour"], ["6h", "6 hours"], ["24h", "1 day"], ["168h", "1 week"]], "1h");
  const earlier = select("earlier", [["end", "Ends now"], ["keep", "Comes back if it lasts longer"]]);
  openForm(`Override ${rule.name}`,
    [
      h("p", "muted terms", "Other numbers for ", h("code", {}, keyText(keyParts(key))), ", which end by themselves."),
      h("div", "fields", numbers.map((control) => field(capital(control.name), control)), field("For", length)),
      earlierEnd && field(`The override until ${moment(earlierEnd)}`, earlier),
    ],
    "Give override",
    async () => {
      const given = numbers.filter(({ value }) => value.trim()).map(({ name, value }) => [name, typed(value.trim())]);
      const { data } = await call("POST", "override", { body: { rule: name.rule, key: name.attributes, ...Object.fromEntries(given), for: length.value } });
      if (!earlierEnd || earlier.value === "keep" || data.ids.includes(override_id)) return "The override is given.";
      return call("DELETE", `overrides/${override_id}`).then(() => "The override is changed.",
        ({ status, message }) => (status === 404 ? "The override is given." : { but: `The override is given, but the earlier one has not ended. ${message}` }));
    });
}
