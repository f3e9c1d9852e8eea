// The draft's rows for a sample of what the edges read last.

import { h } from "../dom.js";
import { draftSql } from "../draft.js";
import { bytes, counted, duration, someNames } from "../format.js";
import { state } from "../state.js";
import { problem } from "./editor.js";
import { chartAndTable, TABLE_ROWS } from "./rows.js";
import { badge, empty, heading, withCode } from "./widgets.js";

/** @import { Sample } from "../answers" */
/** @import { Snapshot } from "../state.js" */

/**
 * @param {Snapshot} _snapshot
 * @param {number} width
 */
export function preview(_snapshot, width) {
  if (!state.previewed) return [];
  const { sql, verdict } = state.previewed;
  const age = sql !== draftSql() && badge("warn", "of an earlier draft");
  const title = heading(
    "Preview",
    "Counts and sums cover only the sample. The job and its results are untouched",
    age,
  );
  if (verdict.problem) return [title, h("div.verdict", {}, problem(verdict.problem))];
  const { samples, queries, failures } = verdict;
  const failed = `${counted(failures, "value")} became NULL, because an expression failed.`;
  const notes = [...samples.map(describe), ...(failures > 0 ? [failed] : [])];
  const answers = queries.map((rows) => {
    const { name, total } = rows;
    const listed = total > TABLE_ROWS ? `, of which the table has the first ${TABLE_ROWS}` : "";
    return h(
      "div.answer",
      { key: name },
      h("p", {}, h("strong", {}, name), ` gives ${counted(total, "row")}${listed}`),
      total > 0
        ? chartAndTable(name, rows, width, false)
        : empty("No rows", "Nothing in the sample makes one."),
    );
  });
  return [
    title,
    h(
      "div",
      {},
      notes.map((note) => h("p.note", {}, withCode(note))),
    ),
    ...answers,
  ];
}

/** @param {Sample} sample */
function describe({ table, rows, bytes: size, edges, unanswered, age_seconds }) {
  const silent =
    unanswered > 0
      ? ` ${counted(unanswered, "edge")} did not answer in time; the uplink may be busy. Rows that come later serve the next preview.`
      : "";
  if (rows === 0)
    return `No rows of \`${table}\` came.${silent || " No edge that was asked has read any since it started, or none is connected."}`;
  const when = age_seconds < 1 ? "" : `, ${duration(Math.round(age_seconds))} before this preview`;
  return `The last ${counted(rows, "row")} of \`${table}\` from ${someNames(edges, 3)}${when}. They took ${bytes(size)} of the uplink's budget.${silent}`;
}
