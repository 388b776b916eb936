// Polls what the pages show. Polling works through any gateway, and on Functions and Lambda.

import { asApiError, call } from "./api.js";
import { keepsUsage, listOf } from "./format.js";
import { may, session } from "./session.js";

const interval = 1000;
const slowInterval = 5000;
/** A poll that takes longer than this shows as no answer. */
const patience = 3000;

export const live = {
  /** @type {Stats | undefined} */ stats: undefined,
  /** @type {Refusal[]} */ refusals: [],
  /** @type {Tagged<RuleHistory> | undefined} */ history: undefined,
  /** A row or a form keeps the one that it was drawn from, and saves over no other. @type {Edition} */
  edition: { data: { rules: [] }, tag: "" },
  /** @type {Warning[]} */ warnings: [],
  /** Empty with one region. @type {Region[]} */ regions: [],
  /** How this instance's list of regions differs from the fleet's. */ regionsProblem: "",
  /** The region whose traffic is wanted, or "" for all. */ region: "",
  /** @type {Billing | undefined} */ billing: undefined,
  /** The rule whose refusals are wanted, or "" for all. */ focus: "",
  /** @type {import("./api.js").ApiError | undefined} */ error: undefined,
  /** Whether the poll under way is overdue. */ late: false,
  /** When a poll last succeeded. */ readAt: 0,
};

export const currentRules = () => live.edition.data.rules;
export const storeOwnsRules = () => live.history?.data.owner === "store";
export const isEditable = () => storeOwnsRules() && may("administer");

/** @param {boolean} fresh ask the store, since this instance may not have seen an edit yet */
async function readRules(fresh) {
  let history = await call("GET", "history", { query: fresh ? {} : { cached: "1" } });
  let { edition } = live;
  if (!fresh && edition.tag && history.tag !== edition.tag) history = await call("GET", "history"); // it may be this instance that is behind
  if (history.tag !== edition.tag) {
    edition = await call("GET", "rules");
    billingDue = warningsDue = 0;
  }
  Object.assign(live, { history, edition });
}

let [billingDue, warningsDue] = [0, 0];

async function readWarnings() {
  if (performance.now() < warningsDue) return;
  live.warnings = (await call("GET", "warnings")).data.warnings;
  warningsDue = performance.now() + slowInterval;
}

/** Reads what the pages for accounts and usage need of the rules, which the role billing may not read itself. */
async function readBilling() {
  const bills = !may("view") || listOf(live.edition.data.accounts).length > 0 || currentRules().some(keepsUsage);
  if (!bills) return void (live.billing = { attributes: [], rules: [], usage: [] });
  if (performance.now() < billingDue) return;
  const [accounts, usage] = await Promise.all([call("GET", "accounts"), call("GET", "usage/rules")]);
  live.billing = { ...accounts.data, usage: usage.data.rules };
  billingDue = performance.now() + slowInterval;
}

/** The key or token that session.me is about. @type {string | undefined} */
let known;

/** A renewed token may have other roles. */
async function readRoles() {
  const secret = session.pass?.secret;
  if (secret === known) return;
  session.me = (await call("GET", "me")).data;
  known = secret;
}

async function readTraffic() {
  const { focus: rule, region } = live;
  const [stats, refusals, regions] = await Promise.all([
    call("GET", "stats", { query: region ? { region } : {} }), call("GET", "refusals", { query: { rule, ...(region && { region }) } }),
    live.stats?.regions && call("GET", "regions"),
  ]).catch((error) => {
    if (asApiError(error).status === 400) live.region = ""; // it is no longer listed
    throw error;
  });
  Object.assign(live, { stats: stats.data, refusals: refusals.data.refusals, regions: regions?.data.regions ?? [], regionsProblem: regions?.data.problem ?? "" });
}

/** @param {boolean} fresh */
async function readAll(fresh) {
  await readRoles();
  const reads = may("view") ? [readRules(fresh).then(readBilling).then(readWarnings), readTraffic()] : [readBilling()];
  const failed = (await Promise.allSettled(reads)).find((result) => result.status === "rejected");
  return failed && asApiError(failed.reason);
}

/** @type {(() => void) | undefined} */
let listener;
let queue = Promise.resolve();

/** Reads after any read under way, so that an old answer never replaces a new one. @param {boolean} fresh */
function readInTurn(fresh) {
  return (queue = queue.catch(reportError).then(async () => {
    const overdue = setTimeout(() => ((live.late = true), listener?.()), patience);
    live.error = await readAll(fresh).catch(asApiError);
    clearTimeout(overdue);
    Object.assign(live, { late: false }, !live.error && { readAt: Date.now() });
    listener?.();
  }));
}

/** @type {Set<{element: Element, due: number, load(): Promise<void>}>} */
const followers = new Set();

/**
 * Keeps a part of a page up to date for as long as its element is shown: now and then, and after each action.
 * @template T
 * @param {Element} element @param {() => Promise<T>} read @param {(value: T) => void} show
 * @param {(error: import("./api.js").ApiError) => void} showError
 * @returns {() => Promise<void>} reads now. The answers to earlier reads are dropped.
 */
export function follow(element, read, show, showError, every = slowInterval) {
  let latest = 0;
  const follower = {
    element, due: 0,
    async load() {
      const turn = ++latest;
      follower.due = Infinity;
      followers.add(follower);
      const draw = await read().then((value) => () => show(value), (error) => () => showError(asApiError(error)));
      if (turn !== latest) return;
      follower.due = performance.now() + every;
      draw();
    },
  };
  return follower.load;
}

function shownFollowers() {
  for (const follower of followers) if (!follower.element.isConnected) followers.delete(follower);
  return [...followers];
}

/** Reads everything that is shown again, from the store. */
export async function refresh() {
  if (listener) await Promise.all([readInTurn(true), ...shownFollowers().map(({ load }) => load())]);
}

/** Polls while the tab is visible, and calls onChange after each read. @param {() => void} onChange */
export async function poll(onChange) {
  listener = onChange;
  for (;;) {
    const began = performance.now();
    if (!document.hidden) {
      for (const { due, load } of shownFollowers()) if (!live.error && began >= due) load();
      await readInTurn(false).catch(reportError);
    }
    const took = performance.now() - began; // a slow service is asked less often
    await new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(interval - took, 2 * took), 3 * interval)));
  }
}
