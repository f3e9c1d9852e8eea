// What needs someone's attention, each with its cause and what follows from it.

import { bytes, compareNames, counted, duration, perSecond, rate, someNames } from "./format.js";
import { isHeadingOver, isUsedUp } from "./views/quota.js";

/** @import { Edge, Fog, Sink, Status, Topic } from "./answers" */
/** @import { Snapshot } from "./state.js" */

/**
 * @typedef {object} Trouble
 * @property {string} key
 * @property {"bad" | "warn"} tone
 * @property {string} section Where there is more about it.
 * @property {string} title
 * @property {string} detail
 * @property {Extent} [extent] If it lies in the past. The reader may dismiss it until there is more of it.
 */

/**
 * @typedef {object} Extent
 * @property {number} count
 * @property {number} at In milliseconds since 1970. It tells a count that began anew from the one before.
 */

const NAMES = 3;
/** An edge that has rejected no row for so long is taken to be mended. */
const MENDED_SECONDS = 3600;
/** Every edge attaches again after a change of job. */
const REATTACH_SECONDS = 3;

/** @param {Topic} topic */
export const strain = (topic) => (topic.p90_seconds ?? 0) / topic.target_seconds;

/**
 * A topic that delivers nothing after a miss has not mended it.
 * @param {Topic} topic
 */
export const isMissing = (topic) =>
  topic.broker !== null && (topic.p90_seconds === null ? topic.miss !== null : strain(topic) > 1);

/** @param {Topic} topic */
export const isUntroubled = (topic) => topic.broker !== null && topic.miss === null;

/** @type {(a: Topic, b: Topic) => number} Those in trouble first. */
export function byConcern(a, b) {
  /** @param {Topic} topic */
  const rank = (topic) =>
    Number(topic.broker !== null && !isMissing(topic)) + Number(isUntroubled(topic));
  return rank(a) - rank(b) || compareNames(a.name, b.name);
}

/**
 * @param {Snapshot} snapshot
 * @returns {Trouble[]}
 */
export function troubles({ status, past, takenAt, startedAt }) {
  const sinceChange =
    past.now_seconds - (status.job_changes.at(-1)?.at_seconds ?? -REATTACH_SECONDS);
  const all = [
    ...ofDisks(status),
    ...ofFogs(status),
    ...ofEdges(status, sinceChange < REATTACH_SECONDS),
    ...ofRejections(status.edges, takenAt),
    ...ofQueries(status),
    ...ofSinks(status.sinks, startedAt),
    ...ofTopics(status.topics.topics, startedAt),
  ];
  return all.sort((a, b) => Number(a.tone === "warn") - Number(b.tone === "warn"));
}

/**
 * One trouble for all of `which`, if there are any.
 * @template {{ name: string }} T
 * @param {T[]} which
 * @param {(names: string, first: T) => Trouble} describe
 */
function about(which, describe) {
  const [first] = which;
  return first ? [describe(someNames(which, NAMES), first)] : [];
}

/** @type {<T>(items: T[], figure: (item: T) => number) => number} */
const sum = (items, figure) => items.reduce((total, item) => total + figure(item), 0);

/** @param {Status} status */
function ofDisks({ full_disk, edges }) {
  return [
    ...about(full_disk === null ? [] : [{ name: full_disk }], (error) => ({
      key: "disk",
      tone: "bad",
      section: "watermarks",
      title: "The cloud's disk is full",
      detail: `No results are written, and rows wait on the edges until there is room: ${error}`,
    })),
    ...about(
      edges.filter((edge) => edge.is_disk_full),
      (names) => ({
        key: "edge disks",
        tone: "bad",
        section: "topology",
        title: `The disk is full on ${names}`,
        detail: "Input there is held back until there is room.",
      }),
    ),
  ];
}

/** @param {Edge[]} edges */
function debts(edges) {
  const queries = someNames([...new Set(edges.flatMap((edge) => edge.owes))], 2 * NAMES);
  if (queries === "") return "";
  return edges.some((edge) => edge.state === "overdue")
    ? `Past \`--max-wait\`, so results go on without those rows. Owed rows: ${queries}.`
    : `Windows wait until \`--max-wait\` has passed. Owed rows: ${queries}.`;
}

