// How far each query has come in event time, which edges it waits for, and what came late.

import { forgetEdge } from "../commands.js";
import { h } from "../dom.js";
import { bytes, compareNames, counted, duration, eventTime, someNames, whole } from "../format.js";
import { heading, meter, scroller, withCode } from "./widgets.js";

/** @import { Edge, Query, Status } from "../answers" */
/** @import { Snapshot } from "../state.js" */

const EDGES_SHOWN = 6;
const IRREGULARS_SHOWN = 50;

/** @param {Snapshot} snapshot */
export function watermarks({ status }) {
  const queries = status.queries.map((query) => {
    const [tone, reason] = holdUp(query, status);
    return h(
      "li",
      { key: query.name },
      h("strong.name", {}, query.name),
      h("time", {}, query.watermark !== null && eventTime(query.watermark)),
      h(`p.${tone}`, {}, withCode(reason)),
      completeness(query),
      corrections(query),
    );
  });
  return [
    heading("Watermarks", "Windows close as edges pass them, and late rows correct them"),
    scroller("Each query's watermark", h("ul.holds", {}, queries)),
    laggards(status.edges),
    irregulars(status.edges),
    h("p.note", {}, `The journal for corrections holds ${bytes(status.journal_bytes)}.`),
  ];
}

/** @param {Query} query */
function completeness({ complete_through, owed }) {
  return sentences(owed.length > 0 ? "warn" : "idle", [
    complete_through !== null && `Complete through ${eventTime(complete_through)}.`,
    owed.length > 0 && `Owed the rows of ${someNames(owed, 3)}.`,
  ]);
}

/** @param {Query} query */
function corrections({ late_rows, set_aside_rows, corrections, awaits_correction }) {
  const counts = `${counted(late_rows, "late row")}, ${counted(corrections, "correction")}.`;
  return sentences(set_aside_rows > 0 ? "bad" : "idle", [
    late_rows + corrections > 0 && counts,
    awaits_correction && "A correction is due.",
    set_aside_rows > 0 && `${counted(set_aside_rows, "row")} set aside in \`_late.csv\`.`,
  ]);
}

/**
 * @param {import("./widgets.js").Tone} tone
 * @param {(string | false)[]} parts
 */
function sentences(tone, parts) {
  const text = parts.filter(Boolean).join(" ");
  return text !== "" && h("p", { class: tone }, withCode(text));
}

/**
 * The edges that have had the most rejected rows, and then the most late ones.
 * @param {Edge[]} edges
 */
function irregulars(edges) {
  const all = edges.filter(({ late_rows, rejected_rows }) => late_rows + rejected_rows > 0);
  const rows = all
    .sort((a, b) => b.rejected_rows - a.rejected_rows || b.late_rows - a.late_rows)
    .slice(0, IRREGULARS_SHOWN)
    .sort((a, b) => compareNames(a.name, b.name))
    .map(({ name, late_rows, rejected_rows, rejection_reason: reason }) =>
      h(
        "li",
        { key: name },
        h("span.name", {}, name),
        h("span.figure", {}, `${whole(late_rows)} late, ${whole(rejected_rows)} rejected`),
        reason !== null && h("p.idle", {}, withCode(`A recent reason: ${reason}`)),
      ),
    );
  if (rows.length === 0) return null;
  const title = "Late and rejected rows";
  const of =
    all.length > rows.length && ` (the worst ${rows.length} of ${whole(all.length)} edges)`;
  return h("div", { key: title }, h("h3", {}, title, of), scroller(title, h("ul.holds", {}, rows)));
}

/**
 * @param {Query} query
 * @param {Status} status
 * @returns {[import("./widgets.js").Tone, string]}
 */
function holdUp({ stopped, at_edge, watermark, held_by }, { edges, expected_edges, done }) {
  if (stopped !== null) return ["bad", `Stopped: ${stopped}`];
  if (at_edge) return ["idle", "It runs on each edge, by that edge's own time."];
  if (done) return ["idle", "All input has ended, and every window is written."];
  if (edges.length === 0) return ["warn", "Waiting for the first edge to join."];
  if (watermark === null && edges.length < expected_edges) {
    const joined = `${whole(edges.length)} of ${whole(expected_edges)}`;
    return ["warn", `Waiting for the expected edges: ${joined} joined.`];
  }
  const holder = edges.find(({ name }) => name === held_by);
  if (!holder) return ["idle", "No edge holds it back."];
  if (holder.cut_off_by) {
    return ["bad", `Held by \`${holder.name}\`, because \`${holder.cut_off_by}\` is down.`];
  }
  if (holder.state === "disconnected") {
    return ["bad", `Held by \`${holder.name}\`, which is disconnected.`];
  }
  if (watermark === null) return ["warn", `Waiting for an event time from \`${holder.name}\`.`];
  return ["idle", `Follows \`${holder.name}\`, the slowest edge.`];
}

/**
 * The edges that matter most, in an order that stays still as they overtake one another.
 * @param {Edge[]} edges
 */
function laggards(edges) {
  const awaited = edges.filter(({ state }) => state !== "forgotten" && state !== "finished");
  if (awaited.length === 0) return null;
  const times = awaited.flatMap(({ watermark }) => watermark ?? []);
  const [first, last] = [Math.max(...times), Math.min(...times)];
  /** @param {Edge} edge */
  const time = ({ watermark }) => watermark ?? Number.MIN_SAFE_INTEGER;
  /** @param {Edge} edge */
  const presence = ({ state }) => Number(state === "connected");
  const rows = awaited
    .toSorted((a, b) => presence(a) - presence(b) || time(a) - time(b))
    .slice(0, EDGES_SHOWN)
    .sort((a, b) => presence(a) - presence(b) || compareNames(a.name, b.name))
    .map((edge) => laggard(edge, first, last));
  const of = awaited.length > EDGES_SHOWN ? ` (${EDGES_SHOWN} of ${whole(awaited.length)})` : "";
  return h("div", {}, h("h3", {}, `Behind the leading edge${of}`), h("ul.lags", {}, rows));
}

/**
 * @param {Edge} edge
 * @param {number} first The highest watermark of any edge.
 * @param {number} last The lowest.
 */
function laggard({ name, state, watermark, cut_off_by }, first, last) {
  const isAway = state !== "connected";
  const lag = first - (watermark ?? first);
  const question = `Stop expecting rows from ${name}? If it returns, its rows still count.`;
  const onclick = () => confirm(question) && forgetEdge(name);
  const forget = { type: "button", "aria-label": `Forget ${name}`, onclick };
  return h(
    "li",
    { key: name, class: isAway && "bad" },
    h("span.name", {}, name),
    meter(lag > 0 ? lag / (first - last) : 0, isAway ? "bad" : "idle"),
    h("span.figure", {}, watermark === null ? "no time yet" : duration(lag / 1e6)),
    cut_off_by ? h("span.note", {}, "cut off") : isAway && h("button.small", forget, "Forget"),
  );
}
