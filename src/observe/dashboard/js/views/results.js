// The latest rows of one query, exactly as the cloud spelt them.

import { h } from "../dom.js";
import { counted, whole } from "../format.js";
import { refreshNow } from "../refresh.js";
import { change } from "../state.js";
import { choice, empty, heading, scroller } from "./widgets.js";

/** @import { Rows } from "../answers" */
/** @import { Snapshot } from "../state.js" */

/** @param {Snapshot} snapshot */
export function results({ status: { queries }, results }) {
  if (queries.length === 0) {
    return [
      heading("Latest results", "The last rows of each query"),
      empty("No query is running", "Start one with `fogline submit JOB.sql`."),
    ];
  }
  const options = queries.map(({ name }) => ({ value: name, text: name }));
  const picker = choice("Query", options, results?.query, (query) => {
    change({ query });
    refreshNow();
  });
  const shown = results?.rows.length ?? 0;
  const query = queries.find(({ name }) => name === results?.query);
  const total = Math.max(shown, query?.rows ?? 0);
  if (query?.at_edge) {
    return [
      heading("Latest results", "The last rows of each query", picker),
      empty(`${counted(total, "row")} so far`, "This query's results stay at the edges."),
    ];
  }
  const note = `The last ${whole(shown)} of ${counted(total, "row")} since the cloud started, newest first`;
  return [
    heading("Latest results", shown ? note : "The last rows of each query", picker),
    results && shown
      ? scroller(`Rows of ${results.query}`, table(results))
      : empty(
          "No rows since the cloud started",
          "A window's rows come when the watermark passes its end.",
        ),
  ];
}

/** @param {Rows} rows */
function table({ columns, rows }) {
  const kinds = columns.map(({ numeric }) => numeric && "numeric");
  const heads = columns.map(({ name, type }, index) =>
    h("th", { scope: "col", class: kinds[index] }, h("bdi", {}, name), h("span.note", {}, type)),
  );
  /** @type {(value: string | null, index: number) => import("../dom.js").Shape} */
  const cell = (value, index) =>
    h("td", { class: kinds[index] }, value || h("i.absent", {}, value === null ? "NULL" : "empty"));
  const body = rows.toReversed().map((row) => h("tr", {}, row.map(cell)));
  return h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body));
}
