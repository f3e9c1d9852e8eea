// A query's rows as a chart and as a table, exactly as the cloud spelt them.

import "../elements/time-chart.js";
import { h } from "../dom.js";
import { whole } from "../format.js";
import { asNumber, linesOf, timeColumn } from "../series.js";
import { change, state } from "../state.js";
import { badge, choice, meter, scroller } from "./widgets.js";

/** @import { Rows } from "../answers" */

export const TABLE_ROWS = 100;
const BARS = 10;

const compact = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 4,
});
const scientific = new Intl.NumberFormat("en-US", {
  notation: "scientific",
  maximumSignificantDigits: 3,
});

/** @param {number} value */
function brief(value) {
  const size = Math.abs(value);
  return (size > 0 && (size < 1e-3 || size >= 1e15) ? scientific : compact).format(value);
}

/**
 * @param {string} name The query's.
 * @param {Rows} rows
 * @param {number} width
 * @param {boolean} isNewestFirst
 */
export function chartAndTable(name, rows, width, isNewestFirst) {
  const order = rows.rows.map((_, index) => index);
  const shown = (isNewestFirst ? order.reverse() : order).slice(0, TABLE_ROWS);
  return [
    chart(name, rows, shown, width),
    scroller(`Rows of ${name}`, table(rows, shown)),
    key(rows),
  ];
}

/**
 * @param {string} query
 * @param {Rows} rows
 * @param {number[]} shown
 * @param {number} width
 */
function chart(query, rows, shown, width) {
  const numbers = rows.columns.filter(({ numeric }) => numeric);
  const column = numbers.find(({ name }) => name === state.plotted) ?? numbers.at(-1);
  if (!column) return null;
  const plotted = rows.columns.indexOf(column);
  const options = numbers.map(({ name }) => ({ value: name, text: name }));
  const lines = timeColumn(rows) >= 0 && !rows.is_live_table ? linesOf(rows, plotted) : null;
  if (lines?.times.length === 0) return null;
  const isCut = lines ? lines.lineCount > lines.lines.length : shown.length > BARS;
  const part = lines
    ? `the ${lines.lines.length} largest of ${whole(lines.lineCount)} series`
    : `${BARS} rows from the top of the table`;
  const model = lines && { ...lines, width, format: brief };
  return h(
    "figure.rows",
    { key: `chart of ${query}` },
    h(
      "figcaption",
      {},
      h("h3", {}, h("bdi", {}, column.name), lines && " over time", isCut && `: ${part}`),
      options.length > 1 &&
        choice("Column to chart", options, column.name, (plotted) => change({ plotted })),
    ),
    model ? h("time-chart", { model }) : bars(rows, shown.slice(0, BARS), plotted),
  );
}

/**
 * @param {Rows} rows
 * @param {number[]} shown
 * @param {number} plotted
 */
function bars({ columns, rows }, shown, plotted) {
  const others = columns.map((_, index) => index).filter((index) => index !== plotted);
  const label = others.find((index) => columns[index]?.type === "VARCHAR") ?? others[0] ?? plotted;
  const values = shown
    .map((index) => asNumber(rows[index]?.[plotted]))
    .map((value) => (Number.isFinite(value) ? value : 0));
  const low = Math.min(0, ...values);
  const range = Math.max(0, ...values) - low || 1;
  /** Bars grow from zero, to the left if they are negative. */
  const bar = (value = 0) =>
    meter(
      Math.abs(value) / range,
      value < 0 ? "cut-1" : "cut-3",
      (Math.min(value, 0) - low) / range,
    );
  const items = shown.map((index, place) =>
    h(
      "li",
      {},
      h("bdi.name", {}, rows[index]?.[label] ?? "NULL"),
      bar(values[place]),
      h("span.figure", {}, rows[index]?.[plotted] ?? "NULL"),
    ),
  );
  return h("ul.lags", {}, items);
}

/**
 * @param {Rows} rows
 * @param {number[]} shown
 */
function table({ columns, rows, ...marked }, shown) {
  const [provisional, corrected] = [new Set(marked.provisional), new Set(marked.corrected)];
  const hasMarks = provisional.size + corrected.size > 0;
  const kinds = columns.map(({ numeric }) => numeric && "numeric");
  const heads = columns.map(({ name, type }, index) =>
    h("th", { scope: "col", class: kinds[index] }, h("bdi", {}, name), h("span.note", {}, type)),
  );
  /** @type {(value: string | null, index: number) => import("../dom.js").Shape} */
  const cell = (value, index) =>
    h("td", { class: kinds[index] }, value || h("i.absent", {}, value === null ? "NULL" : "empty"));
  /** @param {number} index */
  const marks = (index) =>
    h(
      "td.marks",
      {},
      provisional.has(index) && badge("warn", "provisional"),
      corrected.has(index) && badge("revised", "corrected"),
    );
  const body = shown.map((index) => h("tr", {}, hasMarks && marks(index), rows[index]?.map(cell)));
  const head = h("tr", {}, hasMarks && h("th.marks", { scope: "col" }, "state"), heads);
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/** @param {Rows} rows */
function key({ provisional, corrected }) {
  const meanings = [
    provisional.length > 0 &&
      "Provisional (shaded): the window is still open, or lacks some edge's rows.",
    corrected.length > 0 && "Corrected (ringed): late rows changed it after its window had closed.",
  ].filter(Boolean);
  return meanings.length > 0 && h("p.note", { key: "marks" }, meanings.join(" "));
}
