// Each region's health and lag, and the choice of whose traffic is shown.

import { h } from "../dom.js";
import { span } from "../format.js";
import { live } from "../live.js";
import { badge, card, notice, segments } from "./widgets.js";

/** @type {Record<Region["state"], string>} */
const tones = { up: "good", down: "bad", unlisted: "bad", recovering: "warn", joining: "warn", retired: "muted" };

export const regionsOutOfReach = () => live.regions.filter(({ state }) => tones[state] === "bad").map(({ name }) => name);

export function regionNotices() {
  const names = regionsOutOfReach();
  return [
    names.length > 0 && notice("warn", `Out of reach: ${names.join(", ")}`, "Checks are still decided, some of them from this region's share of a limit. The figures leave out what cannot be read."),
    live.regionsProblem && notice("warn", "The instances do not agree on the regions", live.regionsProblem),
  ];
}

/** @param {string[]} names @param {(region: string) => void} choose "" is all */
export function regionsCard(names, choose) {
  const choices = Object.fromEntries([["", "All"], ...names.map((name) => [name, name])]);
  return card("Regions", segments("Traffic of", choices, live.region, choose, { pending: live.region !== (live.stats?.region ?? "") }),
    h("ul", { class: "body regions", "aria-label": "Regions" }, names.map((name) => {
      const region = live.regions.find((region) => region.name === name);
      return h("li", { "data-id": name, title: region?.cause },
        h("div", "row", h("strong", {}, name), region && badge(`dot ${tones[region.state] ?? "muted"}`, region.state)), h("p", "small muted clip", region ? distanceText(region) : "…"));
    })));
}

/** @param {Region} region */
function distanceText({ state, own, round_trip_ms, lag_ms }) {
  if (own) return "This instance's own";
  if (state === "retired" || state === "unlisted") return state === "retired" ? "No longer in use" : "This instance has no address for it";
  return [state !== "down" && `${span(round_trip_ms)} away`, lag_ms ? `its edits lag by ${span(lag_ms)}` : "no lag"].filter(Boolean).join(" · ");
}
