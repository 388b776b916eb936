// The blocked addresses: a page of them at a time, and the forms that add to them.

import { call } from "../api.js";
import { h, patch } from "../dom.js";
import { count, moment } from "../format.js";
import { follow } from "../live.js";
import { may } from "../session.js";
import { openForm } from "./dialog.js";
import { field, form, input, select, submitButton } from "./form.js";
import { listing } from "./listing.js";
import { saveAsking } from "./saving.js";
import { actionButton, card, empty, notice, table } from "./widgets.js";

function blockFields() {
  const length = select("for", [["", "Until unblocked"], ["15m", "15 minutes"], ["1h", "1 hour"], ["24h", "1 day"], ["168h", "1 week"]]);
  const note = input("note", { placeholder: "Optional" });
  return {
    element: h("div", "fields", field("For", length), field("Note", note)),
    /** @param {string[]} ip */
    async block(ip) {
      const { data } = await saveAsking((query) => call("POST", "block", { body: { ip, for: length.value || undefined }, query: { ...query, note: note.value } }));
      note.value = "";
      return !data.changed ? "Already blocked for at least that long." : ip.length > 1 ? `${count(data.changed)} of ${count(ip.length)} are newly blocked.` : `${ip[0]} is blocked.`;
    },
  };
}

/** @param {string} ip */
export function openBlock(ip) {
  const { element, block } = blockFields();
  openForm(`Block ${ip}?`, [h("p", "muted", "Every request from it is refused, on every instance. You can unblock it under Keys."), element], "Block", () => block([ip]));
}

/** It looks for other blocks first, since a fingerprint names nothing once its own has ended. @param {string} ip */
async function unblock(ip) {
  /** @type {BlockPage} */
  const { blocks, total } = (await call("GET", "blocks", { query: { ip, limit: "4" } })).data;
  await call("POST", "unblock", { body: { ip } });
  const others = blocks.map((block) => block.ip).filter((other) => other !== ip);
  if (!others.length) return `The block of ${ip} has ended.`;
  return { but: `That block has ended, but ${ip.includes("/") ? "some or all of " : ""}${ip} is still blocked by ${others.join(", ")}${total > blocks.length ? " and more" : ""}.` };
}

/** @param {BlockPage["blocks"][number]} block @returns {{id: string, cells: Child[]}} */
function row({ ip, until, rule }) {
  return {
    id: ip,
    cells: [
      h("code", { class: "clip", title: ip }, ip), until ? moment(until) : h("span", "muted", rule ? "In the rules" : "No end"),
      may("operate") && actionButton("Unblock", () => unblock(ip), { "aria-label": `Unblock ${ip}` }),
    ],
  };
}

/** @param {BlockPage["blocks"]} blocks @param {Parameters<typeof table>[2]} [list] */
const blockTable = (blocks, list) => table([["Address", "wide"], ["Until", "wraps"], ["", "number"]], blocks.map(row), list);

/** Whether an address that a block once refused is blocked now. @param {string} [ip] */
export function blocksOf(ip) {
  if (!ip) return h("p", "muted", "A block refused this. The blocks that are in force now are under Keys.");
  const element = h("div", "stack", h("p", "muted", "Loading…"));
  follow(element, () => call("GET", "blocks", { query: { ip } }),
    ({ data: { blocks } }) => patch(element, h("p", {}, blocks.length ? `${ip} is blocked.` : `${ip} is no longer blocked.`), blocks.length > 0 && blockTable(blocks)),
    ({ message }) => patch(element, notice("bad", "Its blocks could not be read", message)))();
  return element;
}

/** @returns {Part} */
export function blocksCard() {
  const { title, filter, rows, paging } = listing(
    { route: "blocks", heading: "Blocked addresses", noun: "block", search: ["ip", "Find an address", "Find a blocked address"] },
    (/** @type {BlockPage} */ { blocks }, sought, list) => blocks.length ? blockTable(blocks, list)
      : sought ? empty("No block covers that") : empty("No address is blocked here", "A block applies to checks that carry an ip attribute."));

  const ip = input("ip", { placeholder: "203.0.113.7, 198.51.100.0/24", "aria-label": "Addresses to block", required: true });
  const { element: details, block } = blockFields();
  const adding = h("div", "body", form([h("div", "inline-form", ip, submitButton("Block")), details], null, async () => {
    const sent = ip.value;
    const outcome = await block(sent.split(/[\s,;]+/).filter(Boolean));
    if (ip.value === sent) ip.value = ""; // or the next one is being typed
    return outcome;
  }));
  return { element: card(title, filter, adding, rows, paging), update: () => void (adding.hidden = !may("operate")) };
}
