// Asks what a request would be told, without spending anything.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { count, keyNames, keyParts, keyText, listOf, span, words } from "../format.js";
import { currentRules } from "../live.js";
import { field, FieldError, form, input, pairs, select, splitList, submitButton } from "../parts/form.js";
import { badge, card } from "../parts/widgets.js";

/** @returns {Part} */
export function tryBox() {
  const read = currentRules().slice(0, 20).flatMap((rule) => [...Object.keys(rule.match ?? {}), ...keyNames(rule)]);
  const names = [...new Set(read.length ? read : ["client"])].slice(0, 4);
  const attributes = pairs("attributes", "Attributes", Object.fromEntries(names.map((name) => [name, ""])));
  const cost = input("cost", { value: 1, inputmode: "decimal" });
  /** What the request costs in each unit that a rule counts. @type {Map<string, HTMLInputElement>} */
  const inUnits = new Map();
  const priority = select("priority", [["low", "low"], ["normal", "normal"], ["high", "high"]], "normal");
  const result = h("div", { class: "slot", "aria-live": "polite" });
  const descriptors = input("descriptors", { placeholder: "e.g. team, job; user" });
  const descriptorField = field("Envoy's descriptors", descriptors, "The keys of each, whose values are the attributes above. Empty for an HTTP check.");
  const numbers = h("div", "fields", field("Cost", cost), field("Priority", priority));
  const element = form(
    [attributes.element, descriptorField, numbers],
    [submitButton("Try it"), h("span", "small muted", "Against the rules in force. Nothing is spent.")],
    async () => {
      fill(result);
      const costs = Object.fromEntries([...inUnits].filter(([, { value }]) => value.trim()).map(([unit, control]) => [unit, amountIn(control)]));
      const keys = descriptors.value.split(";").map(splitList).filter((list) => list.length);
      const body = { attributes: attributes.read(), cost: amountIn(cost), costs, priority: priority.value, ...(keys.length > 0 && { descriptors: keys }) };
      const { data } = await call("POST", "try", { body });
      fill(result, verdict(data));
      result.scrollIntoView({ block: "nearest" });
    });

  function update() {
    descriptorField.hidden = !descriptors.value && !currentRules().some(({ descriptor }) => listOf(descriptor).length);
    for (const { unit } of currentRules()) {
      if (!unit || inUnits.has(unit)) continue;
      const control = input(`cost in ${unit}`, { placeholder: "None", inputmode: "decimal" });
      inUnits.set(unit, control);
      numbers.append(field(`Cost in ${unit}`, control));
    }
  }
  return { element: card("Try this request", null, h("div", "body stack", element, result)), update };
}

/** @param {HTMLInputElement} control */
function amountIn({ name, value }) {
  const amount = Number(value.trim() || 1);
  if (!(amount >= 0)) throw new FieldError(name, "Give a number, 0 or more.");
  return amount;
}

/** @param {Trial} trial */
function verdict({ answer, matched }) {
  return h("div", "outcome stack",
    h("div", "row", h("strong", answer.allowed ? "good dot" : "bad dot", answer.allowed ? "Allowed" : `Refused by ${answer.rule}`),
      h("span", "row push", answer.degraded && badge("warn", "degraded"), answer.reason && badge("bad", `${answer.response?.status ?? answer.code} ${words(answer.reason)}`))),
    answer.message && h("p", {}, answer.response?.message ?? answer.message),
    answer.delay_ms && h("p", {}, `After ${span(answer.delay_ms)} in the queue.`),
    !matched.length && h("p", "muted", "No rule applies to it."),
    matched.map(({ rule, key, action, mode, override, override_id }) => {
      const limit = answer.limits.find((limit) => limit.rule === rule);
      const notes = [action === "limit" && keyText(keyParts(key)), override_id ? "temporary override" : override && `override ${override}`, mode === "shadow" && mode, limit?.would_refuse && "would refuse"];
      return h("div", {},
        h("div", "row", rule, h("span", "push", action !== "limit" ? action : limit ? `${count(limit.remaining)} of ${count(limit.limit)} left` : "not counted")),
        h("p", "small muted", notes.filter(Boolean).join(" · ")));
    }));
}
