// Finds the lines of a chart in a query's rows.

/** @import { Rows } from "./answers" */
/** @import { Chart } from "./elements/time-chart.js" */
/** @typedef {{ index: number, time: number, value: number, row: (string | null)[] }} Point */

const MOST_LINES = 6;

/** @param {Rows} rows */
export const timeColumn = ({ columns }) =>
  columns.findIndex(({ type }) => /^(TIMESTAMP|DATE)$/.test(type));

/** @param {string | null | undefined} text */
export const asNumber = (text) => (text ? Number(text) : Number.NaN);

/** @param {string | null | undefined} text A time with no zone, which is drawn as it is written. */
function asSeconds(text) {
  const [day, time = "00:00"] = (text ?? "").split(" ");
  return Date.parse(`${day}T${time}Z`) / 1000;
}

/**
 * The first columns that, with the time, tell the points apart. `null` if the rows are single
 * events and form no lines.
 * @param {Rows} rows
 * @param {Point[]} points
 * @param {number} plotted
 */
function keyColumns({ columns }, points, plotted) {
  const indexes = columns.map((_, index) => index).filter((index) => index !== plotted);
  const texts = indexes.filter((index) => /^(VARCHAR|BOOLEAN)$/.test(columns[index]?.type ?? ""));
  const integers = indexes.filter(
    (index) => index < plotted && /INT/.test(columns[index]?.type ?? ""),
  );
  const candidates = [...texts, ...integers];
  /** @type {(key: (point: Point) => unknown) => number} */
  const distinct = (key) => new Set(points.map((point) => JSON.stringify(key(point)))).size;
  const areTimesShared = distinct(({ time }) => time) < points.length;
  // Readings of several sensors have times of their own, and still belong to several lines.
  const repeats = texts
    .slice(0, 1)
    .filter((index) => distinct(({ row }) => row[index]) <= points.length / 2);
  for (let count = areTimesShared ? 1 : repeats.length; count <= candidates.length; count++) {
    const keys = candidates.slice(0, count);
    if (distinct(({ time, row }) => [time, keys.map((key) => row[key])]) === points.length)
      return keys;
  }
  return null;
}

/**
 * @param {Rows} rows
 * @param {number} plotted The index of a numeric column.
 * @returns {Omit<Chart, "width" | "format"> & { lineCount: number }}
 */
export function linesOf(rows, plotted) {
  const [clock, name] = [timeColumn(rows), rows.columns[plotted]?.name ?? ""];
  const points = rows.rows
    .map((row, index) => ({
      index,
      row,
      time: asSeconds(row[clock]),
      value: asNumber(row[plotted]),
    }))
    .filter(({ time }) => Number.isFinite(time))
    .sort((a, b) => a.time - b.time);
  const keys = keyColumns(rows, points, plotted);
  /** @type {(point: Point, key: number) => string} */
  const part = ({ row }, key) =>
    `${rows.columns[key]?.numeric ? `${rows.columns[key].name} ` : ""}${row[key] ?? "NULL"}`;
  const groups = Map.groupBy(
    points,
    (point) => keys?.map((key) => part(point, key)).join(", ") || name,
  );
  const finite = (/** @type {number} */ value) => (Number.isFinite(value) ? value : null);
  const largest = [...groups]
    .map(([name, own]) => ({
      name,
      own,
      size: own.reduce((sum, { value }) => sum + Math.abs(finite(value) ?? 0), 0),
    }))
    .sort((a, b) => b.size - a.size)
    .slice(0, MOST_LINES)
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const times = keys
    ? [...new Set(points.map(({ time }) => time))]
    : points.map(({ time }) => time);
  const lines = largest.map(({ name, own }) => {
    const byTime = new Map(own.map(({ time, value }) => [time, finite(value)]));
    return {
      name,
      values: keys ? times.map((time) => byTime.get(time)) : own.map(({ value }) => finite(value)),
    };
  });
  const [provisional, corrected] = [new Set(rows.provisional), new Set(rows.corrected)];
  const drawn = largest.flatMap(({ own }) => own);
  return {
    times,
    lines,
    isUtc: true,
    isScattered: keys === null,
    shadedFrom: points.find(({ index }) => provisional.has(index))?.time,
    rings: drawn.filter(({ index }) => corrected.has(index)),
    lineCount: groups.size,
  };
}
