// All that the page shows: what the cloud last said, and what the reader has chosen.

/** @import { Graph, Past, Rows, Status } from "./answers" */

/**
 * @typedef {object} Snapshot
 * @property {Status} status
 * @property {Graph} graph
 * @property {Past} past
 * @property {number} spanSeconds How much of the past was asked for.
 * @property {(Rows & { query: string }) | null} results
 * @property {number} takenAt In milliseconds, by the reader's clock, as is the next.
 * @property {number} startedAt When the cloud started.
 */

export const state = {
  /** @type {Snapshot | null} */
  snapshot: null,
  /** @type {string | null} Why the last refresh failed. */
  outage: null,
  needsToken: false,
  paused: false,
  /** @type {{ text: string, failed: boolean } | null} Of the last command. */
  outcome: null,

  spanSeconds: 120,
  /** @type {number | null} The time being read off the chart, in seconds since the cloud started. */
  cursor: null,
  /** @type {string | null} The key of the cut that is picked out on the graph. */
  cut: null,
  /** @type {number | null} */
  operator: null,
  fogFilter: "",
  allFogs: false,
  topicFilter: "",
  /** @type {string | null} */
  query: null,
};

export const changes = new EventTarget();

/** @param {Partial<typeof state>} parts */
export function change(parts) {
  Object.assign(state, parts);
  changes.dispatchEvent(new Event("change"));
}
