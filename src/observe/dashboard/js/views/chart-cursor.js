// Reads one point off the chart, by pointer or by keyboard, with the reasons for its moves.

import { h } from "../dom.js";
import { counted, rate, timeOfDay } from "../format.js";
import { change, state } from "../state.js";
import { DIRECTIONS, mark } from "./marks.js";
import { withCode } from "./widgets.js";

/** @import { Past, Point } from "../answers" */
/** @import { Scales } from "../scales.js" */
/** @import { Snapshot } from "../state.js" */

const REASONS_SHOWN = 2;
/** Points are closer together than a hand can aim, so a move draws the pointer from this far. */
const SNAP_PIXELS = 5;

/** @param {Point} point */
const movesAt = (point) => DIRECTIONS.reduce((sum, direction) => sum + point.moves[direction], 0);

/**
 * @param {Point[]} points
 * @param {number | null} seconds
 */
function nearest(points, seconds) {
  if (seconds === null || points.length === 0) return undefined;
  /** @param {Point} point */
  const distance = (point) => Math.abs(point.at_seconds - seconds);
  return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
}

/**
 * @param {Past} past
 * @param {Scales} scales
 */
export function cursorHandlers({ points }, { x, secondsAt }) {
  /** @param {PointerEvent & { currentTarget: Element }} event */
  function follow({ clientX, currentTarget }) {
    const offset = clientX - currentTarget.getBoundingClientRect().left;
    const move = nearest(points.filter(movesAt), secondsAt(offset));
    const isNear = move && Math.abs(x(move.at_seconds) - offset) <= SNAP_PIXELS;
    change({ cursor: isNear ? move.at_seconds : secondsAt(offset) });
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const now = nearest(points, state.cursor)?.at_seconds ?? Number.POSITIVE_INFINITY;
    const stops = event.shiftKey ? points.filter(movesAt) : points;
    const targets = new Map([
      ["ArrowLeft", stops.findLast((point) => point.at_seconds < now)],
      ["ArrowRight", stops.find((point) => point.at_seconds > now)],
      ["Home", stops[0]],
      ["End", stops.at(-1)],
    ]);
    if (event.key === "Escape") hide();
    if (!targets.has(event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    change({ cursor: targets.get(event.key)?.at_seconds ?? state.cursor });
  }

  const hide = () => change({ cursor: null });
  /** @param {PointerEvent} event A finger leaves as it lifts, which is when one starts to read. */
  const onpointerleave = (event) => event.pointerType === "touch" || hide();
  return { onpointerdown: follow, onpointermove: follow, onpointerleave, onkeydown, onblur: hide };
}

/**
 * @param {Past} past
 * @param {Scales} scales
 */
export function cursor({ points }, { top, bottom, x, y }) {
  const point = nearest(points, state.cursor);
  if (!point) return null;
  const at = x(point.at_seconds);
  return h(
    "g.cursor",
    {},
    h("line", { x1: at, x2: at, y1: top, y2: bottom }),
    h("circle", { cx: at, cy: y(point.measured), r: 4 }),
  );
}

/**
 * @param {Snapshot} snapshot
 * @param {Scales} scales
 */
export function readout({ status, past, startedAt }, { left, right, x }) {
  const point = nearest(past.points, state.cursor);
  if (!point) return h("div", { role: "status" });
  /** @param {{ at_seconds: number }} event */
  const stepOf = ({ at_seconds }) => Math.floor(at_seconds / past.step_seconds);
  const made = status.decisions.filter((decision) => stepOf(decision) === stepOf(point));
  const reasons = made.slice(0, REASONS_SHOWN);
  const untold = movesAt(point) - reasons.length;
  const figures = {
    Sent: point.measured,
    ...(point.peak > point.measured * 1.01 && { Peak: point.peak }),
    Input: point.input,
    Budget: point.max,
  };
  const side = x(point.at_seconds) > (left + right) / 2 ? "before" : "after";
  const box = h(
    `div.readout.${side}`,
    { style: { "--at": `${x(point.at_seconds)}px` } },
    h("strong", {}, timeOfDay(startedAt + point.at_seconds * 1000)),
    h(
      "dl",
      {},
      Object.entries(figures).flatMap(([name, value]) => [
        h("dt", {}, name),
        h("dd", {}, rate(value)),
      ]),
    ),
    reasons.map(({ direction, fog, reason }) =>
      h("p", {}, mark(direction), " ", h("strong", {}, `${fog}: `), withCode(reason)),
    ),
    untold > 0 && h("p", {}, counted(untold, reasons.length ? "more move" : "move")),
  );
  return h("div", { role: "status" }, box);
}
