// Gives a key credit, or takes one back.

import { act } from "../action.js";
import { asApiError, call } from "../api.js";
import { h } from "../dom.js";
import { amount, keyParts, keyText, moment } from "../format.js";
import { confirm, openForm } from "./dialog.js";
import { field, FieldError, input, submitButton } from "./form.js";
import { button } from "./widgets.js";

/**
 * Credits that may or may not have been given, by their counter. The form opens as it was sent, so that a second try counts once.
 * @type {Map<string, {id: string, amount: number, until: string}>}
 */
const unconfirmed = new Map();

const newId = () => `dashboard-${[...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;

/**
 * @param {Pick<KeyState, "rule" | "key" | "depends_on" | "credits">} counter @param {Record<string, string>} attributes which name it
 * @param {string | undefined} unit
 */
export function openCredit({ rule, key, depends_on = [], credits = [] }, attributes, unit) {
  const counter = JSON.stringify([rule, key]);
  const earlier = unconfirmed.get(counter);
  const id = input("id", { value: earlier?.id, placeholder: "Optional" });
  const size = input("amount", { value: earlier?.amount, inputmode: "numeric", placeholder: "e.g. 5000" });
  const until = input("until", { value: earlier?.until, type: "date" });
  const note = input("note", { placeholder: "Optional" });
  const scopes = depends_on.some((name) => ["method", "host", "path"].includes(name)) ? depends_on.map((name) => input(name, { placeholder: "Optional" })) : [];
  const revoke = submitButton("Take back this id", { class: "danger" });

  /** @param {string} route @param {object} more */
  async function send(route, more) {
    const scope = Object.fromEntries(scopes.map(({ name, value }) => [name, value.trim()]));
    return (await call("POST", route, { body: { rule, attributes: { ...scope, ...attributes }, ...more }, query: { note: note.value } })).data;
  }

  async function give() {
    const digits = size.value.trim();
    if (!/^[1-9]\d{0,12}$/.test(digits)) throw new FieldError("amount", `Give a whole number of ${unit ?? "requests"}, in digits alone.`);
    const credit = { id: id.value.trim() || newId(), amount: Number(digits), until: until.value };
    const state = await send("credits", credit).catch((error) => {
      const { status } = asApiError(error);
      if (status > 0 && status < 500) throw error;
      unconfirmed.set(counter, credit);
      id.value = credit.id;
      throw new FieldError("", "There was no clear answer, so the credit may or may not have been given. Give it again with this id, and it counts once.");
    });
    unconfirmed.delete(counter);
    return state.repeated ? "This credit had been given already, and counts once." : `A credit of ${amount(credit.amount, unit)} is given.`;
  }

  /** @param {string} which its id, or the hash of that */
  async function takeBack(which) {
    if (!which) throw new FieldError("id", "Enter the id that the credit was given with.");
    const state = await send("credits/revoke", { id: which });
    if (which === unconfirmed.get(counter)?.id) unconfirmed.delete(counter);
    return `The credit is taken back, which removes ${amount(state.revoked, unit)}.`;
  }

  /** @param {NonNullable<KeyState["credits"]>[number]} held */
  function row(held) {
    const text = `${amount(held.left, unit)} left of ${amount(held.amount, unit)}, ${held.until ? `until ${moment(held.until)}` : "with no end"}`;
    /** @type {HTMLElement} */
    const control = button("Take back…", async () => {
      if (await confirm("Take this credit back?", `It has ${text}.`, "Take it back") && await act(control, () => takeBack(held.id))) dialog.close();
    }, { class: "small danger push", "aria-label": `Take back ${text}` });
    return h("li", "row", text, control);
  }

  const dialog = openForm(`Credit in ${rule}`,
    [
      h("p", "muted terms", h("code", {}, keyText(keyParts(key))), " spends it once the window's own allowance is used up.", earlier && " Your last try got no clear answer, so here it is again."),
      h("div", "fields", field(`Amount, in ${unit ?? "requests"}`, size), field("Expires", until, "At the start of that day, in UTC. Empty for never.")),
      scopes.map((control) => field(control.name, control, "Some requests are counted apart. Leave it empty for all others.")),
      field("Id", id, "It counts once. Use an order's number, if there is one."),
      field("Note", note),
      credits.length > 0 && [h("h3", {}, "The credits that it has"), h("ul", "stack findings", credits.map(row))],
    ],
    "Give credit", (pressed) => (pressed === revoke ? takeBack(id.value.trim()) : give()), { other: revoke });
}
