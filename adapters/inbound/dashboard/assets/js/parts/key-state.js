// Where one counter stands.

import { h } from "../dom.js";
import { amount, count, isForGood, moment, span } from "../format.js";
import { badge, notice } from "./widgets.js";

/** @param {KeyState} state @param {string | undefined} unit @param {Child} title @param {Child} [extra] beside the title */
export function keyState(state, unit, title, extra) {
  const { limit, remaining, used, credit = 0, reset_ms, banned_ms, override, override_id, account, message } = state;
  const source = override_id ? "Temporary override" : account ? "The account's own" : override && `Override ${override}`;
  const of = credit > 0 || !limit ? ` ${unit ?? ""} left` : ` of ${amount(limit, unit)} left`; // credit is no part of the limit
  const allowance = remaining - Math.max(credit, 0);
  const uncounted = allowance > 0 ? used - (limit - allowance) : 0; // used is for the bill, so a reset does not lower it
  return h("div", { class: "outcome figure stack", "data-id": state.rule },
    h("div", "row", title, h("span", "row push", source && badge("allowed", source), extra)),
    !!banned_ms && notice("bad", "", `Banned for another ${span(banned_ms)}`),
    h("strong", remaining ? "" : "bad", count(remaining), h("span", "muted", of)),
    h("progress", { class: "allowed", value: remaining, max: Math.max(limit + Math.max(credit, 0), used - Math.max(uncounted, 0) + remaining), "aria-label": "Remaining" }),
    h("p", "small muted", used || reset_ms ? [`${count(used)} used`, limit > 0 && credit > 0 && ` of ${count(limit)}`,
      uncounted > 0 && `, ${uncounted < used ? count(uncounted) : "all"} of it before a reset or from credit`, reset_ms > 0 && !isForGood(reset_ms) && ` · whole again in ${span(reset_ms)}`] : "Nothing is spent"),
    credit !== 0 && h("p", credit < 0 ? "bad" : "", credit < 0 ? `Overdrawn by ${amount(-credit, unit)}` : `Credit: ${amount(credit, unit)}`),
    state.credits?.filter(({ until }) => until).slice(0, 3).map(({ left, until = "" }) => h("p", "small muted", `${count(left)} of it ends on ${moment(until)}`)),
    state.degraded && notice("warn", "", "A region is out of reach, so more may be spent than is shown."),
    message && notice("warn", "", message));
}
