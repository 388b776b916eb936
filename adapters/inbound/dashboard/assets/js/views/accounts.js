// Finds an account.

import { h } from "../dom.js";
import { shorten } from "../format.js";
import { live } from "../live.js";
import { form, input, select, submitButton } from "../parts/form.js";
import { growingList } from "../parts/growing-list.js";
import { badge, button, card, empty, table } from "../parts/widgets.js";
import { may } from "../session.js";
import { openAccountForm } from "./account-form.js";
import { accountHash, accountView, rememberSecret, termsText } from "./account.js";

/** The last search, for a return from an account's page. */
const sought = { attribute: "", text: "" };

/** @returns {View} */
export function accountsView() {
  const [named] = new URLSearchParams(location.hash.replace(/^[^?]*/, ""));
  return named ? accountView(...named) : search();
}

/** @returns {View} */
function search() {
  const attributes = live.billing?.attributes ?? [];
  const attribute = select("attribute", attributes.map(({ name }) => [name, name]), sought.attribute || attributes.find(({ secret }) => !secret)?.name);
  const text = input("text", { type: "search", value: sought.text, placeholder: "Name, or plan=pro", "aria-label": "Find an account" });
  const list = growingList("accounts", 50, (/** @type {Account[]} */ accounts) => {
    const unlisted = sought.text && !attributes[attribute.selectedIndex].secret && h("a", { href: accountHash(attribute.value, sought.text) }, `See where ${sought.text} stands without one`);
    return accounts.length ? table([[attribute.value, "wide"], ["Terms", "wide"]], accounts.map(row))
      : sought.text ? empty("No account mentions that", unlisted) : empty("No accounts yet", "Add one, or import a file with weir accounts import.");
  });

  async function find() {
    Object.assign(sought, { attribute: attribute.value, text: text.value.trim() });
    rememberSecret(sought.attribute, sought.text);
    list.load(`accounts/${encodeURIComponent(sought.attribute)}`, { text: sought.text });
  }

  Object.assign(attribute, { ariaLabel: "Accounts of", hidden: attributes.length < 2, onchange: find });
  find();
  const add = () => openAccountForm({ data: { attribute: attribute.value, value: "" }, tag: "" }, (saved, typed) => {
    rememberSecret(saved.attribute, typed);
    location.hash = accountHash(saved.attribute, saved.value);
  });
  return {
    element: h("div", "stack",
      h("div", "row", h("div", {}, h("h1", {}, "Accounts"), h("p", "muted", "Each customer's plan, limits and balance.")),
        may("bill") && button("Add account", add, { class: "primary push" })),
      card("Accounts", form(h("div", "row", attribute, text, submitButton("Search", { class: "" })), null, find), list.element)),
  };
}

/** @param {Account} account */
function row(account) {
  const { attribute, value, blocked, problems } = account;
  return {
    id: value,
    cells: [
      [h("a", { class: "clip", href: accountHash(attribute, value), title: value }, shorten(value)), blocked && badge("bad", "blocked"), problems && badge("warn", "has a problem")],
      h("span", { class: "muted clip", title: termsText(account) }, termsText(account)),
    ],
  };
}
