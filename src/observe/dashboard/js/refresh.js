// Keeps the snapshot fresh. One refresh runs at a time, so an old answer never replaces a newer one.

import { Refusal, reasonFor, request } from "./api.js";
import { change, state } from "./state.js";

/** @import { Graph, Past, Rows, Status } from "./answers" */
/** @import { Snapshot } from "./state.js" */

const INTERVAL_MS = 1000;
/** An answer's delay must not make the times on the page jitter. */
const CLOCK_SLACK_MS = 3000;

let isWanted = true;
let wake = () => {};

/** Asks at once, even while paused. */
export function refreshNow() {
  isWanted = true;
  wake();
}

export async function keepRefreshing() {
  for (;;) {
    if (isWanted || !(state.paused || state.needsToken || document.hidden)) {
      isWanted = false;
      change(await takeSnapshot().then(succeeded, failed));
    }
    if (isWanted) continue;
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, INTERVAL_MS);
    });
  }
}

/** @param {Snapshot} snapshot */
function succeeded(snapshot) {
  return { snapshot, outage: null, needsToken: false };
}

/** @param {unknown} error */
function failed(error) {
  const needsToken = error instanceof Refusal && error.status === 401;
  return { needsToken, outage: needsToken ? null : reasonFor(error) };
}

/** @returns {Promise<Snapshot>} */
async function takeSnapshot() {
  const { snapshot: last, spanSeconds } = state;
  /** @type {Status} */
  const status = await request(["status"]);
  const query = status.queries.find(({ name }) => name === state.query) ?? status.queries[0];
  /** @type {[Graph, Past, Snapshot["results"]]} */
  const [graph, past, results] = await Promise.all([
    last?.graph.fingerprint === status.job ? last.graph : request(["job", "graph"]),
    request(["history", `${spanSeconds}s`]),
    query ? resultsOf(query.name) : null,
  ]);
  // The job changed between two answers, so the cuts are not of this graph.
  if (graph.fingerprint !== status.job) return takeSnapshot();
  const takenAt = Date.now();
  const start = takenAt - past.now_seconds * 1000;
  const isSameRun = last && Math.abs(start - last.startedAt) < CLOCK_SLACK_MS;
  const startedAt = isSameRun ? last.startedAt : start;
  return { status, graph, past, spanSeconds, results, takenAt, startedAt };
}

/**
 * `null` if the query has just been cancelled.
 * @param {string} query
 */
async function resultsOf(query) {
  try {
    /** @type {Rows} */
    const rows = await request(["queries", query, "results"]);
    return { ...rows, query };
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return null;
    throw error;
  }
}
