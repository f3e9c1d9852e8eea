// What a query can read, and the queries that are running.

import { cancel } from "../commands.js";
import { h } from "../dom.js";
import { edit, quoted } from "../draft.js";
import { state } from "../state.js";
import { badge, empty, heading, scroller } from "./widgets.js";

/** @import { Table } from "../answers" */
/** @import { Snapshot } from "../state.js" */

/** @param {Snapshot} snapshot */
export function catalog({ catalog: { tables, definitions }, status }) {
  const title = heading("Tables and queries", "What the cloud is running");
  if (definitions.length === 0) {
    const advice =
      "`fogline peek PLACE` prints a `CREATE TABLE` for any input. Paste it into the editor, and submit it.";
    return [title, empty("No table is declared", advice)];
  }
  const items = definitions.map(({ name, kind, sql }) => {
    const table = kind === "table" ? tables.find((table) => table.name === name) : undefined;
    const query = status.queries.find((query) => query.name === name);
    const question = `Cancel ${name}? Its state is discarded. Its results so far are kept.`;
    return h(
      "li",
      { key: name },
      h(
        "span.name",
        {},
        h("strong", {}, h("bdi", {}, name)),
        " ",
        h("span.note", {}, table?.is_lookup ? "lookup table" : kind),
        query?.stopped && badge("bad", "stopped"),
      ),
      h(
        "div.actions",
        {},
        table && !table.is_lookup && action("Query", name, () => edit({ draft: example(table) })),
        action("Edit", name, () => edit({ draft: sql })),
        query && action("Cancel", name, () => confirm(question) && cancel(name)),
      ),
      table && columns(table),
    );
  });
  const hint =
    state.draft !== "" &&
    h("p.note", {}, "Query and Edit replace the draft. Ctrl-Z brings it back.");
  return [title, scroller("Tables and queries", h("ul.holds", {}, items)), hint];
}

/**
 * @param {string} verb
 * @param {string} name
 * @param {() => void} onclick
 */
const action = (verb, name, onclick) =>
  h("button.small", { type: "button", "aria-label": `${verb} ${name}`, onclick }, verb);

/** @param {Table} table */
function columns({ columns, event_time }) {
  const pairs = columns.flatMap(({ name, type }) => [
    h("dt", {}, h("code", {}, name)),
    h("dd", {}, name === event_time ? `${type}, event time` : type),
  ]);
  return h("dl.columns", {}, pairs);
}

/**
 * A first query, to be changed.
 * @param {Table} table
 */
function example({ name, columns, event_time }) {
  const plain = (/** @type {string} */ name) => (/^[a-z_]\w*$/i.test(name) ? name : quoted(name));
  if (event_time === null) return `SELECT * FROM ${plain(name)}\n`;
  const measure = columns.find(({ type }) => /^(DOUBLE|DECIMAL)/.test(type))?.name;
  const mean = measure ? `, avg(${plain(measure)}) AS mean` : "";
  return `SELECT window_start, count(*) AS n${mean}
FROM TUMBLE(${plain(name)}, ${plain(event_time)}, INTERVAL '10' SECOND)
GROUP BY window_start
`;
}
