// Brings two edits of one text together, line by line.

const opening = "<<<<<<< your draft";

/** The base's lines from start up to end give way to lines. @typedef {{start: number, end: number, lines: string[]}} Hunk */

/** Where each line lies that comes only once in the range. @param {string[]} lines @param {number} from @param {number} to */
function uniqueLines(lines, from, to) {
  const places = new Map();
  for (let i = from; i < to; i++) places.set(lines[i], places.has(lines[i]) ? -1 : i);
  return places;
}

/** Cuts at the lines that each text has once, such as a rule's name, and compares what lies between. @param {string[]} base @param {string[]} edited @returns {Hunk[]} */
function hunks(base, edited, [start, end] = [0, base.length], [from, to] = [0, edited.length]) {
  while (start < end && from < to && base[start] === edited[from]) start++, from++;
  while (start < end && from < to && base[end - 1] === edited[to - 1]) end--, to--;
  if (start === end && from === to) return [];
  const [first, inEdited] = [start, uniqueLines(edited, from, to)];
  const found = [];
  for (const [line, i] of uniqueLines(base, start, end)) {
    const j = inEdited.get(line) ?? -1;
    if (i < start || j < from) continue;
    found.push(hunks(base, edited, [start, i], [from, j]));
    [start, from] = [i + 1, j + 1];
  }
  return start === first ? [{ start, end, lines: edited.slice(from, to) }] : [...found.flat(), ...hunks(base, edited, [start, end], [from, to])];
}

/** @param {Hunk} hunk */
const startsItem = ({ lines }) => /^ *- /.test(lines[0] ?? "");

/** Lines that follow the other edit's might join the wrong rule, unless they start one or that edit kept its shape. @param {Hunk} first @param {Hunk} next */
const collide = (first, next) => next.start < first.end || (next.start === first.end && !startsItem(next) && first.lines.length !== first.end - first.start);

/**
 * Where the edits collide, the text has both between markers, which no rule file may hold.
 * @param {string} baseText @param {string} mine @param {string} theirs
 * @returns {{text: string, clash: number}} clash is the line of the first marker, or 0
 */
export function merge(baseText, mine, theirs) {
  const linesOf = (/** @type {string} */ text) => text.replace(/\n$/, "").split("\n");
  const base = linesOf(baseText);
  const all = [mine, theirs].flatMap((text, side) => hunks(base, linesOf(text)).map((hunk) => ({ ...hunk, side })))
    .sort((a, b) => a.start - b.start || a.end - b.end || Number(startsItem(a)) - Number(startsItem(b)) || b.lines[0]?.search(/\S/) - a.lines[0]?.search(/\S/));
  /** @type {(typeof all)[]} */
  const groups = [];
  for (const hunk of all) {
    const last = groups.at(-1);
    if (last?.some((earlier) => collide(earlier, hunk) || JSON.stringify(earlier) === JSON.stringify({ ...hunk, side: earlier.side }))) last.push(hunk);
    else groups.push([hunk]);
  }

  const parts = [];
  let done = 0;
  for (const group of groups) {
    const [start, end] = [group[0].start, Math.max(...group.map((hunk) => hunk.end))];
    const [ours, others] = [0, 1].map((side) => applied(base, group.filter((hunk) => hunk.side === side), start, end));
    parts.push(base.slice(done, start), group.length === 1 ? group[0].lines : ours.join("\n") === others.join("\n") ? ours : [opening, ...ours, "=======", ...others, ">>>>>>> saved meanwhile"]);
    done = end;
  }
  const lines = [...parts.flat(), ...base.slice(done)];
  return { text: `${lines.join("\n")}\n`, clash: lines.indexOf(opening) + 1 };
}

/** @param {string[]} base @param {Hunk[]} changes in order @param {number} start @param {number} end */
function applied(base, changes, start, end) {
  return [...changes.flatMap((hunk, i) => [...base.slice(changes[i - 1]?.end ?? start, hunk.start), ...hunk.lines]), ...base.slice(changes.at(-1)?.end ?? start, end)];
}
