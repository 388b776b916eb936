// Spells numbers, times and rules for people.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);
/** @param {number} n */
export const compact = (n) => short.format(n);
/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");
/** @param {string | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
/** @param {string | number} time */
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });
/** @param {string} time */
export const exactMoment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** @param {number} ms */
export function span(ms) {
  /** @type {[number, string][]} */
  const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]];
  const [size, unit] = units.find(([size]) => ms >= size) ?? [1, "ms"];
  return `${Number((ms / size).toPrecision(2))} ${unit}`;
}

/** @param {Value | Value[] | undefined} value one or a list, as a rule file allows */
export const listOf = (value) => [value ?? []].flat().map(String);

/** A field's value, much as YAML has it on one line. @param {unknown} value */
export const inline = (value) => (JSON.stringify(value) ?? "").replace(/"((?:[^"\\]|\\.)*)"|[:,]/g, (mark, text) => text ?? `${mark} `);

/** @param {string} value */
export const isDigest = (value) => value.startsWith("digest:");

/** A digest starts with the fingerprint that other pages show. @param {string} value */
export const shorten = (value) => value.replace(/^digest:(sha256:[0-9a-f]{12})[0-9a-f]{52}$/, "$1");

/** @param {Conditions} [conditions] */
export function conditionsText(conditions = {}) {
  return Object.entries(conditions).map(([name, value]) => `${name}: ${listOf(value).map(shorten).join(" | ") || "(none)"}`).join(", ");
}

/** @param {Rule} [rule] @returns {Conditions[]} of which any one excepts a request */
export const exceptionsOf = (rule) => [rule?.unless ?? []].flat();

/** The key's attributes, without a network's lengths. @param {Rule} rule */
export const keyNames = (rule) => listOf(rule.key).map((name) => name.replace(/^([^/]+)(\/\d{1,3}){1,2}$/, "$1"));

/** Quotes show the spaces around a value. @param {KeyPart[]} key */
export function keyText(key) {
  return key.map(({ name, value }) => `${name}=${value === value.trim() ? shorten(value) || "(none)" : JSON.stringify(value)}`).join(" ") || "everyone";
}

/** @param {Record<string, string>} key */
export const keyParts = (key) => Object.entries(key).map(([name, value]) => ({ name, value }));

/** @param {Numbers} numbers */
export function numbersText({ rate, burst, limit }) {
  return [rate, burst != null && `burst ${burst}`, limit != null && `${limit} at once`].filter(Boolean).join(", ");
}

/** A lifetime quota has a window of decades. @param {number} ms */
export const isForGood = (ms) => ms > 400 * 86_400_000;

/** @param {number} n @param {string} [unit] */
export const amount = (n, unit) => (unit ? `${count(n)} ${unit}` : count(n));

/** A window's days, or its hours if it starts within one, where its rule keeps the calendar. @param {UsageRow} row */
export function windowText({ from, to }, timeZone = "UTC") {
  const [start, end] = [new Date(from), new Date(to)];
  if (isForGood(end.getTime() - start.getTime())) return "All time";
  const isMidnight = (/** @type {Date} */ time) => time.toLocaleTimeString("en", { timeZone, hourCycle: "h23" }) === "00:00:00";
  return isMidnight(start) && isMidnight(end) ? new Intl.DateTimeFormat([], { timeZone, dateStyle: "medium" }).formatRange(start, end.getTime() - 1)
    : `${new Intl.DateTimeFormat([], { timeZone, dateStyle: "medium", timeStyle: "short", hourCycle: "h23" }).formatRange(start, end)} ${timeZone}`;
}

/** A file may spell it in any letter case. @param {unknown} value */
export const isOn = (value) => value != null && String(value).toLowerCase() !== "false";
/** @param {Rule} rule */
export const keepsUsage = (rule) => isOn(rule.usage);
/** @param {Rule} rule */
export const algorithmOf = (rule) => rule.algorithm?.toLowerCase() ?? "token_bucket";
/** The numbers that an override or an account gives. @param {string} algorithm @returns {(keyof Numbers)[]} */
export const numbersOf = (algorithm) => (algorithm === "token_bucket" ? ["rate", "burst"] : algorithm === "concurrency" ? ["limit"] : ["rate"]);
/** @param {string} name */
export const capital = (name) => name[0].toUpperCase() + name.slice(1);

/** @param {Rule} rule */
export const modeOf = (rule) => rule.mode?.toLowerCase() ?? "enforce";
/** @param {Rule} rule */
export const actionOf = (rule) => rule.action?.toLowerCase() ?? "limit";
/** @param {Rule} rule */
export const limitText = (rule) => ({ block: "Blocks", exempt: "Exempts" })[actionOf(rule)] ?? numbersText(rule);
