// Which rule is refusing whom, across the fleet.

import { h, patch } from "../dom.js";
import { clock, compact, count, keyText, limitText, modeOf, plural, span, words } from "../format.js";
import { currentRules, live, refresh } from "../live.js";
import { openBlock } from "../parts/blocks.js";
import { sparkline, trafficChart } from "../parts/chart.js";
import { openKey } from "../parts/key-panel.js";
import { regionsCard } from "../parts/regions.js";
import { badge, button, card, empty, polled, segments, table } from "../parts/widgets.js";
import { may } from "../session.js";

const maxRules = 25;
const maxRefusals = 50;

/** @type {"live" | "history"} */
let period = "live";

/** @returns {View} */
export function overviewView() {
  const chart = trafficChart();
  const [figures, title, tools, side, below] = [h("div", "figures"), h("span"), h("div", "row"), h("div", "split-cell"), h("div", "stack")];

  const regions = h("div", "slot");

  /** @param {{focus: string} | {region: string}} choice */
  function narrow(choice) {
    Object.assign(live, choice, { refusals: [] });
    update();
    refresh();
  }
  /** @param {string} focus */
  const focusOn = (focus) => narrow({ focus });

  function update() {
    const { stats } = live;
    if (!stats) return;
    const focused = stats.rules.find(({ rule }) => rule === live.focus);
    const traffic = focused ?? stats.all;
    live.focus = focused?.rule ?? "";
    patch(regions, stats.regions && regionsCard(stats.regions, (region) => narrow({ region })));
    patch(figures, figureCards(stats, traffic));
    patch(title, "Requests per second", h("span", "muted", ` · ${live.focus || "all rules"}`, stats.regions && ` in ${stats.region ?? "all regions"}`));
    patch(tools, focused && button("Show all rules", () => focusOn(""), { class: "quiet" }),
      segments("Period", { live: "Live", history: "24 hours" }, period, (choice) => ((period = choice), update())));
    chart.update(stats[period], traffic[period], stats.at);
    patch(side, ranking("Most refused keys", stats, "refused"));
    patch(below,
      h("div", "split", rulesCard(stats, focusOn), ranking("Hottest keys", stats, "requests")),
      h("div", "split", refusalsCard(), instancesCard(stats)));
  }

  // The rankings and the rules lie before them, with dozens of stops for the Tab key.
  const skip = button("Skip to the refusals", () => {
    const buttons = [...below.querySelectorAll("button")].filter((control) => control.closest(".refusals"));
    (buttons.find((control) => control.ariaLabel?.startsWith("Block")) ?? buttons.at(0))?.focus();
  }, { class: "skip" });
  const element = h("div", { class: "stack", "aria-label": "Overview" }, skip, regions, figures, h("div", "split", card(title, tools, chart.element), side), below);
  return { element, update, leave: chart.destroy };
}

const trafficList = () => polled("traffic", `${live.focus} ${live.stats?.region}`);

/** The rate over the last few seconds. @param {Stats} stats @param {number[]} curve */
function lately({ live: { step_seconds } }, curve) {
  const steps = Math.ceil(5 / step_seconds);
  return curve.slice(-steps).reduce((sum, n) => sum + n, 0) / (steps * step_seconds);
}

/** @param {Stats} stats @param {Traffic} traffic */
function figureCards(stats, { live: curves, totals, waiting }) {
  /** @param {string} label @param {string} value @param {string} unit @param {string} note @param {string} [tone] */
  const figure = (label, value, unit, note, tone) => h("div", { class: "card figure", "data-id": label },
    h("h2", "small muted", label), h("strong", tone, value, h("span", "muted", unit)), h("p", { class: "small muted clip", title: note }, note));
  const refused = lately(stats, curves.refused);
  const latencies = stats.instances.flatMap(({ store_latency }) => store_latency?.p99_ms ?? []);
  const open = stats.instances.filter(({ breaker }) => breaker === "open").length;
  return [
    figure("Allowed", compact(lately(stats, curves.allowed)), "/s", `${count(totals.allowed)} in 24 hours`),
    figure("Refused", compact(refused), "/s", `${count(totals.refused)} in 24 hours`, refused ? "bad" : ""),
    figure("Queued", count(waiting), "", "waiting for a turn now"),
    latencies.length ? figure("Store latency", compact(Math.max(...latencies)), "ms", `${stats.store}, worst p99`)
      : figure("Store latency", "–", "", `${stats.store}, no remote calls`),
    figure("Instances", count(stats.instances.length), "", open ? `${plural(open, "breaker")} open` : `rules at version ${live.history?.data.versions[0].version}`, open ? "warn" : ""),
  ];
}

/** @param {string} title @param {Stats} stats @param {"requests" | "refused"} measure */
function ranking(title, stats, measure) {
  const top = measure === "refused" ? stats.refused_keys : stats.hot_keys;
  const keys = top.filter(({ rule }) => !live.focus || rule === live.focus);
  const shadows = new Set(currentRules().filter((rule) => modeOf(rule) === "shadow").map(({ name }) => String(name)));
  /** @param {string} rule */
  const tone = (rule) => (measure === "requests" ? "allowed" : shadows.has(rule) ? "would_refuse" : "refused");
  return card(title, h("span", "small muted", `sampled since ${clock(stats.keys_since)}`), h("div", "top-keys", keys.length
    ? h("ul", { class: "ranking", "aria-label": title, ...trafficList() }, keys.map((entry) => h("li", { "data-id": entry.rule + keyText(entry.key) }, button([
      h("code", { class: "clip", title: keyText(entry.key) }, keyText(entry.key)), h("strong", "number", `≈ ${compact(entry[measure])}`),
      h("span", "small muted clip", entry.rule, shadows.has(entry.rule) && " · shadow"),
      h("progress", { class: tone(entry.rule), value: entry[measure], max: keys[0][measure], "aria-hidden": true }),
    ], () => openKey(entry.rule, entry.key)))))
    : top.length ? empty("None among the top keys", "Only the highest of all rules are kept, and none of them is this rule's.")
    : measure === "refused" ? empty("No one is being refused", "Keys that run into a limit show here.") : empty("No traffic", "The busiest keys show here.")));
}

