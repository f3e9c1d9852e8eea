// The latest moves of operators and of topics, each with its reason, and the changes of job.

import { h } from "../dom.js";
import { timeOfDay } from "../format.js";
import { mark, VERBS } from "./marks.js";
import { empty, heading, scroller, withCode } from "./widgets.js";

/** @import { Snapshot } from "../state.js" */

/** @param {Snapshot} snapshot */
export function decisions({ status, startedAt }) {
  const ofFogs = status.decisions.map((move) => ({
    ...move,
    key: `fog ${move.number}`,
    kind: move.direction,
    subject: move.fog,
    verb: move.direction === "withdraw" ? "gives operators back" : VERBS[move.direction],
  }));
  const ofTopics = status.topics.decisions.map((move) => ({
    ...move,
    key: `topic ${move.number}`,
    kind: /** @type {const} */ ("topic"),
    subject: move.topic,
    verb: `to ${move.to}`,
  }));
  const ofJob = status.job_changes.map((made) => ({
    ...made,
    key: `job ${made.number}`,
    kind: /** @type {const} */ ("job"),
    subject: "The job",
    verb: "has changed",
    reason: made.summary,
  }));
  const items = [...ofFogs, ...ofTopics, ...ofJob]
    .sort((a, b) => b.at_seconds - a.at_seconds || b.number - a.number)
    .map(({ key, kind, subject, verb, at_seconds, reason }) =>
      h(
        "li",
        { key },
        mark(kind),
        h(
          "span.name",
          {},
          h("strong", {}, h("bdi", {}, subject)),
          " ",
          h(`span.${kind}`, {}, verb),
        ),
        h("time", {}, timeOfDay(startedAt + at_seconds * 1000)),
        h("p", {}, withCode(reason)),
      ),
    );
  return [
    heading("Decisions", "What moved and why, newest first"),
    items.length > 0
      ? scroller("Latest moves", h("ol.moves", {}, items))
      : empty(
          "Nothing has moved",
          "Each move of operators or of a topic, and each change of job, will be explained here.",
        ),
  ];
}
