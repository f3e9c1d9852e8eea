// The uplink's traffic over time, against its bounds and the fogs' input, with the moves marked.

import { h } from "../dom.js";
import { counted, rate, timeOfDay } from "../format.js";
import { scalesFor } from "../scales.js";
import { cursor, cursorHandlers, readout } from "./chart-cursor.js";
import { DIRECTIONS, MARKS, mark, VERBS } from "./marks.js";

/** @import { Point } from "../answers" */
/** @import { Scales } from "../scales.js" */
/** @import { Snapshot } from "../state.js" */

/** Moves that are closer than this share a mark. */
const MARK_PIXELS = 9;
/** Over the plot. They differ so that a move does not hide the one that undoes it. */
const MARK_HEIGHTS = { replicate: 8, adjust: 13, withdraw: 19 };

/**
 * @param {Snapshot} snapshot
 * @param {number} width
 */
export function chart(snapshot, width) {
  const { status, past } = snapshot;
  const height = width < 520 ? 220 : 260;
  const scales = scalesFor(snapshot, width, height);
  const label =
    `The uplink carries ${rate(status.outlook.measured)}, against a budget of ${rate(status.uplink_max)}. ` +
    "The arrow keys read earlier values.";
  const drawing = h(
    "svg",
    {
      width,
      height,
      role: "img",
      "aria-label": label,
      tabindex: 0,
      ...cursorHandlers(past, scales),
    },
    axes(snapshot, scales),
    past.points.length > 0 && curves(past.points, scales),
    moves(past.points, scales),
    bounds(snapshot, scales),
    cursor(past, scales),
  );
  return h("div.chart", {}, drawing, readout(snapshot, scales));
}

export function legend() {
  const lines = Object.entries({
    measured: "sent",
    input: "input to the fogs",
    band: "minimum to budget",
  });
  return h(
    "ul.legend",
    {},
    lines.map(([kind, name]) => h("li", {}, h(`span.swatch.${kind}`), name)),
    DIRECTIONS.map((direction) => h("li", {}, mark(direction), `a fog ${VERBS[direction]}`)),
  );
}

/**
 * @param {Snapshot} snapshot
 * @param {Scales} scales
 */
function axes({ startedAt }, { left, right, bottom, x, y, rateTicks, timeTicks }) {
  const rates = rateTicks.flatMap((tick) => [
    h("line", { x1: left, x2: right, y1: y(tick), y2: y(tick) }),
    h("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, tick ? rate(tick) : "0"),
  ]);
  const times = timeTicks.seconds
    .filter((seconds) => x(seconds) < right - 20)
    .map((seconds) => {
      const time = timeOfDay(Math.round(startedAt / 1000 + seconds) * 1000);
      const text = timeTicks.step < 60 ? time : time.slice(0, -3);
      return h("text", { x: x(seconds), y: bottom + 17, "text-anchor": "middle" }, text);
    });
  return h("g.axes", {}, rates, times);
}

/**
 * @param {Point[]} points
 * @param {Scales} scales
 */
function curves(points, { left, right, top, bottom, x, y }) {
  /** @type {(seconds: number, rate: number) => string} */
  const at = (seconds, rate) => `${x(seconds).toFixed(1)},${y(rate).toFixed(1)}`;
  /** @param {"measured" | "peak" | "input"} figure */
  const line = (figure) => points.map((point) => at(point.at_seconds, point[figure]));
  /**
   * A bound holds until it is changed, and across the whole chart.
   * @param {"min" | "max"} bound
   */
  const steps = (bound) =>
    points.flatMap((point, index) => {
      const next = points[index + 1];
      const ends = [index ? x(point.at_seconds) : left, next ? x(next.at_seconds) : right];
      return ends.map((end) => `${end.toFixed(1)},${y(point[bound]).toFixed(1)}`);
    });
  /** @type {(kind: string, corners: string[], clip?: string) => import("../dom.js").Shape} */
  const path = (kind, corners, clip) =>
    h("path", { class: kind, d: `M${corners.join("L")}`, "clip-path": clip && `url(#${clip})` });

  const [min, max, measured] = [steps("min"), steps("max"), line("measured")];
  const feet = [points.at(-1), points[0]].map((point) => at(point?.at_seconds ?? 0, 0));
  const area = [...measured, ...feet];
  const plot = { x: left, y: top, width: right - left + 2, height: bottom - top + 2 };
  return h(
    "g",
    { "clip-path": "url(#plot)" },
    h("clipPath", { id: "plot" }, h("rect", plot)),
    h("clipPath", { id: "excess" }, path("", [...max, `${right},0`, `${left},0`])),
    path("band", [...max, ...min.toReversed()]),
    path("area", area),
    path("area excess", area, "excess"),
    path("bound", min),
    path("bound", max),
    path("input", line("input")),
    path("peak", [...line("peak"), ...measured.toReversed()]),
    path("measured", measured),
    path("measured excess", measured, "excess"),
  );
}

/**
 * @param {Snapshot} snapshot
 * @param {Scales} scales
 */
function bounds({ status: { uplink_min: min, uplink_max: max } }, scales) {
  const { left, right, top, ceiling, hasMargin, y } = scales;
  if (max > ceiling) {
    const text = `↑ budget: ${rate(max)}`;
    return h("g.bounds", {}, h("text", { x: left + 6, y: top + 14 }, text));
  }
  /** @type {(bound: number, text: string) => import("../dom.js").Shape} */
  const label = (bound, text) => h("text", { x: right + 8, y: y(bound) + 4 }, text);
  const isApart = y(min) - y(max) > 12;
  return hasMargin && h("g.bounds", {}, label(max, "budget"), isApart && label(min, "minimum"));
}

/**
 * @param {Point[]} points
 * @param {Scales} scales
 */
function moves(points, { top, bottom, x }) {
  const marks = DIRECTIONS.flatMap((direction) => {
    /** @type {{ at: number, count: number }[]} */
    const bunches = [];
    for (const { at_seconds, moves } of points.filter((point) => point.moves[direction] > 0)) {
      const last = bunches.at(-1);
      if (last && x(at_seconds) - last.at < MARK_PIXELS) last.count += moves[direction];
      else bunches.push({ at: x(at_seconds), count: moves[direction] });
    }
    return bunches.map(({ at, count }) =>
      h(
        `g.move.${direction}`,
        {
          transform: `translate(${at.toFixed(1)} ${top - MARK_HEIGHTS[direction]})`,
          "aria-label": `${direction}: ${counted(count, "move")}`,
        },
        h("line", { y1: 6, y2: bottom - top + MARK_HEIGHTS[direction] }),
        h("path", { d: MARKS[direction] }),
      ),
    );
  });
  return h("g", {}, marks);
}
