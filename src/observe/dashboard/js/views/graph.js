// Draws the job's graph with cuts across it: from left to right, or downwards if room is short.

import { h } from "../dom.js";
import { counted, whole } from "../format.js";
import { crossings, layOut } from "../layout.js";
import { change, state } from "../state.js";

/** @import { Graph } from "../answers" */
/** @import { Cell, Layout } from "../layout.js" */
/** @typedef {ReturnType<typeof import("../cuts.js").groupByCut>[number]} Group */
/** @typedef {ReturnType<typeof gridFor>} Grid */

const BOX_HEIGHT = 100;
const LEAST_BOX_WIDTH = 104;
const MOST_BOX_WIDTH = 230;
const LEAST_GAP = 26;
const NARROW = 560;
const GUTTER = 20;
const FLAG_HEIGHT = 22;
const FLAG_WIDTH = 118;
/** Between the lines of two cuts that run side by side. */
const LINE_SPACING = 6;

/**
 * @param {Graph} job
 * @param {Group[]} groups Those whose fogs are counted.
 * @param {Group[]} lines Those that are drawn.
 * @param {number} width
 * @param {string} [home] Where the operators run that no fog can.
 */
export function graph(job, groups, lines, width, home = "in the cloud") {
  const layout = layOut(job.operators);
  const routes = lines.map((group) => ({ group, stages: crossings(layout, group.operators) }));
  const ranked = routes.map((route) => {
    const neighbours = routes.filter(({ stages }) => stages[0] === route.stages[0]);
    return { ...route, rank: neighbours.indexOf(route), flags: neighbours.length };
  });
  const grid = gridFor(layout, width, Math.max(1, ...ranked.map(({ flags }) => flags)));
  const style = { width: `${grid.width}px`, height: `${grid.height}px` };
  const arcs = layout.cells.flatMap((to) => to.inputs.map((from) => arc(from, to, layout, grid)));
  return h(
    "div.graph",
    { style, class: grid.isUpright && "upright" },
    h(
      "svg",
      { width: grid.width, height: grid.height, "aria-hidden": true },
      h("g", {}, arcs),
      ranked.map((route, index) => cutLine(route, index - (lines.length - 1) / 2, grid)),
    ),
    layout.cells.map((cell) => box(cell, job, groups, grid, home)),
  );
}

/**
 * Positions are `along` the flow of rows and `across` it, whichever way that runs.
 * @param {Layout} layout
 * @param {number} room
 * @param {number} flags The most that stand in one gap.
 */
function gridFor({ stages, tracks }, room, flags) {
  /** @type {(count: number, gap: number) => number} */
  const share = (count, gap) => Math.floor((room - 4 + gap) / count - gap);
  // A little scrolling sideways is better than a very tall page.
  const isCramped = room < NARROW || share(stages, LEAST_GAP) < LEAST_BOX_WIDTH * 0.75;
  const isUpright = isCramped && tracks.length < stages;
  const levelGap = Math.min(Math.max(room / stages / 6, LEAST_GAP), 64);
  const gap = Math.floor(isUpright ? 24 + flags * FLAG_HEIGHT : levelGap);
  const fitting = isUpright ? share(tracks.length, GUTTER) : share(stages, gap);
  const boxWidth = Math.min(Math.max(fitting, LEAST_BOX_WIDTH), MOST_BOX_WIDTH);
  const [length, breadth] = isUpright ? [BOX_HEIGHT, boxWidth] : [boxWidth, BOX_HEIGHT];
  const margin = isUpright ? 2 : 8 + flags * FLAG_HEIGHT;
  /** @param {number} stage */
  const along = (stage) => 2 + stage * (length + gap);
  /** @param {number} track */
  const across = (track) => margin + track * (breadth + GUTTER);
  /** @type {(along: number, across: number) => [x: number, y: number]} */
  const point = (along, across) => (isUpright ? [across, along] : [along, across]);
  const end = across(tracks.length) - GUTTER + (isUpright ? 2 : 10);
  const [width, height] = point(along(stages) - gap + 2, end);
  return { isUpright, gap, boxWidth, length, breadth, along, across, end, point, width, height };
}

/**
 * @param {Cell} from
 * @param {Cell} to
 * @param {Layout} layout
 * @param {Grid} grid
 */
