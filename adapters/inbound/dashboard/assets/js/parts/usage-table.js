// Rows of usage, and one key's over the months.

import { h } from "../dom.js";
import { amount, count, keyParts, keyText, windowText } from "../format.js";
import { growingList } from "./growing-list.js";
import { empty, table } from "./widgets.js";

/** @param {string} heading @param {UsageRow[]} rows @param {(row: UsageRow) => Child} name */
export function usageTable(heading, rows, name) {
  return h("div", "usage", table([[heading, "wide"], ["Used", "number"], ["Share", "share"], ["From credit"], ["Overage", "number"]], rows.map((row) => {
    const { id, used, limit, credit_used, overage, unit, percent } = row;
    const tone = percent == null || percent < 80 ? "allowed" : percent < 100 ? "warn" : "bad";
    const wasReset = percent != null && limit > 0 && (100 * (used - credit_used - overage)) / limit > percent + 0.1; // the share starts again, and used goes on
    return {
      id,
      cells: [
        name(row),
        [h("strong", {}, count(used)), h("span", "muted", limit ? ` of ${amount(limit, unit)}` : ` ${unit ?? ""}`), wasReset && h("p", "small muted", "with use before a reset")],
        percent != null && [h("div", tone, h("progress", { value: percent, max: 100, "aria-label": "Share used" }), `${count(Math.floor(percent))}%`), wasReset && h("p", "small muted number", "since the reset")],
        credit_used > 0 && [count(credit_used), h("span", "muted", " from credit")],
        overage > 0 && h("span", "bad", `${count(overage)} over`),
      ],
    };
  })));
}

/** @param {UsageRule} rule @param {Record<string, string>} key all of it, or a part */
export function usageHistory({ rule, timezone }, key) {
  const { element, load, refresh } = growingList("usage", 14, (/** @type {UsageRow[]} */ rows) => !rows.length ? empty("Nothing used yet") : usageTable("Window", rows, (row) => {
    const rest = keyParts(row.key).filter(({ name }) => !Object.hasOwn(key, name));
    const notes = [row.open && "so far", rest.length && keyText(rest), row.scope].filter(Boolean).join(" · ");
    return [h("span", "clip", windowText(row, timezone)), h("span", { class: "small muted clip", title: notes }, notes)];
  }));
  load("usage", { rule, since: "2000-01-01", ...keyQuery(key) });
  return { element, refresh };
}

/** @param {Record<string, string>} key */
export const keyQuery = (key) => Object.fromEntries(keyParts(key).map(({ name, value }) => [`key.${name}`, value]));
