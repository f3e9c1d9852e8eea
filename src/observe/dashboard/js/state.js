// All that the page shows: what the cloud last said, and what the reader has chosen.

import { recall } from "./storage.js";

/** @import { Catalog, Graph, LatencyPast, Outcome, Past, Preview, Rows, Status, Verdict } from "./answers" */

/**
 * @typedef {object} Snapshot
 * @property {Status} status
 * @property {Graph} graph
 * @property {Catalog} catalog
 * @property {string} jobKey It changes whenever the job does.
 * @property {Past} past
 * @property {number} spanSeconds How much of the past was asked for.
 * @property {(Rows & { query: string }) | null} results
 * @property {(LatencyPast & { topic: string }) | null} latency
 * @property {number} takenAt In milliseconds, by the reader's clock, as is the next.
 * @property {number} startedAt When the cloud started.
 */

export const state = {
  /** @type {Snapshot | null} */
  snapshot: null,
  /** @type {string | null} Why the last refresh failed. */
  outage: null,
  isStandby: false,
  needsToken: false,
  paused: false,
  /** @type {{ text: string, failed: boolean } | null} Of the last command. */
  outcome: null,

  /** The id of the section that is in view. `query` is a page of its own. */
  section: "",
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
  topic: null,
  /** @type {string | null} */
  query: null,
  /** @type {string | null} The column that charts of rows show, if they have it. */
  plotted: null,

  draft: recall("draft") ?? "",
  /** What a draft that is only a `SELECT` is submitted as. */
  draftName: recall("draft-name") ?? "my_query",
  /** @type {{ sql: string, jobKey: string, verdict: Verdict<Outcome> } | null} */
  checked: null,
  /** @type {{ sql: string, verdict: Verdict<Preview> } | null} */
  previewed: null,
  /** @type {"preview" | "submit" | null} */
  busyWith: null,
};

export const changes = new EventTarget();

/** @param {Partial<typeof state>} parts */
export function change(parts) {
  Object.assign(state, parts);
  changes.dispatchEvent(new Event("change"));
}
