// Edits the whole rule set as text, and checks it while it is typed.

import { act } from "../action.js";
import { asApiError, call } from "../api.js";
import { fill, h, patch } from "../dom.js";
import { plural } from "../format.js";
import { isEditable, live } from "../live.js";
import { merge } from "../merge.js";
import { confirm } from "../parts/dialog.js";
import { input } from "../parts/form.js";
import { restartList, saveAsking, savedText } from "../parts/saving.js";
import { warningList } from "../parts/warnings.js";
import { actionButton, button, card, diffView, notice } from "../parts/widgets.js";
import { session } from "../session.js";

const lineHeight = 20; // as in the style sheet
const pause = 300;

/** Adds renamed_from before a rule's name, in block or flow style. Weir judges whether it went to the right place. @param {string} text @param {Restart} rename */
async function withRenamedFrom(text, { rule, renamed_to = "", renamed_from }) {
  const entry = `"renamed_from": ${JSON.stringify(renamed_from)}`;
  for (const { index } of text.matchAll(new RegExp(`["']?\\bname["']?: *["']?${renamed_to.replaceAll(".", "\\.")}(?![\\w.-])`, "gi"))) {
    const [before, after] = [text.slice(0, index), text.slice(index)];
    const column = index - before.lastIndexOf("\n") - 1;
    const line = text.trimStart().startsWith("{") ? entry : entry.replace(/"(renamed_from)"/, "$1");
    for (const body of [`${before}${line}\n${" ".repeat(column)}${after}`, `${before}${line}, ${after}`]) {
      const answer = await call("POST", "validate", { body }).catch(() => null);
      if (answer && !answer.data.restarts?.some((/** @type {Restart} */ left) => left.rule === rule)) return body;
    }
  }
  throw new Error(`Nothing was saved. To keep the counters, give ${renamed_to} the field renamed_from: [${renamed_from?.join(", ")}].`);
}

/** @returns {View} */
export function yamlEditor() {
  const text = h("textarea", { name: "yaml", wrap: "off", spellcheck: "false", autocapitalize: "off", "aria-label": "Rules as YAML" });
  const [numbers, marks, status, conflict] = [h("span"), h("span"), h("span", "small"), h("div", "slot")];
  const gutter = h("pre", { class: "gutter", "aria-hidden": true }, numbers, marks);
  const findings = h("div", { class: "stack slot", role: "status" });
  const note = input("note", { placeholder: "Note for the history", "aria-label": "Note for the history" });
  const discardButton = button("Discard", discard);
  const saveButton = button("Save", () => act(saveButton, save, showError), { class: "primary", title: "Ctrl+S" });
  const actions = h("div", "row", discardButton, saveButton);
  /** What the draft started from. @type {Tagged<string>} */
  let base = { data: "", tag: "" };
  let [timer, loading] = [0, false];
  const isDraft = () => text.value !== base.data;

  /** @returns {Promise<Tagged<string>>} with the line ends that a text box gives */
  const readLatest = () => call("GET", "rules", { query: { format: "yaml" } }).then(({ data, tag }) => ({ data: data.replace(/\r\n?/g, "\n"), tag }));

  async function load() {
    loading = true;
    try {
      const latest = await readLatest();
      if (!isDraft()) {
        text.value = (base = latest).data;
        edited();
      }
    } catch (error) {
      showError(error);
    }
    loading = false;
  }

  function edited() {
    fill(numbers, text.value.split("\n").map((_, i) => i + 1).join("\n"));
    clearTimeout(timer);
    if (isDraft()) timer = setTimeout(validate, pause);
    else show(null, null);
    update();
  }

  async function validate() {
    const body = text.value;
    try {
      const { data } = await call("POST", "validate", { body });
      if (body === text.value) show(h("span", "good dot", `Valid, ${plural(data.rules, "rule")}`),
        [warningList(data.warnings), data.restarts && restartList(data.restarts), data.diff && diffView(data.diff)]);
    } catch (error) {
      if (body === text.value) showError(error);
    }
  }

  async function save() {
    clearTimeout(timer);
    let body = text.value;
    /** @param {Restart[]} renames */
    async function keep(renames) {
      for (const rename of renames) text.value = body = await withRenamedFrom(body, rename);
    }
    const answer = await saveAsking((query) => call("PUT", "rules", { body, query: { ...query, note: note.value }, over: base }), keep);
    base = { data: body, tag: answer.tag };
    note.value = "";
    edited();
    return savedText("The rules are saved", answer);
  }

  async function takeInTheirEdit() {
    const latest = await readLatest();
    const merged = merge(base.data, text.value, latest.data);
    [base, text.value] = [latest, merged.text];
    edited();
    if (!merged.clash) return "Their edit is in your draft, which is not saved yet.";
    goTo(merged.clash);
    return { but: "You both changed the same lines. The draft has both, between <<<<<<< and >>>>>>>: keep what is right." };
  }

  async function discard() {
    if (!(await confirm("Discard your draft?", "It has not been saved, and cannot be brought back.", "Discard draft"))) return;
    text.value = base.data;
    edited();
  }

  /** @param {Child} summary @param {Child} detail @param {Fault[]} [faults] */
  function show(summary, detail, faults = []) {
    fill(status, summary);
    fill(findings, detail);
    fill(marks, faults.map(({ line }) => {
      const mark = h("span", "mark");
      mark.style.top = `${(line - 1) * lineHeight}px`;
      return mark;
    }));
  }

  /** @param {unknown} error */
  function showError(error) {
    const { faults, message } = asApiError(error);
    if (!faults.length) return show(null, notice("bad", "", message));
    show(h("span", "bad dot", plural(faults.length, "fault")), h("ul", "notice bad faults", faults.slice(0, 100).map(({ line, message, mend }) =>
      h("li", {}, button([h("strong", {}, `Line ${line}: `), `${message}; ${mend}`], () => goTo(line), { class: "link" })))), faults);
  }

  /** @param {number} line */
  function goTo(line) {
    const lines = text.value.split("\n").slice(0, line);
    const end = lines.join("\n").length;
    text.focus();
    text.setSelectionRange(end - (lines.at(-1)?.length ?? 0), end);
    text.scrollTop = (line - 5) * lineHeight;
  }

  function update() {
    const behind = base.tag !== live.edition.tag && !saveButton.hasAttribute("aria-busy"); // its own save is nobody else's
    if (behind && !isDraft() && !loading && !live.error) load();
    session.hasDraft = isDraft();
    note.hidden = actions.hidden = !isEditable();
    text.readOnly = !isEditable() || !base.tag;
    if (!isDraft() && actions.contains(document.activeElement)) text.focus({ preventScroll: true });
    discardButton.disabled = saveButton.disabled = !isDraft();
    patch(conflict, behind && isDraft() && h("div", "notice warn row", h("strong", {}, "The rules were saved while you were editing"),
      actionButton("Merge that into my draft", takeInTheirEdit, { class: "push" })));
  }

  text.oninput = edited;
  text.onscroll = () => void (gutter.scrollTop = text.scrollTop);
  text.onkeydown = (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    saveButton.click();
  };
  return {
    element: card("YAML", status, h("div", "body stack", h("div", "editor", gutter, text), h("div", "inline-form", note, actions), conflict, findings)),
    update,
  };
}
