// The frame around the pages: navigation, the fleet's health, and notices that concern them all.

import { clearTroubleToasts, toasts } from "./action.js";
import { fill, h, patch } from "./dom.js";
import { clock } from "./format.js";
import { live, poll, refresh } from "./live.js";
import { closeDialogs, confirm, confirmDiscard, hasUnsavedForm } from "./parts/dialog.js";
import { regionNotices, regionsOutOfReach } from "./parts/regions.js";
import { brand, button, empty, notice } from "./parts/widgets.js";
import { may, session, signOut } from "./session.js";
import { isDark, switchTheme } from "./theme.js";
import { accountsView } from "./views/accounts.js";
import { auditView } from "./views/audit.js";
import { historyView } from "./views/history.js";
import { keysView } from "./views/keys.js";
import { overviewView } from "./views/overview.js";
import { rulesView } from "./views/rules.js";
import { askAgain } from "./views/sign-in.js";
import { usageView } from "./views/usage.js";

const mayView = () => may("view");

const allPages = [
  { hash: "#overview", title: "Overview", open: overviewView, offered: mayView },
  { hash: "#rules", title: "Rules", open: rulesView, offered: mayView },
  { hash: "#keys", title: "Keys", open: keysView, offered: mayView },
  { hash: "#history", title: "History", open: historyView, offered: mayView },
  { hash: "#audit", title: "Audit", open: auditView, offered: mayView },
  { hash: "#accounts", title: "Accounts", open: accountsView, offered: () => live.billing?.attributes.length },
  { hash: "#usage", title: "Usage", open: usageView, offered: () => live.billing?.usage.length },
];
const offeredPages = () => allPages.filter(({ offered }) => offered());

export function showShell() {
  const nav = h("nav", { "aria-label": "Pages" });
  const tools = h("div", "row push");
  const notices = h("div", { class: "stack slot troubles", role: "alert" });
  const content = h("div");
  const main = h("main", { class: "stack", tabindex: -1 }, content, notices);
  /** @type {View | undefined} */
  let view;
  let [asked, opened] = [false, ""];

  function leave() {
    view?.leave?.();
    view = undefined;
    fill(content);
  }

  function update() {
    if (session.lapsed && !asked) askAgain(refresh);
    asked = session.lapsed;
    const pages = offeredPages();
    const page = pages.find(({ hash }) => hash === location.hash.split("?")[0]) ?? pages.at(0);
    document.title = page ? `${page.title} · Weir` : "Weir";
    patch(nav, pages.map(({ hash, title }) => h("a", { href: hash, ...(hash === page?.hash && { "aria-current": "page" }) }, title)));
    patch(tools, health(), whoAmI(),
      button(isDark() ? "Light" : "Dark", () => (switchTheme(), update()), { class: "quiet", title: "Switch the theme" }),
      button("Sign out", askToSignOut, { class: "quiet" }));
    patch(notices, troubles());
    if (opened !== (opened = page?.hash ?? "")) leave(); // the rules or the role have changed what is offered
    if (!(mayView() ? live.history && (live.billing || live.error) : live.billing)) return patch(content, empty(live.error ? "Nothing to show yet" : "Loading…"));
    if (!page) return patch(content, empty("Nothing to bill yet", "The rules have no accounts and keep no usage."));
    if (!view) fill(content, (view = page.open()).element);
    view.update?.();
  }

  addEventListener("hashchange", ({ oldURL }) => {
    if (hasUnsavedForm()) return void askToLeave(oldURL);
    closeDialogs();
    clearTroubleToasts();
    leave();
    update();
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  });
  addEventListener("beforeunload", (event) => (session.hasDraft || hasUnsavedForm()) && event.preventDefault());
  addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.closest("input, select, textarea") || document.querySelector("dialog");
    const page = offeredPages()[Number(event.key) - 1];
    if (page && !typing && !event.ctrlKey && !event.metaKey && !event.altKey) location.hash = page.hash;
  });
  fill(document.body, h("header", "top-bar", h("div", "row", brand(), nav, tools)), main, toasts);
  update();
  poll(update);
}

/** A page cannot refuse Back, so it returns to the form's address while it asks. @param {string} address */
async function askToLeave(address) {
  history.pushState(null, "", address);
  if (!(await confirmDiscard())) return;
  closeDialogs();
  history.back();
}

async function askToSignOut() {
  if (!session.hasDraft || await confirm("Sign out?", "Your draft of the rules is not saved, and will be lost.", "Discard it and sign out")) signOut();
}

function whoAmI() {
  const text = session.me ? `${session.me.name} · ${session.me.roles.join(", ")}` : "";
  return h("span", { class: "small muted clip me roomy", title: text }, text);
}

const degraded = () => live.stats?.instances.filter(({ breaker }) => breaker === "open") ?? [];

function health() {
  const [tone, text] = session.lapsed ? ["warn", "Signed out"] : live.error ? ["bad", "Not connected"] : live.late ? ["warn", "No answer"]
    : degraded().length || live.stats?.partial || regionsOutOfReach().length ? ["warn", "Degraded"]
    : live.stats ? ["good", "Healthy"] : live.billing ? ["good", "Connected"] : ["muted", "Connecting"];
  return h("span", `badge status dot ${tone}`, text);
}

function troubles() {
  const { error, late, readAt, stats } = live;
  const [problem, age] = [live.history?.data.problem, readAt ? `What you see is from ${clock(readAt)}. ` : ""];
  if (session.lapsed) return h("div", "notice warn row", "Your sign-in has ended, so what you see is out of date.", button("Sign in again", () => askAgain(refresh), { class: "push" }));
  if (error) return notice("bad", "Not connected", `${error.message} ${age}Trying again…`);
  const isExplained = regionsOutOfReach().length > 0;
  return [
    late && notice("warn", "Weir is slow to answer", `${age}Still waiting…`),
    regionNotices(),
    !isExplained && degraded().length > 0 && notice("warn", "The store is not answering",
      "Checks are still decided, as each rule's on_store_failure says. Until the store is back, edits cannot be saved and the figures may be this instance's alone."),
    !isExplained && !degraded().length && stats?.partial && notice("warn", "Some instances are not shown", "Their figures could not be read from the store."),
    live.billing?.lost && notice("bad", "The store has lost its data", "Restore it from a backup. Or import any accounts with weir accounts import, grant any missing credit again, and then run weir accept-loss."),
    problem && notice("bad", "The latest rules were refused, and the last good ones stay in force", problem),
  ];
}
