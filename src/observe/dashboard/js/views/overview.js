// The headline figures, and the faults that need someone's attention.

import { h } from "../dom.js";
import { counted, percent, rate, someNames, whole } from "../format.js";
import { isHeadingOver, isUsedUp } from "./quota.js";
import { isMissing } from "./topics.js";

/** @import { Status } from "../answers" */
/** @import { Snapshot } from "../state.js" */

/** @param {Snapshot} snapshot */
export function overview({ status }) {
  const tiles = [uplink, input, fogs, edges, moves, output].map((figure) => figure(status));
  const problems = faults(status).map(([section, text]) =>
    h("li", { key: text }, h("a", { href: `#${section}` }, text)),
  );
  return [h("dl.tiles", {}, tiles), problems.length > 0 && h("ul.faults", {}, problems)];
}

/**
 * @param {string} name
 * @param {string} value
 * @param {string} note
 * @param {boolean} [isBad]
 */
function tile(name, value, note, isBad) {
  const parts = [h("dt", {}, name), h("dd.value", {}, value), h("dd.note", {}, note)];
  return h("div.card", { class: isBad && "bad" }, parts);
}

/** @param {Status} status */
function uplink({ outlook: { measured }, uplink_max: max }) {
  const note = `${percent(measured / max)} of ${rate(max)}`;
  return tile("Uplink B", rate(measured), note, measured > max);
}

/** @param {Status} status */
function input({ outlook }) {
  const total = outlook.fogs.reduce((sum, fog) => sum + fog.input, 0);
  const saved = Math.max(0, 1 - outlook.measured / total);
  const note = total >= 1 ? `${percent(saved)} kept off the uplink` : "no rows are arriving";
  return tile("Input to the fogs", rate(total), note);
}

/** @param {Status} status */
function fogs({ fogs }) {
  const up = fogs.filter((fog) => fog.connected);
  const working = up.filter((fog) => fog.cut.length > 0).length;
  const note = fogs.length ? `${whole(working)} with operators` : "none has joined";
  return tile("Fogs up", outOf(up.length, fogs.length), note, up.length < fogs.length);
}

/** @param {Status} status */
function edges({ edges, expected_edges }) {
  const byState = Map.groupBy(edges, (edge) => edge.state);
  const others = [...byState].filter(([state]) => state !== "connected");
  const notes = others.map(([state, { length }]) => `${whole(length)} ${state}`);
  const awaited = expected_edges - edges.length;
  if (awaited > 0) notes.push(`${whole(awaited)} yet to join`);
  const value = outOf(byState.get("connected")?.length ?? 0, edges.length);
  const note = edges.length ? notes.join(", ") || "all connected" : "none has joined";
  const isBad = byState.has("disconnected") || byState.has("overdue");
  return tile("Edges connected", value, note, isBad);
}

/** @param {Status} status */
function moves({ moves, policy, topics }) {
  const total = moves.replicate + moves.withdraw + moves.adjust + topics.moves;
  const note = topics.moves ? `with ${counted(topics.moves, "topic move")}` : `policy ${policy}`;
  return tile("Moves", whole(total), note);
}

/** @param {Status} status */
function output({ queries, done, topics: { topics } }) {
  if (queries.length === 0 && topics.length > 0) {
    const missing = topics.filter(isMissing).length;
    const note = missing ? `${whole(missing)} over target` : "none over target";
    return tile("Topics", whole(topics.length), note, missing > 0);
  }
  const rows = queries.reduce((sum, query) => sum + query.rows, 0);
  const source = `from ${whole(queries.length)} ${queries.length === 1 ? "query" : "queries"}`;
  return tile("Result rows", whole(rows), done ? "all input has ended" : source);
}

/**
 * @param {number} part
 * @param {number} all
 */
function outOf(part, all) {
  return all === 0 ? "0" : `${whole(part)} of ${whole(all)}`;
}

/**
 * Only lasting ones, because each moves the rest of the page.
 * @param {Status} status
 */
function faults({ fogs, edges, queries, sinks }) {
  const down = fogs.filter((fog) => !fog.connected);
  const away = edges.filter((edge) => edge.state === "disconnected");
  const overdue = edges.filter((edge) => edge.state === "overdue");
  const lacking = queries.filter((query) => query.set_aside_rows > 0);
  const stopped = queries.filter((query) => query.stopped !== null);
  const receivers = sinks.map((sink) => ({ ...sink, name: sink.target }));
  const stalled = receivers.filter((sink) => sink.stalled !== null);
  const full = receivers.filter((sink) => sink.queued_bytes >= sink.limit_bytes);
  const refusing = receivers.filter((sink) => sink.dead_letters > 0);
  /** @type {[section: string, what: string, which: { name: string }[]][]} */
  const kinds = [
    ["topology", `${counted(down.length, "fog")} down`, down],
    ["topology", "Monthly quota used up", fogs.filter(isUsedUp)],
    ["topology", "Heading over the monthly quota", fogs.filter(isHeadingOver)],
    ["watermarks", `Windows wait for ${counted(away.length, "absent edge")}`, away],
    ["watermarks", `Results lack the rows of ${counted(overdue.length, "absent edge")}`, overdue],
    ["watermarks", "Late rows were set aside in _late.csv for", lacking],
    ["watermarks", "Stopped", stopped],
    ["results", "Rows wait in a queue for", stalled],
    ["results", "Every query is held back by the full queue for", full],
    ["results", "Rows went to a dead-letter file instead of", refusing],
  ];
  return kinds
    .filter(([, , which]) => which.length > 0)
    .map(([section, what, which]) => [section, `${what}: ${someNames(which, 3)}`]);
}