/** @param {Stats} stats @param {(rule: string) => void} focusOn */
function rulesCard(stats, focusOn) {
  const written = new Map(currentRules().map((rule) => [String(rule.name), rule]));
  const cut = stats.rules.length > maxRules;
  const shown = cut ? stats.rules.toSorted((a, b) => b.totals.refused - a.totals.refused || b.totals.allowed - a.totals.allowed).slice(0, maxRules) : stats.rules;
  /** @param {number[]} curve @param {string} tone */
  const rate = (curve, tone) => h("span", lately(stats, curve) ? tone : "muted", compact(lately(stats, curve)));
  const rows = shown.map(({ rule: name, live: curves, totals, waiting, rate: adapted, ...traffic }) => {
    const rule = written.get(name) ?? { name, ...(name === "blocked-addresses" && { action: "block" }) };
    const refusal = modeOf(rule) === "shadow" ? "would_refuse" : "refused";
    return {
      id: name,
      cells: [
        [button(name, () => focusOn(name === live.focus ? "" : name), { class: name === live.focus ? "link name allowed" : "link name", title: name, "aria-pressed": name === live.focus }),
          " ", modeOf(rule) !== "enforce" && badge(modeOf(rule) === "off" ? "muted" : "warn", modeOf(rule))],
        adapted == null ? h("span", "muted", limitText(rule)) : badge("allowed", `adaptive, now ${compact(adapted)}/s`),
        sparkline(period === "live" ? curves : traffic.history),
        rate(curves.allowed, ""), rate(curves[refusal], refusal), h("span", waiting ? "" : "muted", count(waiting)), count(totals[refusal]),
      ],
    };
  });
  const warnings = live.warnings.length > 0 && h("a", { href: "#rules", class: "badge warn" }, plural(live.warnings.length, "warning"));
  return card("Rules", [warnings, cut && h("span", "small muted", `the ${maxRules} that refused most`), h("a", { href: "#rules", class: "small" }, may("administer") ? "Edit rules" : "See the rules")], rows.length
    ? h("div", "scroll", table([["Rule", "first"], ["Limit", "roomy"], ["Traffic", "roomy"], ["Allowed/s", "number named"], ["Refused/s", "number named"], ["Queued", "number named"], ["Refused, 24 h", "number roomy"]],
      rows, polled("traffic")))
    : empty("No rules", "Every request is allowed."));
}

function refusalsCard() {
  // One caller's flood would hide everyone else, so alike refusals share a row.
  const alike = Map.groupBy(live.refusals, ({ rule, key, reason, address }) => JSON.stringify([rule, key, reason, address]));
  const rows = [...alike].slice(0, maxRefusals).map(([id, [{ time, rule, key, reason, address, count: times }, ...earlier]]) => ({
    id,
    cells: [
      h("span", "muted", clock(time)), h("span", { class: "name", title: rule }, rule), badge("bad", words(reason)),
      count(earlier.reduce((sum, refusal) => sum + (refusal.count ?? 1), times ?? 1)),
      button(h("code", {}, keyText(key)), () => openKey(rule, key, address || undefined), { class: "link clip", title: keyText(key) }),
      h("code", { class: "clip", title: address }, address || "–"),
      address && may("operate") && !address.startsWith("sha256:") && reason !== "blocked" && button("Block…", () => openBlock(address), { class: "small", "aria-label": `Block ${address}` }),
    ],
  }));
  return card("Recent refusals", rows.length > 0 && h("span", "small muted", `the latest ${count(live.refusals.length)}`), rows.length
    ? h("div", "scroll feed refusals", table([["Last"], ["Rule"], ["Reason"], ["Times", "number named"], ["Key", "wide"], ["Address", "address"], ["", "number"]], rows, trafficList()))
    : empty("No refusals", "The latest ones show here, with their rule, key and address."));
}

/** @param {Stats} stats */
function instancesCard({ instances, at }) {
  return card("Instances", null, h("div", "scroll feed", table([["Instance", "wide"], ["Store p50 / p99", "number named"], ["Breaker", "named"]],
    instances.map(({ id, host, region, version, rule_version, started, breaker, store_latency: latency }) => ({
      id,
      cells: [
        [h("span", { class: "clip", title: `${host}, Weir ${version}` }, host, h("span", "muted", ` ${id}`)),
          h("span", "small muted clip", region && `${region} · `, `rules v${rule_version} · up ${span(Math.max(0, Date.parse(at) - Date.parse(started)))}`)],
        latency ? `${compact(latency.p50_ms)} / ${compact(latency.p99_ms)} ms` : "–",
        badge(breaker === "open" ? "bad" : "good", breaker),
      ],
    })))));
}