function arc(from, to, { tracks }, { gap, length, breadth, along, across, point }) {
  const [start, end] = [along(from.stage) + length, along(to.stage)];
  const [first, last] = [across(from.track) + breadth / 2, across(to.track) + breadth / 2];
  /** @param {Cell} cell */
  const isBlocked = ({ track }) =>
    tracks[track]?.some(({ stage }) => stage > from.stage && stage < to.stage);
  const gutter = first + ((to.track < from.track ? -1 : 1) * (breadth + GUTTER)) / 2;
  const detour = isBlocked(to) ? gutter : last;
  const middle = isBlocked(from) ? detour : first;
  /** @type {(at: number, before: number, after: number) => string} */
  const bend = (at, before, after) =>
    `C${point(at + gap / 2, before)} ${point(at + gap / 2, after)} ${point(at + gap - 6, after)}`;
  const approach = `${bend(start, first, middle)}L${point(end - gap, middle)}`;
  const line = `M${point(start, first)}${end - start > gap ? approach : ""}`;
  const head = [point(end - 7, last - 4), point(end, last), point(end - 7, last + 4)];
  return h(
    "g.arc",
    {},
    h("path", { d: line + bend(end - gap, middle, last) }),
    h("path.head", { d: `M${head.join("L")}Z` }),
  );
}

/**
 * @param {{ group: Group, stages: number[], rank: number, flags: number }} route
 * @param {number} shift Sets it apart from other lines.
 * @param {Grid} grid
 */
function cutLine({ group, stages, rank, flags }, shift, grid) {
  const { isUpright, gap, along, across, end, point } = grid;
  const offset = shift * LINE_SPACING;
  const places = stages.map((stage) => along(stage) - gap / 2 + offset - 2);
  const start = isUpright ? 0 : (rank + 0.5) * FLAG_HEIGHT;
  /** @param {number} track */
  const side = (track) => across(track) - GUTTER / 2 + offset / 2;
  const corners = places.flatMap((place, track) => [
    point(place, track === 0 ? start : side(track)),
    point(place, track === places.length - 1 ? end : side(track + 1)),
  ]);
  const stacked = (places[0] ?? 0) + (rank - (flags - 1) / 2) * FLAG_HEIGHT;
  const [x, y] = isUpright ? point(stacked, FLAG_WIDTH / 2) : point(places[0] ?? 0, start);
  const flag = { x: x - FLAG_WIDTH / 2, y: y - 10, width: FLAG_WIDTH, height: 20, rx: 10 };
  const count = group.fogs.length;
  const text =
    count > 0 ? `${group.name.replace(" cut", "")} · ${counted(count, "fog")}` : group.name;
  return h(
    `g.cut.${group.colour}`,
    { key: group.key },
    h("path", { d: `M${corners.join("L")}` }),
    h("rect", flag),
    h("text", { x, y: y + 4 }, text),
  );
}

/**
 * @param {Cell} cell
 * @param {Graph} job
 * @param {Group[]} groups
 * @param {Grid} grid
 * @param {string} home
 */
function box({ operator, stage, track }, job, groups, { along, across, point, boxWidth }, home) {
  const { id, kind, label } = operator;
  /** @param {Group[]} some */
  const fogsOf = (some) => some.reduce((sum, group) => sum + group.fogs.length, 0);
  const [running, all] = [fogsOf(groups.filter((cut) => cut.operators.has(id))), fogsOf(groups)];
  const isMovable = kind !== "source" && job.grep.includes(id);
  const fixedPlace = kind === "source" ? "at the edges" : home;
  const spread = all > 0 ? `${whole(running)} of ${counted(all, "fog")}` : "fog or cloud";
  const place = isMovable ? spread : fixedPlace;
  const [x, y] = point(along(stage), across(track));
  const style = {
    inset: `${y}px auto auto ${x}px`,
    width: `${boxWidth}px`,
    height: `${BOX_HEIGHT}px`,
    "--share": isMovable && all > 0 ? running / all : 0,
  };
  const isOpen = state.operator === id;
  const onclick = () => change({ operator: isOpen ? null : id });
  const props = { key: id, type: "button", title: label, "aria-pressed": isOpen, style, onclick };
  return h(
    "button.operator",
    { ...props, class: isMovable && "movable" },
    h("strong", {}, kind),
    h("span.label", {}, label.slice(kind.length + 1)),
    h("span.place", {}, place),
  );
}
