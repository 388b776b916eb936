// Adds, edits or deletes an account, and never over someone else's edit.

import { asApiError, call } from "../api.js";
import { h } from "../dom.js";
import { isDigest, numbersOf, shorten } from "../format.js";
import { live, refresh } from "../live.js";
import { Conflict, draftOver } from "../parts/conflict.js";
import { confirm, openForm } from "../parts/dialog.js";
import { field, FieldError, input, pairs, select, submitButton, typed } from "../parts/form.js";
import { notSaved } from "../parts/saving.js";
import { button } from "../parts/widgets.js";

/** The value goes in the query, since proxies tidy a path's slashes and dots. @param {string} method @param {Account} account @param {CallOptions} [options] */
const callAccount = (method, { attribute, value }, options) =>
  call(method, `accounts/${encodeURIComponent(attribute)}`, { ...options, query: { ...options?.query, value } });

/** @param {Account} account @returns {Promise<Tagged<Partial<Account> & Standing>>} tag is "" if there is no such account */
export const readAccount = (account) => callAccount("GET", account).catch((error) => {
  const { status, body } = asApiError(error);
  if (status !== 404) throw error;
  return { data: { rules: body.rules, out_of_reach: body.out_of_reach }, tag: "" };
});

/** @param {Terms} account @returns {Terms} */
const termsOf = ({ attributes, limits, blocked }) => ({ attributes, limits, blocked: !!blocked });

/**
 * @param {Tagged<Account>} shown with no tag it is new, and with no value the form asks for one
 * @param {(saved: Account, value: string) => void} [onSave] @param {Draft<Terms> & {note: string}} [draft]
 */
export function openAccountForm(shown, onSave, draft) {
  const old = shown.data;
  const start = draft?.values ?? old;
  const secret = live.billing?.attributes.find(({ name }) => name === old.attribute)?.secret;
  const value = input("value", { required: true, type: secret && "password" });
  const attributes = pairs("attributes", "Attributes", start.attributes ?? {}, { hint: "such as plan; they win over the caller's" });
  const blocked = select("blocked", [["", "Served"], ["true", "Blocked"]], start.blocked ? "true" : "");
  const note = input("note", { value: draft?.note, placeholder: "Optional" });
  const limits = limitFields(start.limits ?? {});
  const read = () => ({ attributes: /** @type {Record<string, string>} */ (attributes.read()), limits: limits.read(), blocked: !!blocked.value });

  /** @param {string} method @param {Terms} [body] */
  async function change(method, body) {
    const account = { ...old, value: old.value || value.value.trim() };
    try {
      return (await callAccount(method, account, { body, query: { note: note.value }, ...(shown.tag ? { over: shown } : { headers: { "If-None-Match": "*" } }) })).data;
    } catch (error) {
      if (asApiError(error).status !== 412) throw error;
      throw old.value ? new Conflict("Someone changed this account after you opened it, so nothing was saved.") : new FieldError("", "It has an account already, so nothing was saved.");
    }
  }

  async function save() {
    const saved = await change("PUT", read());
    onSave?.(saved, value.value.trim());
    return "The account is saved.";
  }

  async function remove() {
    if (!(await confirm("Delete this account?", "The rules' own numbers then apply to it. Its credit and usage stay.", "Delete account"))) throw notSaved();
    await change("DELETE");
    return "The account is deleted.";
  }

  /** @param {unknown} error */
  async function reopenAfterConflict(error) {
    const latest = error instanceof Conflict && await readAccount(old).catch(() => null);
    if (!latest || !dialog.open) throw error;
    const merged = draftOver("account", termsOf(old), read(), latest.tag ? termsOf(latest.data) : undefined);
    dialog.close();
    openAccountForm({ data: { ...latest.data, attribute: old.attribute, value: old.value }, tag: latest.tag }, onSave, { ...merged, note: note.value });
    refresh();
  }

  const other = shown.tag && submitButton("Delete…", { class: "danger", formnovalidate: true });
  const dialog = openForm(!old.value ? "Add an account" : `Account of ${secret && !isDigest(old.value) ? `this ${old.attribute}` : shorten(old.value)}`,
    [draft?.notice, !old.value && field(old.attribute, value), attributes.element, limits.element, h("div", "fields", field("Requests are", blocked), field("Note", note))],
    "Save account", (pressed) => (pressed === other ? remove() : save()).catch(reopenAfterConflict), { other, classes: "", isDraft: !!draft });
}

/** A row for each rule that the account has its own numbers for. @param {Record<string, Numbers>} initial */
function limitFields(initial) {
  const rules = live.billing?.rules ?? [];
  const rows = h("div", "stack slot");
  /** @type {Map<string, [keyof Numbers, HTMLInputElement][]>} */
  const controls = new Map();
  const picker = select("more", rules.map(({ name, limit }) => [name, `${name} (${limit})`]));
  picker.ariaLabel = "Rule to give a limit for";

  /** @param {string} name @param {Numbers} [numbers] */
  function add(name, numbers = {}) {
    const rule = rules.find((rule) => rule.name === name);
    const names = new Set([...(rule ? numbersOf(rule.algorithm) : []), .../** @type {(keyof Numbers)[]} */ (Object.keys(numbers))]);
    /** @type {[keyof Numbers, HTMLInputElement][]} */
    const inputs = [...names].map((number) => [number, input(`${name}/${number}`, { value: numbers[number] })]);
    controls.set(name, inputs);
    rows.append(h("div", "fields", inputs.map(([number, control], i) => field(`${name}: ${number}`, control, i ? "" : rule ? "Empty for what the rules give." : "This rule is gone. Empty it to save."))));
    return inputs;
  }

  for (const [name, numbers] of Object.entries(initial)) add(name, numbers);
  return {
    element: h("fieldset", "field", h("legend", {}, "Its own limits"), rows,
      rules.length > 0 && h("div", "inline-form", picker, button("Add limit", () => (controls.get(picker.value) ?? add(picker.value))[0][1].focus()))),
    /** @returns {Record<string, Numbers>} */
    read: () => Object.fromEntries([...controls].flatMap(([name, inputs]) => {
      const given = inputs.filter(([, { value }]) => value.trim()).map(([number, { value }]) => [number, typed(value.trim())]);
      return given.length ? [[name, Object.fromEntries(given)]] : [];
    })),
  };
}
