// Quantities and times as text, in the units that the commands use.

/** @typedef {[name: string, size: number]} Unit */

/** @type {Unit[]} */
const BYTES = [
  ["TB", 1e12],
  ["GB", 1e9],
  ["MB", 1e6],
  ["KB", 1e3],
];
/** @type {Unit[]} */
const SECONDS = [
  ["d", 86_400],
  ["h", 3_600],
  ["min", 60],
  ["s", 1],
  ["ms", 1e-3],
  ["µs", 1e-6],
];

const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const timesOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

/** Puts `fog-2` before `fog-10`. */
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

/**
 * @param {number} value
 * @param {Unit[]} units
 * @param {string} base
 */
function scaled(value, units, base) {
  const rounded = Number(value.toPrecision(3));
  const [name, size] = units.find(([, size]) => rounded >= size) ?? [base, 1];
  return `${Number((value / size).toPrecision(3))}\u00a0${name}`;
}

/** @param {number} count */
export const bytes = (count) => scaled(Math.round(count), BYTES, "B");

/** @param {number} bytesPerSecond */
export const rate = (bytesPerSecond) => `${bytes(bytesPerSecond)}/s`;

/** @param {number} seconds */
export const duration = (seconds) => scaled(seconds, SECONDS, "s");

/** @param {number} number */
export const whole = (number) => wholeNumbers.format(number);

/** @param {number} messages */
export const perSecond = (messages) =>
  `${messages < 10 ? messages.toFixed(1) : whole(messages)} a second`;

/** @param {number} share */
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${whole(share * 100)}%`);

/**
 * @param {number} count
 * @param {string} noun One that takes an `s`.
 */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @param {({ name: string } | string)[]} items
 * @param {number} most
 */
export function someNames(items, most) {
  const shown = items.slice(0, most).map((item) => (typeof item === "string" ? item : item.name));
  const rest = items.length - shown.length;
  return shown.join(", ") + (rest > 0 ? ` and ${whole(rest)} more` : "");
}

/**
 * In the reader's time zone.
 * @param {number} milliseconds Since 1970.
 */
export const timeOfDay = (milliseconds) => timesOfDay.format(milliseconds);

/**
 * As the job's own timestamps are written, with no time zone.
 * @param {number} microseconds Since 1970.
 */
export function eventTime(microseconds) {
  const date = new Date(Math.floor(microseconds / 1000));
  if (Number.isNaN(date.getTime())) return "out of range";
  return date.toISOString().replace("T", " ").slice(0, -5);
}
