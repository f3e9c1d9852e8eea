// The latest rows of one query.

import { h } from "../dom.js";
import { counted, whole } from "../format.js";
import { choose } from "../refresh.js";
import { chartAndTable, TABLE_ROWS } from "./rows.js";
import { choice, empty, heading } from "./widgets.js";

/** @import { Rows } from "../answers" */
/** @import { Snapshot } from "../state.js" */

const TITLE = "Latest results";
const ABOUT = "The last rows of each query";

/**
 * @param {Snapshot} snapshot
 * @param {number} width
 */
export function results({ status: { queries, done }, results }, width) {
  if (queries.length === 0) {
    const link = h("a", { href: "#query" }, "Write one");
    const advice = h(
      "p",
      {},
      link,
      ", or start it with ",
      h("code", {}, "fogline submit JOB.sql"),
      ".",
    );
    return [
      heading(TITLE, ABOUT),
      h("div.empty", {}, h("strong", {}, "No query is running"), advice),
    ];
  }
  const options = queries.map(({ name }) => ({ value: name, text: name }));
  const picker = choice("Query", options, results?.query, (query) => choose({ query }));
  const query = queries.find(({ name }) => name === results?.query);
  if (query?.at_edge) {
    const count = `${counted(query.rows, "row")} so far`;
    return [heading(TITLE, ABOUT, picker), empty(count, "This query's results stay at the edges.")];
  }
  if (!results?.rows.length) {
    const when = results?.is_live_table
      ? "This table is refreshed every few seconds."
      : "A window's rows come when it closes, and others as they arrive. A new query skips the windows that had already begun.";
    return [heading(TITLE, ABOUT, picker), empty("No rows yet", when)];
  }
  return [
    heading(TITLE, extent(results, done), picker),
    ...chartAndTable(results.query, results, width, !results.is_live_table),
  ];
}

/**
 * @param {Rows} rows
 * @param {boolean} isDone
 */
function extent({ rows, is_live_table, table_rows }, isDone) {
  const shown = Math.min(rows.length, TABLE_ROWS);
  if (!is_live_table) return `The last ${counted(shown, "row")}, newest first`;
  const all = table_rows ?? rows.length;
  const size =
    all > shown ? `The first ${whole(shown)} of ${counted(all, "row")}` : counted(all, "row");
  return `${size} of a live table${isDone ? "" : ". All are provisional, and change as rows arrive"}`;
}
