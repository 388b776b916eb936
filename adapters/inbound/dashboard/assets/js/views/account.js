// One customer: its terms, where it stands under each rule, and its usage over the months.

import { fill, h, patch } from "../dom.js";
import { conditionsText, isDigest, keyParts, keyText, numbersText, shorten } from "../format.js";
import { follow, live } from "../live.js";
import { openCredit } from "../parts/credit.js";
import { field, FieldError, form, input, submitButton } from "../parts/form.js";
import { keyState } from "../parts/key-state.js";
import { usageHistory } from "../parts/usage-table.js";
import { badge, button, card, empty, notice } from "../parts/widgets.js";
import { may } from "../session.js";
import { openAccountForm, readAccount } from "./account-form.js";

/** @param {string} attribute @param {string} value as the API shows it, so that no secret enters the browser's history */
export const accountHash = (attribute, value) => `#accounts?${new URLSearchParams([[attribute, value]])}`;

/** @param {Terms} terms */
export function termsText({ attributes, limits = {} }) {
  return [conditionsText(attributes), ...Object.entries(limits).map(([rule, numbers]) => `${rule}: ${numbersText(numbers)}`)].filter(Boolean).join(" · ");
}

/** What was last typed for each attribute. A digest finds an account, but only the value finds its counters. @type {Map<string, string>} */
const typed = new Map();

/** @param {string} attribute @param {string} value */
export const rememberSecret = (attribute, value) => void typed.set(attribute, value);

/** @param {string} attribute @param {string} shown the value, or its digest @returns {View} */
export function accountView(attribute, shown) {
  const [heading, problems, unlock, states, history] = [h("div", "row"), h("div", "stack slot"), h("div", "slot"), h("div", "states slot"), h("div", "stack")];
  let [value, historyOf, figures] = [shown, "", ""];
  /** @type {ReturnType<typeof usageHistory>[]} */
  let lists = [];

  /** @param {string} text */
  const read = (text) => readAccount({ attribute, value: text });
  const loading = h("div", { "data-id": "loading" }, empty("Loading…"));

  const load = follow(heading, () => read(value), ({ data, tag }) => show({ ...data, attribute, value }, data.rules ?? [], tag), ({ message }) => {
    if (loading.isConnected) fill(heading, h("h1", {}, shorten(shown)));
    patch(problems, notice("bad", "The account could not be read", message));
  });

  /** @param {Account & Standing} account @param {KeyState[]} counters @param {string} tag */
  function show(account, counters, tag) {
    patch(heading,
      h("div", {}, h("h1", {}, shorten(shown), " ", account.blocked && badge("bad", "blocked")),
        h("p", "muted terms", !tag ? `This ${attribute} has no account, so the rules' own numbers apply.` : termsText(account) || "No terms of its own")),
      may("bill") && button(tag ? "Edit account" : "Add account", () => openAccountForm({ data: account, tag }), { class: "primary push" }));
    patch(problems, account.problems?.map((text) => notice("warn", "", text)),
      account.out_of_reach?.length ? notice("warn", "Some counters could not be read", `A region is out of reach, so these rules are not shown: ${account.out_of_reach.join(", ")}.`) : null);
    patch(states, counters.map((state) => {
      const rule = live.billing?.rules.find(({ name }) => name === state.rule);
      const credit = may("bill") && rule?.algorithm === "fixed_window" && button("Credit…", () => openCredit(state, { [attribute]: value }, rule.unit), { "aria-label": `Credit in ${state.rule}` });
      const shared = !Object.hasOwn(state.key, attribute) && h("p", "small muted", keyText(keyParts(state.key)));
      const note = state.message && h("p", "small muted", state.message); // no warning here, where nobody has left an attribute out
      return keyState({ ...state, message: "" }, rule?.unit, h("div", {}, h("h2", {}, state.rule), shared, note), credit);
    }));
    const keys = (live.billing?.usage ?? []).flatMap((rule) => {
      const key = rule.key.includes(attribute) ? { [attribute]: shown } : counters.find((state) => state.rule === rule.rule)?.key;
      return key ? [{ rule, key }] : [];
    });
    const moved = figures !== (figures = counters.map(({ used }) => used).join());
    if (historyOf === (historyOf = JSON.stringify(keys))) return void (moved && lists.forEach((list) => list.refresh()));
    lists = keys.map(({ rule, key }) => usageHistory(rule, key));
    fill(history, lists.map(({ element }, i) => card(`Usage of ${keys[i].rule.rule}`, null, element)));
  }

  /** Goes on with the secret value, if it is this account's. @param {string} [text] */
  async function reveal(text) {
    if (!text || isDigest(text) || (await read(text)).data.value !== shown) return false;
    value = text;
    fill(unlock);
    return true;
  }

  async function start() {
    if (isDigest(shown)) await reveal(typed.get(attribute)).catch(() => {}); // it is then asked for
    await load();
    if (isDigest(value)) {
      const secret = input("secret", { type: "password", required: true });
      fill(unlock, card("Limits and balance", null, h("div", "body", form(field(attribute, secret, "Weir keeps only its digest. Enter the value to find its counters."), submitButton("Show"), async () => {
        if (!(await reveal(secret.value.trim()))) throw new FieldError("secret", "That is not the value of this account.");
        await load();
      }))));
    }
  }

  fill(heading, loading);
  start();
  return {
    element: h("div", "stack", h("p", {}, h("a", { href: "#accounts" }, "← All accounts")), heading, problems, unlock, states, history),
  };
}
