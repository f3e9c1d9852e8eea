// `<time-chart>`: lines over time, drawn by uPlot.

import Plot from "../../vendor/uplot.js";
import { eventTime, timeOfDay } from "../format.js";

/**
 * @typedef {object} Chart
 * @property {number} width
 * @property {number[]} times In seconds since 1970, and in order.
 * @property {{ name: string, values: (number | null | undefined)[] }[]} lines `null` is a gap. A line passes over `undefined`.
 * @property {(value: number) => string} format
 * @property {boolean} [isUtc] Otherwise times are in the reader's zone.
 * @property {boolean} [isScattered] Points, with no line through them.
 * @property {[number, number]} span The times to show.
 * @property {number} [target] It is drawn across the chart.
 * @property {number} [shadedFrom] A time.
 * @property {{ time: number, value: number }[]} [rings]
 */

const HEIGHT = 220;
const COLOURS = ["accent", "teal", "violet", "warn", "pink", "muted"];
const FONT = "11px Inter, system-ui, sans-serif";
const DAY_SECONDS = 86_400;

class TimeChart extends HTMLElement {
  /** @type {Chart} */
  #chart = { width: 0, times: [], lines: [], format: String, span: [0, 1] };
  /** @type {Plot | undefined} */
  #plot;
  /** All that uPlot fixes when it is made. */
  #layout = "";

  /** @param {Chart} chart */
  set model(chart) {
    this.#chart = chart;
    if (this.isConnected) this.#draw();
  }

  connectedCallback() {
    this.#draw();
  }

  disconnectedCallback() {
    this.#plot?.destroy();
    [this.#plot, this.#layout] = [undefined, ""];
  }

  #draw() {
    const { width, times, lines, isScattered } = this.#chart;
    const data = [times, ...lines.map(({ values }) => values)];
    const layout = JSON.stringify([width, isScattered, lines.map(({ name }) => name)]);
    if (layout === this.#layout) return this.#plot?.setData(data);
    this.#plot?.destroy();
    [this.#plot, this.#layout] = [new Plot(this.#options(), data, this), layout];
  }

  /**
   * A canvas knows nothing of the style sheet, so the element works the colour out.
   * @param {string} name
   */
  #colour(name) {
    this.style.outlineColor = `var(--${name})`;
    return getComputedStyle(this).outlineColor;
  }

  /**
   * @param {number} seconds
   * @returns {string} `YYYY-MM-DD hh:mm:ss`, or only its end in the reader's zone.
   */
  #time(seconds) {
    return this.#chart.isUtc ? eventTime(seconds * 1e6) : timeOfDay(seconds * 1000);
  }

  /** @type {(plot: Plot, ticks: number[], axis: number, space: number, step: number) => string[]} */
  #timeLabels = (_plot, ticks, _axis, _space, step) =>
    ticks.map((tick) => {
      const text = this.#time(tick);
      if (step < 1) return `${text.slice(-5)}${(tick % 1).toFixed(3).slice(1)}`;
      const isMidnight = this.#chart.isUtc && tick % DAY_SECONDS === 0;
      return isMidnight ? text.slice(0, 10) : text.slice(-8, step < 60 ? undefined : -3);
    });

  #options() {
    const { width, lines, isUtc, isScattered } = this.#chart;
    /** @param {string} name */
    const paint = (name) => () => this.#colour(name);
    const rule = { stroke: paint("line"), width: 1 };
    const axis = { stroke: paint("muted"), font: FONT, grid: rule, ticks: { show: false } };
    /** @type {(format: (value: number) => string) => (plot: Plot, value: number | null) => string} */
    const readout = (format) => (_, value) =>
      value === null || value === undefined ? "" : format(value);
    const series = lines.map(({ name }, index) => ({
      label: name,
      stroke: paint(COLOURS[index] ?? "muted"),
      width: 2,
      value: readout((value) => this.#chart.format(value)),
      points: {
        size: 4,
        fill: paint(COLOURS[index] ?? "muted"),
        ...(isScattered && { show: true }),
      },
      ...(isScattered && { paths: () => null }),
    }));
    /** @type {(plot: Plot, min: number | null, max: number | null) => [number, number]} */
    const valueRange = (_, min, max) => {
      const [low, high] = [Math.min(min ?? 0, 0), Math.max(max ?? 0, this.#chart.target ?? 0)];
      return [low * 1.1, low === high ? 1 : high * 1.1];
    };
    /** @type {(plot: Plot, ticks: number[]) => string[]} */
    const valueLabels = (_, ticks) => ticks.map(this.#chart.format);
    /** @type {(plot: Plot, series: number) => string} */
    const marker = (_, series) => `var(--${COLOURS[series - 1]})`;
    return {
      width,
      height: HEIGHT,
      ...(isUtc && {
        tzDate: (/** @type {number} */ time) => Plot.tzDate(new Date(time * 1000), "UTC"),
      }),
      cursor: { y: false, drag: { x: false } },
      legend: { markers: { width: 0, fill: marker } },
      scales: { x: { range: () => this.#chart.span }, y: { range: valueRange } },
      axes: [
        { ...axis, size: 26, space: 80, grid: { show: false }, values: this.#timeLabels },
        { ...axis, size: 58, values: valueLabels },
      ],
      series: [{ label: " ", value: readout((time) => this.#time(time)) }, ...series],
      hooks: { draw: [(/** @type {Plot} */ plot) => this.#annotate(plot)] },
    };
  }

  /** @param {Plot} plot */
  #annotate(plot) {
    const { target, shadedFrom, rings = [] } = this.#chart;
    const { ctx, bbox } = plot;
    const right = bbox.left + bbox.width;
    ctx.save();
    ctx.lineWidth = 1.5 * devicePixelRatio;
    if (shadedFrom !== undefined) {
      const left = Math.max(bbox.left, plot.valToPos(shadedFrom, "x", true) - 6 * devicePixelRatio);
      [ctx.fillStyle, ctx.globalAlpha] = [this.#colour("warn"), 0.13];
      ctx.fillRect(left, bbox.top, right - left, bbox.height);
      ctx.globalAlpha = 1;
    }
    ctx.strokeStyle = this.#colour("violet");
    for (const { time, value } of rings) {
      ctx.beginPath();
      ctx.arc(
        plot.valToPos(time, "x", true),
        plot.valToPos(value, "y", true),
        5 * devicePixelRatio,
        0,
        2 * Math.PI,
      );
      ctx.stroke();
    }
    if (target !== undefined) {
      const y = plot.valToPos(target, "y", true);
      ctx.strokeStyle = this.#colour("good");
      ctx.setLineDash([5 * devicePixelRatio, 4 * devicePixelRatio]);
      ctx.stroke(new Path2D(`M${bbox.left},${y}H${right}`));
    }
    ctx.restore();
  }
}

customElements.define("time-chart", TimeChart);
