// Finds the lines of a chart in a query's rows.

/** @import { Rows } from "./answers" */
/** @import { Chart } from "./elements/time-chart.js" */
/** @typedef {{ index: number, time: number, value: number, row: (string | null)[] }} Point */

const MOST_LINES = 6;
/** On either side of a chart's only time. Left to itself, uPlot would show years. */
const MARGIN_SECONDS = 30;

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
 * The first columns that, with the time, tell the points apart. If none do, the rows are single
 * events and form no lines, though a column that repeats still gives them colours.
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
      return { keys, isScattered: false };
  }
  return { keys: repeats, isScattered: true };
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
  const { keys, isScattered } = keyColumns(rows, points, plotted);
  /** @type {(point: Point, key: number) => string} */
  const part = ({ row }, key) =>
    `${rows.columns[key]?.numeric ? `${rows.columns[key].name} ` : ""}${row[key] ?? "NULL"}`;
  const groups = Map.groupBy(
    points,
    (point) => keys.map((key) => part(point, key)).join(", ") || name,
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
  /** @param {Point} point */
  const slotOf = ({ index, time }) => (isScattered ? index : time);
  const slots = new Map(points.map((point) => [slotOf(point), point.time]));
  const times = [...slots.values()];
  const lines = largest.map(({ name, own }) => {
    const values = new Map(own.map((point) => [slotOf(point), finite(point.value)]));
    return { name, values: [...slots.keys()].map((slot) => values.get(slot)) };
  });
  const [first = 0, last = 0] = [times[0], times.at(-1)];
  const margin = first === last ? MARGIN_SECONDS : 0;
  const [provisional, corrected] = [new Set(rows.provisional), new Set(rows.corrected)];
  const drawn = largest.flatMap(({ own }) => own);
  return {
    times,
    lines,
    isUtc: true,
    isScattered,
    span: [first - margin, last + margin],
    shadedFrom: points.find(({ index }) => provisional.has(index))?.time,
    rings: drawn.filter(({ index }) => corrected.has(index)),
    lineCount: groups.size,
  };
}
