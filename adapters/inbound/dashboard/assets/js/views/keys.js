// Single keys and addresses: look, reset, override, block.

import { fill, h, patch } from "../dom.js";
import { actionOf } from "../format.js";
import { currentRules } from "../live.js";
import { blocksCard } from "../parts/blocks.js";
import { field, select } from "../parts/form.js";
import { keyPanel } from "../parts/key-panel.js";
import { overridesCard } from "../parts/overrides.js";
import { card, empty } from "../parts/widgets.js";

/** @returns {View} */
export function keysView() {
  const [picker, panel, blocked] = [select("rule", []), h("div"), blocksCard()];
  const pickerField = field("Rule", picker);
  let shape = "";

  /** What was typed stays for as long as the chosen rule keeps its key. */
  function showLookup() {
    const rules = currentRules().filter((rule) => actionOf(rule) === "limit");
    const rule = rules.find(({ name }) => String(name) === picker.value) ?? rules.at(0);
    patch(picker, rules.map(({ name }) => h("option", { value: name }, name)));
    picker.value = rule?.name ?? "";
    pickerField.hidden = !rule;
    if (shape !== (shape = JSON.stringify([rule?.name, rule?.key]))) fill(panel, rule ? keyPanel(rule) : empty("No rule counts anything", "Add a limit, and its keys can be looked up here."));
  }

  picker.onchange = showLookup;
  return {
    element: h("div", "stack",
      h("div", {}, h("h1", {}, "Keys"), h("p", "muted", "See where one caller stands, and make an exception for it.")),
      h("div", "split even top", card("Look up a key", null, h("div", "body stack", pickerField, panel)),
        h("div", "stack", blocked.element, overridesCard()))),
    update() {
      showLookup();
      blocked.update();
    },
  };
}