/** @param {Status} status */
function ofFogs({ fogs, edges, outlook: { least_budget: least }, uplink_max }) {
  const down = fogs.filter((fog) => !fog.connected);
  const cutOff = Map.groupBy(edges, (edge) => edge.cut_off_by);
  /** @param {Fog[]} group */
  const outage = (group) =>
    about(group, (names, first) => {
      const own = group.flatMap(({ name }) => cutOff.get(name) ?? []);
      const behind = own.filter((edge) => edge.name !== edge.cut_off_by);
      const effect = behind.length > 0 ? `, which cuts off ${someNames(behind, NAMES)}` : "";
      const kept = "Rows that were spooled meanwhile count when the link is back.";
      return {
        key: `down ${first.name}`,
        tone: "bad",
        section: "topology",
        title: `${names} ${group.length > 1 ? "are" : "is"} down${effect}`,
        detail: own.length > 0 ? `${debts(own)} ${kept}` : "No edge is cut off by that.",
      };
    });
  return [
    ...(down.length > NAMES ? outage(down) : down.flatMap((fog) => outage([fog]))),
    ...about(fogs.filter(isUsedUp), (names) => ({
      key: "quota",
      tone: "bad",
      section: "topology",
      title: `Monthly quota used up: ${names}`,
      detail: "The link stays down until the month ends, or the fog has a larger `--uplink-quota`.",
    })),
    ...about(fogs.filter(isHeadingOver), (names) => ({
      key: "quota outlook",
      tone: "warn",
      section: "topology",
      title: `Heading over the monthly quota: ${names}`,
      detail: "At the last day's rate it runs out before the month ends.",
    })),
    ...about(least === null ? [] : [{ name: rate(least) }], (needed) => ({
      key: "budget",
      tone: "warn",
      section: "uplink",
      title: "No placement fits the uplink",
      detail: `With all that fits on the fogs, the job needs ${needed}. The budget is ${rate(uplink_max)}.`,
    })),
  ];
}

/**
 * @param {Status} status
 * @param {boolean} areReattaching
 */
function ofEdges({ edges, queries }, areReattaching) {
  /** @param {Edge["state"]} wanted */
  const away = (wanted) => edges.filter(({ state, cut_off_by }) => state === wanted && !cut_off_by);
  const [overdue, absent] = [away("overdue"), areReattaching ? [] : away("disconnected")];
  const owed = new Set(queries.flatMap((query) => query.owed));
  const slow = edges.filter(({ name, state }) => state === "connected" && owed.has(name));
  const slowNames = new Set(slow.map(({ name }) => name));
  const short = queries.filter((query) => query.owed.some((name) => slowNames.has(name)));
  return [
    ...[overdue, absent].flatMap((group) =>
      about(group, (names, { state }) => ({
        key: state,
        tone: "bad",
        section: "watermarks",
        title: `Away from every fog: ${names}`,
        detail: `${debts(group)} An edge that is not coming back can be forgotten under Watermarks.`,
      })),
    ),
    ...about(slow, (names) => ({
      key: "slow",
      tone: "warn",
      section: "watermarks",
      title: `Connected, but behind the other edges: ${names}`,
      detail: `Past \`--max-wait\`, so windows close early and are corrected. Owed rows: ${someNames(short, 2 * NAMES)}.`,
    })),
  ];
}

/**
 * @param {Edge[]} edges
 * @param {number} takenAt
 */
function ofRejections(edges, takenAt) {
  /** @param {Edge} edge */
  const age = (edge) => edge.seconds_since_rejection ?? Infinity;
  const rejecting = edges.filter((edge) => age(edge) < MENDED_SECONDS);
  const count = sum(rejecting, (edge) => edge.rejected_rows);
  const since = Math.min(...rejecting.map(age));
  rejecting.sort((a, b) => b.rejected_rows - a.rejected_rows);
  return about(rejecting, (names, { name, rejection_reason: reason }) => ({
    key: "rejected",
    tone: "warn",
    section: "watermarks",
    title: `${counted(count, "row")} rejected on ${names}`,
    detail: `The last was ${duration(Math.max(1, Math.round(since)))} ago. \`_rejected.csv\` in the edge's data directory has each. A recent reason on ${name}: ${reason ?? "none has come"}`,
    extent: { count, at: takenAt - since * 1000 },
  }));
}

