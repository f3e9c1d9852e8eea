// Names each cut, and groups the fogs that share one.

import { compareNames } from "./format.js";

/** @import { Fog, Graph } from "./answers" */
/** @import { Snapshot } from "./state.js" */

/**
 * @typedef {object} Cut
 * @property {string} key
 * @property {string} name
 * @property {string} colour The class that gives its colour.
 * @property {string} summary
 * @property {Set<number>} operators Those on the fog's side, sources included.
 */

const COLOURS = 4;

/**
 * Cuts are numbered as they are first seen, so each keeps its name and colour as fogs move.
 * @type {WeakMap<Graph, Map<string, number>>}
 */
const numbers = new WeakMap();

/**
 * @param {Graph} graph
 * @param {{ cut: number[] }} fog
 * @returns {Cut}
 */
export function cutOf(graph, fog) {
  const key = fog.cut.join();
  const sources = graph.operators.filter(({ kind }) => kind === "source").map(({ id }) => id);
  const operators = new Set([...sources, ...fog.cut]);
  if (fog.cut.length === 0) {
    return { key, operators, name: "Empty cut", colour: "cut-empty", summary: "forwards raw rows" };
  }
  const kinds = new Set(fog.cut.map((id) => graph.operators[id]?.kind));
  const summary = `runs ${[...kinds].join(", ")}`;
  if (operators.size === graph.grep.length) {
    return { key, operators, name: "Full cut", colour: "cut-full", summary };
  }
  const known = numbers.get(graph) ?? new Map();
  const number = known.get(key) ?? known.size;
  numbers.set(graph, known.set(key, number));
  return { key, operators, name: `Cut ${number + 1}`, colour: `cut-${number % COLOURS}`, summary };
}

/**
 * The connected fogs by cut, shallowest first.
 * @param {Snapshot} snapshot
 */
export function groupByCut({ graph, status }) {
  /** @type {Map<string, Cut & { fogs: Fog[] }>} */
  const groups = new Map();
  const connected = status.fogs.filter((fog) => fog.connected);
  connected.sort(
    (a, b) =>
      a.cut.length - b.cut.length ||
      compareNames(a.cut.join(), b.cut.join()) ||
      compareNames(a.name, b.name),
  );
  for (const fog of connected) {
    const cut = cutOf(graph, fog);
    const group = groups.get(cut.key) ?? { ...cut, fogs: [] };
    group.fogs.push(fog);
    groups.set(cut.key, group);
  }
  return [...groups.values()];
}
