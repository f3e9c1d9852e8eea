// Keeps the snapshot fresh. One refresh runs at a time, so an old answer never replaces a newer one.

import { Refusal, reasonFor, request } from "./api.js";
import { change, state } from "./state.js";
import { byConcern, isUntroubled } from "./troubles.js";

/** @import { Catalog, Graph, LatencyPast, Past, Rows, Status, Topic } from "./answers" */
/** @import { Snapshot } from "./state.js" */

const INTERVAL_MS = 1000;
/** An answer's delay must not make the times on the page jitter. */
const CLOCK_SLACK_MS = 3000;
const MOST_ROWS = "1000";

/** @type {"all" | "choices" | null} */
let wanted = "all";
let wake = () => {};

/** Asks at once, even while paused. */
export function refreshNow() {
  wanted = "all";
  wake();
}

/**
 * Shows another span, query or topic. While paused, the page stays at the moment of the pause.
 * @param {Partial<typeof state>} choices
 */
export function choose(choices) {
  change(choices);
  wanted ??= "choices";
  wake();
}

export async function keepRefreshing() {
  for (;;) {
    if (wanted || !(state.paused || state.needsToken || document.hidden)) {
      const held = state.paused && wanted === "choices" ? state.snapshot : null;
      wanted = null;
      change(await refresh(held).catch(failed));
    }
    if (wanted) continue;
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, INTERVAL_MS);
    });
  }
}

/** @param {Snapshot | null} held */
async function refresh(held) {
  const wasLeading = state.snapshot !== null && state.outage === null && !state.isStandby;
  if (!wasLeading) {
    /** @type {{ role: string }} */
    const { role } = await request(["role"]);
    if (role === "standby") return { isStandby: true, outage: null, needsToken: false };
  }
  const snapshot = await (held
    ? withChoices(held)
    : takeSnapshot(wasLeading ? state.snapshot : null));
  const isMended = !wasLeading && state.outcome?.failed;
  return {
    snapshot,
    outage: null,
    isStandby: false,
    needsToken: false,
    ...(isMended && { outcome: null }),
  };
}

/** @param {unknown} error */
function failed(error) {
  const needsToken = error instanceof Refusal && error.status === 401;
  return { needsToken, isStandby: false, outage: needsToken ? null : reasonFor(error) };
}

/**
 * @param {Snapshot | null} last Unless the cloud may have restarted since.
 * @returns {Promise<Snapshot>}
 */
async function takeSnapshot(last) {
  /** @type {Status} */
  const status = await request(["status"]);
  // A topic stays with its last broker if there is no other, but that serves nobody.
  const up = new Set(
    status.topics.brokers.flatMap(({ name, connected }) => (connected ? name : [])),
  );
  for (const topic of status.topics.topics) if (!up.has(topic.broker ?? "")) topic.broker = null;
  const jobKey = `${status.job} ${status.job_changes.at(-1)?.at_seconds}`;
  const known = last?.jobKey === jobKey ? last : null;
  /** @type {[Graph, Catalog, Awaited<ReturnType<typeof chosenParts>>]} */
  const [graph, catalog, chosen] = await Promise.all([
    known?.graph ?? request(["job", "graph"]),
    known?.catalog ?? request(["job", "catalog"]),
    chosenParts(status, 0),
  ]);
  // The job changed between two answers, so the cuts are not of this graph.
  if (graph.fingerprint !== status.job) return takeSnapshot(null);
  const takenAt = Date.now();
  const start = takenAt - chosen.past.now_seconds * 1000;
  const isSameRun = last && Math.abs(start - last.startedAt) < CLOCK_SLACK_MS;
  const startedAt = isSameRun ? last.startedAt : start;
  return { status, graph, catalog, jobKey, ...chosen, takenAt, startedAt };
}

/**
 * @param {Snapshot} held
 * @returns {Promise<Snapshot>}
 */
async function withChoices(held) {
  const chosen = await chosenParts(held.status, Math.ceil((Date.now() - held.takenAt) / 1000));
  const { now_seconds } = held.past;
  const points = chosen.past.points.filter(({ at_seconds }) => at_seconds <= now_seconds);
  const latency = chosen.latency && {
    ...chosen.latency,
    now_seconds,
    points: chosen.latency.points.filter(([at]) => at <= now_seconds),
  };
  return {
    ...held,
    spanSeconds: chosen.spanSeconds,
    past: { ...chosen.past, now_seconds, points },
    results: chosen.results?.query === held.results?.query ? held.results : chosen.results,
    latency,
  };
}

/**
 * @param {Status} status
 * @param {number} moreSeconds How far the histories must reach beyond the span.
 */
async function chosenParts({ queries, topics: { topics } }, moreSeconds) {
  const { spanSeconds } = state;
  const span = `${spanSeconds + moreSeconds}s`;
  const query = (queries.find(({ name }) => name === state.query) ?? queries[0])?.name;
  const topic = chartedTopic(topics)?.name;
  /** @type {[Past, Rows | null, LatencyPast | null]} */
  const [past, rows, latency] = await Promise.all([
    request(["history", span]),
    query ? unlessGone(["queries", query, "results"], { rows: MOST_ROWS }) : null,
    topic ? unlessGone(["topics", "history", span], { topic }) : null,
  ]);
  return {
    spanSeconds,
    past,
    results: rows && query ? { ...rows, query } : null,
    latency: latency && topic ? { ...latency, topic } : null,
  };
}

/**
 * One that was in trouble stays, so that its recovery can be seen.
 * @param {Topic[]} topics
 */
function chartedTopic(topics) {
  /** @param {string | null | undefined} wanted */
  const named = (wanted) => topics.find(({ name }) => name === wanted);
  const [worst] = topics.toSorted(byConcern);
  const last = worst && isUntroubled(worst) ? named(state.snapshot?.latency?.topic) : undefined;
  return named(state.topic) ?? last ?? worst;
}

/**
 * `null` if it has just been cancelled.
 * @template T
 * @param {string[]} path
 * @param {Record<string, string>} parameters
 * @returns {Promise<T | null>}
 */
async function unlessGone(path, parameters) {
  try {
    return await request(path, { parameters });
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return null;
    throw error;
  }
}
