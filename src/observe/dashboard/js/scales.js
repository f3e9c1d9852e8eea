// The ranges and ticks of the uplink chart.

/** @import { Snapshot } from "./state.js" */

const LEAST_SECONDS = 30;
const TICK_SECONDS = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200];
const PIXELS_PER_TICK = 90;
/** The margin is for the names of the bounds. */
const LEAST_WIDTH_FOR_MARGIN = 520;
/** A budget, an input or a peak is let off the top before it flattens B by more than these factors. */
const BUDGET_REACH = 8;
const INPUT_REACH = 2.5;
const PEAK_REACH = 2;

/** @typedef {ReturnType<typeof scalesFor>} Scales */

/**
 * @param {Snapshot} snapshot
 * @param {number} width
 * @param {number} height
 */
export function scalesFor({ past, spanSeconds, startedAt }, width, height) {
  const hasMargin = width >= LEAST_WIDTH_FOR_MARGIN;
  const [left, right, top, bottom] = [64, width - (hasMargin ? 76 : 6), 26, height - 24];
  const from = Math.max(0, past.now_seconds - spanSeconds);
  const to = Math.max(past.now_seconds, LEAST_SECONDS);
  const { step, ceiling } = rateRange(past.points);
  return {
    left,
    right,
    top,
    bottom,
    hasMargin,
    ceiling,
    rateTicks: multiples(step, 0, ceiling),
    timeTicks: timeTicks(startedAt, from, to, (right - left) / PIXELS_PER_TICK),
    /** @param {number} seconds */
    x: (seconds) => left + ((seconds - from) / (to - from)) * (right - left),
    /** @param {number} x */
    secondsAt: (x) => from + ((x - left) / (right - left)) * (to - from),
    /** @param {number} rate */
    y: (rate) => bottom - Math.min(rate / ceiling, 100) * (bottom - top),
  };
}

/** @param {Snapshot["past"]["points"]} points */
function rateRange(points) {
  /** @param {"measured" | "peak" | "input" | "max"} figure */
  const highest = (figure) => Math.max(0, ...points.map((point) => point[figure]));
  const [input, budget] = [highest("input"), highest("max")];
  const peak = Math.min(highest("peak"), highest("measured") * PEAK_REACH);
  const traffic = Math.max(peak, input);
  const isBudgetShown = traffic === 0 || budget <= traffic * BUDGET_REACH;
  const needed = Math.max(peak, isBudgetShown ? budget : 0);
  const most = Math.max(needed, Math.min(input, needed * INPUT_REACH), 10) * 1.04;
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = power * ([1, 2, 2.5, 5].find((factor) => power * factor * 5 >= most) ?? 10);
  return { step, ceiling: Math.ceil(most / step) * step };
}

/**
 * At round times of the reader's day.
 * @param {number} startedAt
 * @param {number} from
 * @param {number} to
 * @param {number} most
 */
function timeTicks(startedAt, from, to, most) {
  const step = TICK_SECONDS.find((step) => (to - from) / step <= most) ?? 86_400;
  const start = startedAt / 1000 - new Date(startedAt).getTimezoneOffset() * 60;
  return { step, seconds: multiples(step, start + from, start + to).map((time) => time - start) };
}

/**
 * @param {number} step
 * @param {number} from
 * @param {number} to
 */
function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  const length = Math.floor(to / step) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}
