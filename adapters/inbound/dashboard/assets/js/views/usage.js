// Who has used how much of a quota, now or in a month, and that as a file.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { count, isDigest, keyParts, keyText, windowText } from "../format.js";
import { live } from "../live.js";
import { openCredit } from "../parts/credit.js";
import { openDialog } from "../parts/dialog.js";
import { field, form, input, select, submitButton } from "../parts/form.js";
import { growingList } from "../parts/growing-list.js";
import { keyQuery, usageHistory, usageTable } from "../parts/usage-table.js";
import { button, card, empty } from "../parts/widgets.js";
import { may } from "../session.js";
import { accountHash } from "./account.js";

const [rowsRead, rowsShown] = [5000, 200];
const downloadTimeout = 600_000;

/** What was last asked for, for a return from an account's page. */
const chosen = { rule: "", month: "", over: "", value: "" };

/** @returns {[string, string][]} */
function months() {
  const now = new Date();
  return Array.from({ length: 25 }, (_, back) => {
    const start = new Date(Date.UTC(now.getFullYear(), now.getMonth() - back));
    return [start.toISOString().slice(0, 7), `Ending in ${start.toLocaleDateString([], { month: "long", year: "numeric", timeZone: "UTC" })}`];
  });
}

/** @returns {View} */
export function usageView() {
  const rules = live.billing?.usage ?? [];
  const picker = select("rule", rules.map(({ rule }) => [rule, rule]), chosen.rule);
  const month = select("month", [["", "Open now"], ...months()], chosen.month);
  const over = select("over", [["", "Everyone"], ...[50, 80, 90, 100].map((n) => /** @type {[string, string]} */ ([`${n}%`, `At ${n}% or more`]))], chosen.over);
  const value = input("value", { type: "search", placeholder: "All", value: chosen.value });
  const valueField = field("Key", value);
  const summary = h("span", { class: "small muted", role: "status" });
  const rule = () => rules[picker.selectedIndex];
  const query = () => ({ rule: picker.value, month: month.value, over: over.value, ...(chosen.value && keyQuery({ [rule().key[0]]: chosen.value })) });

  const list = growingList("usage", rowsRead, (/** @type {UsageRow[]} */ rows, whole) => {
    const top = rows.toSorted((a, b) => (b.percent ?? -1) - (a.percent ?? -1) || b.used - a.used).slice(0, rowsShown);
    fill(summary, top.length < rows.length || !whole ? `The highest ${count(top.length)} of ${whole ? "" : "the first "}${count(rows.length)}` : `${count(rows.length)} in all`);
    return rows.length ? usageTable("Key", top, (row) => nameOf(rule(), row)) : empty(over.value ? `Nobody is at ${over.value}` : "Nothing used in these windows");
  });

  function choose() {
    if (chosen.rule !== picker.value) value.value = "";
    Object.assign(chosen, { rule: picker.value, month: month.value, over: over.value, value: value.value.trim() });
    valueField.hidden = !rule().key.length;
    fill(valueField.children[0], rule().key[0]);
    fill(summary);
    return list.load("usage", query());
  }

  async function download() {
    const name = ["usage", picker.value, month.value || "open", (over.value || chosen.value) && "filtered"].filter(Boolean).join("-");
    const { data } = await call("GET", "usage", { query: { ...query(), format: "csv" }, timeout: downloadTimeout });
    // A gateway may pass on an export that broke off as if it had ended.
    if (/^"INCOMPLETE[^"\n]*\n$/m.test(data.slice(-200))) throw new Error("The export broke off, so no file was saved. Try again.");
    const link = h("a", { href: URL.createObjectURL(new Blob([data], { type: "text/csv" })), download: `${name}.csv` });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  const save = submitButton("Download CSV");
  const filters = form(h("div", "fields", field("Rule", picker), field("Windows", month), field("Show", over), valueField),
    [submitButton("Refresh", { class: "" }), save], async (pressed) => (pressed === save ? download() : void choose()));
  filters.onchange = choose;
  choose();
  return {
    element: h("div", "stack",
      h("div", {}, h("h1", {}, "Usage"), h("p", "muted", "Who is near a quota, and what to bill.")),
      card("Highest share first", summary, h("div", "body", filters), list.element)),
  };
}

/** Leads to the key's account, or else to its history. @param {UsageRule} rule @param {UsageRow} row */
function nameOf(rule, row) {
  const text = keyText(keyParts(row.key));
  const holder = live.billing?.attributes.find(({ name }) => Object.hasOwn(row.key, name) && row.key[name]);
  return [
    holder ? h("a", { class: "clip", href: accountHash(holder.name, row.key[holder.name]), title: text }, text)
      : button(text, () => openHistory(rule, row.key), { class: "link clip allowed", title: text }),
    h("span", "small muted clip", [windowText(row, rule.timezone), row.scope].filter(Boolean).join(" · ")),
  ];
}

/** @param {UsageRule} rule @param {Record<string, string>} key */
function openHistory(rule, key) {
  openDialog(keyText(keyParts(key)), () => [
    h("div", "card", usageHistory(rule, key).element),
    may("bill") && !Object.values(key).some(isDigest) && h("div", {}, button("Credit…", () => openCredit({ rule: rule.rule, key }, key, rule.unit))),
  ]);
}
