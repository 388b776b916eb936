// Who changed what and when, and the way back.

import { asApiError, call } from "../api.js";
import { fill, h, patch } from "../dom.js";
import { count, moment, plural } from "../format.js";
import { follow, isEditable, live, storeOwnsRules } from "../live.js";
import { openForm } from "../parts/dialog.js";
import { input } from "../parts/form.js";
import { saveAsking, savedText } from "../parts/saving.js";
import { actionButton, badge, button, card, diffView, empty, notice, polled } from "../parts/widgets.js";
import { may } from "../session.js";

const maxNamed = 20;

/** @param {string[]} names */
const namesText = (names) => names.slice(0, maxNamed).join(", ") + (names.length > maxNamed ? ` and ${count(names.length - maxNamed)} more` : "");

/** @returns {View} */
export function historyView() {
  const [list, kept, title, tools, names, detail] = [h("div"), h("span"), h("span"), h("div"), h("p", "muted terms"), h("div", "stack")];
  const filter = input("filter", { type: "search", placeholder: "Filter by rule", "aria-label": "Filter the versions by rule", oninput: update });
  const chosen = card(title, tools, h("div", "body stack", names, detail));
  /** @type {number | undefined} */
  let picked;
  let [shown, readFor] = [-1, live.history?.tag];
  /** The names of the rules that each version changed. @type {Record<number, string[] | undefined>} */
  let changed = {};
  /** @param {Revision} revision */
  const changedBy = ({ version, rule }) => changed[version] ?? (rule ? [rule] : []);
  const readChanged = follow(list, () => call("GET", "history", { query: { changed: "true", cached: "1" } }), ({ data }) => ((changed = data.changed ?? {}), update()), () => {});

  /** @param {number} version */
  async function show(version) {
    shown = version;
    fill(detail, empty("Loading…"));
    const content = await call("GET", `history/${version}`).then(
      ({ data }) => (data.diff ? diffView(data.diff) : h("pre", { class: "diff", tabindex: 0 }, h("span", {}, data.text))),
      (error) => [notice("bad", "This version could not be read", asApiError(error).message), h("div", {}, actionButton("Try again", () => show(version)))]);
    if (shown === version) fill(detail, content);
  }

  /** @param {number} version */
  function pick(version) {
    picked = version;
    update();
    chosen.scrollIntoView({ block: "nearest" }); // on a phone it is below the list
  }

  function update() {
    const { history } = live;
    if (!history) return;
    const { versions } = history.data;
    const text = filter.value.trim().toLowerCase();
    const found = text ? versions.filter((v) => changedBy(v).some((name) => name.includes(text))) : versions;
    const selected = versions.find((v) => v.version === picked) ?? versions[0];
    const { version } = selected;
    patch(kept, plural(found.length, "version"));
    patch(list, !found.length ? empty("No version changed such a rule") : h("ul", { class: "ranking versions", ...polled("records", text) }, found.map((v) => h("li", { "data-id": v.version }, button([
      h("span", "clip", h("strong", {}, `v${v.version} `), v.note ?? (v.saved ? changedBy(v).length > 0 && `Changed ${namesText(changedBy(v))}` : "The initial rules")),
      h("span", {}, v === versions[0] && badge("good", "in force")),
      h("span", "small muted clip", v.saved ? `${v.author} · ${moment(v.saved)}` : "Before any save"),
    ], () => pick(v.version), { "aria-current": v === selected })))));
    patch(title, `Version ${version}`);
    patch(names, changedBy(selected).length > 0 && `It changed ${namesText(changedBy(selected))}.`);
    patch(tools, selected !== versions[0] && may("administer")
      && actionButton("Roll back to this version…", () => confirmRollback(version, history, () => (picked = undefined)), { disabled: !isEditable() }));
    if (version !== shown) show(version);
    if (readFor !== (readFor = history.tag)) readChanged();
  }

  readChanged();
  return {
    element: h("div", "stack",
      h("div", {}, h("h1", {}, "History"), h("p", "muted", storeOwnsRules() ? "Every save is a version, and so is a rollback." : "The rule file's changes since this instance started.")),
      h("div", "split reverse top", card(kept, filter, list), chosen)),
    update,
  };
}

/** Shows the differences from the latest version of that history, and rolls back over no other. @param {number} version @param {Tagged<RuleHistory>} history @param {() => void} done */
async function confirmRollback(version, history, done) {
  const { data } = await call("GET", `history/${version}`, { query: { from: String(history.data.versions[0].version) } });
  openForm(`Roll back to version ${version}?`,
    data.diff ? [h("p", "muted", "This changes the rules in force, on every instance:"), diffView(data.diff)] : h("p", "muted", "It is the same as the rules in force."),
    "Roll back", async () => {
      const answer = await saveAsking((query) => call("POST", "rollback", { body: { version }, query, over: history }));
      done();
      return savedText(`Rolled back to version ${version}`, answer);
    }, { classes: "" });
}