/** @param {Status} status */
function ofQueries({ queries }) {
  const lacking = queries.filter((query) => query.set_aside_rows > 0);
  return [
    ...about(
      queries.filter((query) => query.stopped !== null),
      (names, { stopped }) => ({
        key: "stopped",
        tone: "bad",
        section: "watermarks",
        title: `Stopped: ${names}`,
        detail: stopped ?? "",
      }),
    ),
    ...about(lacking, (names) => ({
      key: "set aside",
      tone: "warn",
      section: "watermarks",
      title: `Rows came too late to be counted in ${names}`,
      detail: "They are set aside in `_late.csv`.",
      extent: { count: sum(lacking, (query) => query.set_aside_rows), at: 0 },
    })),
  ];
}

/**
 * @param {Sink[]} sinks
 * @param {number} startedAt
 */
function ofSinks(sinks, startedAt) {
  const named = sinks.map((sink) => ({ ...sink, name: sink.query }));
  const stuck = named.filter(
    (sink) => sink.stalled !== null || sink.queued_bytes > sink.limit_bytes / 2,
  );
  stuck.sort((a, b) => b.queued_bytes / b.limit_bytes - a.queued_bytes / a.limit_bytes);
  const refused = named.filter((sink) => sink.dead_letters > 0);
  const letters = sum(refused, (sink) => sink.dead_letters);
  return [
    ...about(stuck, (names, { target, stalled, queued_bytes: queued, limit_bytes: limit }) => {
      const isFull = queued >= limit;
      const cause = stalled === null ? "takes rows too slowly" : `takes no rows (${stalled})`;
      const effect = isFull
        ? "That holds back every query."
        : "When it is full, it holds back every query.";
      return {
        key: "queue",
        tone: isFull ? "bad" : "warn",
        section: "results",
        title: `The sink queue is ${isFull ? "full" : "filling"} for ${names}`,
        detail: `${target} ${cause}. Its queue holds ${bytes(queued)} of ${bytes(limit)}. ${effect}`,
      };
    }),
    ...about(refused, (names, { target, query }) => ({
      key: "dead letters",
      tone: "warn",
      section: "results",
      title: `${counted(letters, "row")} of ${names} could not be delivered`,
      detail: `Those that ${target} refused are in \`_${query}.dead.csv\`.`,
      extent: { count: letters, at: startedAt },
    })),
  ];
}

/** @param {Topic} topic */
function describeMiss(topic) {
  const { name, broker, p90_seconds: p90, target_seconds: target, rate, miss } = topic;
  if (p90 !== null && p90 > target) {
    return `${name} has a p90 of ${duration(p90)} against ${duration(target)}, at ${perSecond(rate)} on ${broker}.`;
  }
  const since =
    p90 === null
      ? "No message has been delivered of late."
      : "It has only just begun to meet that.";
  return `${name} had a p90 of ${duration(miss?.p90_seconds ?? 0)} against ${duration(target)}. ${since}`;
}

/**
 * @param {Topic[]} topics
 * @param {number} startedAt
 */
function ofTopics(topics, startedAt) {
  const missed = topics.filter(({ broker, miss }) => broker !== null && miss !== null);
  missed.sort((a, b) => strain(b) - strain(a));
  const lastMiss = Math.max(...missed.map(({ miss }) => miss?.at_seconds ?? 0));
  return [
    ...about(
      topics.filter((topic) => topic.broker === null),
      (names) => ({
        key: "no broker",
        tone: "bad",
        section: "topics",
        title: `No broker for ${names}`,
        detail: "A topic delivers nothing until a fog is up to take it.",
      }),
    ),
    ...about(missed, (names, worst) => ({
      key: "missed",
      tone: missed.some(isMissing) ? "bad" : "warn",
      section: "topics",
      title: `Latency target missed: ${names}`,
      detail: describeMiss(worst),
      ...(strain(worst) <= 1 && { extent: { count: 0, at: startedAt + lastMiss * 1000 } }),
    })),
  ];
}
