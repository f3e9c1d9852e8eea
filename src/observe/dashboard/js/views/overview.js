// The top of the page: what needs someone's attention, and the headline figures.

import { h } from "../dom.js";
import { bytes, counted, percent, rate, whole } from "../format.js";
import { change } from "../state.js";
import { keep, recall } from "../storage.js";
import { isMissing, troubles } from "../troubles.js";
import { tally } from "./topics.js";
import { waitingBytes } from "./topology.js";
import { withCode } from "./widgets.js";

/** @import { Status } from "../answers" */
/** @import { Snapshot } from "../state.js" */

/** One moment is worked out anew from each answer, and so varies by its delay. */
const SAME_MOMENT_MS = 3000;

/** @param {import("../troubles.js").Trouble} trouble */
function isDismissed({ key, extent }) {
  const [count, at = 0] = recall(`seen ${key}`)?.split(" ").map(Number) ?? [];
  return extent !== undefined && extent.count === count && extent.at < at + SAME_MOMENT_MS;
}

/** @param {Snapshot} snapshot */
export const openTroubles = (snapshot) => troubles(snapshot).filter((own) => !isDismissed(own));

/** @param {Snapshot} snapshot */
export function attention(snapshot) {
  const items = openTroubles(snapshot).map(({ key, tone, section, title, detail, extent }) => {
    const onclick = () => {
      keep(`seen ${key}`, `${extent?.count} ${extent?.at}`);
      change({});
    };
    return h(
      `li.${tone}`,
      { key },
      h("div", {}, h("a", { href: `#${section}` }, title), h("p", {}, withCode(detail))),
      extent && h("button.small", { type: "button", onclick }, "Dismiss"),
    );
  });
  return items.length > 0 ? [h("ul.faults", {}, items)] : [];
}

/** @param {Snapshot} snapshot */
export function overview({ status }) {
  const tiles = [uplink, savings, fogs, edges, moves, output].map((figure) => figure(status));
  return [h("dl.tiles", {}, tiles)];
}

/**
 * @param {string} name
 * @param {string} value
 * @param {string} note
 * @param {import("./widgets.js").Tone | false} [tone]
 */
function tile(name, value, note, tone) {
  const parts = [h("dt", {}, name), h("dd.value", {}, value), h("dd.note", {}, note)];
  return h("div.card", { class: tone }, parts);
}

/** @param {Status} status */
function uplink({ outlook, uplink_max: max, fogs }) {
  const sent = new Map(outlook.fogs.map((fog) => [fog.name, fog.measured]));
  const waiting = fogs.reduce((sum, fog) => sum + waitingBytes(fog, sent.get(fog.name)), 0);
  const note = `${rate(outlook.measured)} of ${rate(max)}${waiting > 0 ? `, ${bytes(waiting)} queued` : ""}`;
  if (outlook.measured > max) return tile("Uplink", "Over budget", note, "bad");
  return tile("Uplink", "Within budget", note, waiting > 0 ? "warn" : "good");
}

/**
 * What the operators on the fogs make of their input. Rows that only wait are not saved.
 * @param {Status} status
 */
function savings({ outlook }) {
  const input = outlook.fogs.reduce((sum, fog) => sum + fog.input, 0);
  const saved = outlook.fogs.reduce((sum, fog) => sum + fog.saved, 0);
  if (input < 1) return tile("Kept off the uplink", "–", "no rows are arriving");
  const name = saved / input < -0.005 ? "Added to the uplink" : "Kept off the uplink";
  return tile(name, percent(Math.abs(saved) / input), `of ${rate(input)} of input`);
}

/** @param {Status} status */
function fogs({ fogs }) {
  const up = fogs.filter((fog) => fog.connected);
  const working = up.filter((fog) => fog.cut.length > 0).length;
  const note = fogs.length ? `${whole(working)} with operators` : "none has joined";
  return tile("Fogs up", outOf(up.length, fogs.length), note, up.length < fogs.length && "bad");
}

/** @param {Status} status */
function edges({ edges, expected_edges }) {
  const byState = Map.groupBy(edges, (edge) => (edge.cut_off_by ? "cut off" : edge.state));
  const others = [...byState].filter(([state]) => state !== "connected");
  const notes = others.map(([state, { length }]) => `${whole(length)} ${state}`);
  const awaited = expected_edges - edges.length;
  if (awaited > 0) notes.push(`${whole(awaited)} yet to join`);
  const value = outOf(byState.get("connected")?.length ?? 0, edges.length);
  const note = edges.length ? notes.join(", ") || "all connected" : "none has joined";
  const isBad = edges.some(({ state }) => state === "disconnected" || state === "overdue");
  return tile("Edges connected", value, note, isBad && "bad");
}

/** @param {Status} status */
function moves({ moves, topics }) {
  const total = moves.replicate + moves.withdraw + moves.adjust + topics.moves;
  const note = topics.moves
    ? `with ${counted(topics.moves, "topic move")}`
    : "since the cloud started";
  return tile("Moves", whole(total), note);
}

/** @param {Status} status */
function output({ queries, done, topics: { topics } }) {
  if (queries.length === 0 && topics.length > 0) {
    const isWell = topics.every((topic) => topic.broker !== null && !isMissing(topic));
    return tile("Topics", whole(topics.length), tally(topics), !isWell && "bad");
  }
  const rows = queries.reduce((sum, query) => sum + query.rows, 0);
  return tile("Result rows", whole(rows), done ? "all input has ended" : "since the cloud started");
}

/**
 * @param {number} part
 * @param {number} all
 */
function outOf(part, all) {
  return all === 0 ? "0" : `${whole(part)} of ${whole(all)}`;
}
