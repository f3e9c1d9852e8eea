// Lays the job's graph out on a grid of stages and tracks.
//
// Each track holds one path through the graph. A cut is closed under predecessors, so it takes
// the start of each track, and one line that steps from track to track can always show it.

/** @import { Operator } from "./answers" */

/**
 * @typedef {{ operator: Operator, stage: number, track: number, inputs: Cell[], readers: Cell[] }} Cell
 * @typedef {{ cells: Cell[], tracks: Cell[][], stages: number }} Layout
 */

/**
 * @param {Operator[]} operators
 * @returns {Layout}
 */
export function layOut(operators) {
  /** @type {Cell[]} */
  const cells = [];
  for (const operator of operators) {
    const inputs = [...new Set(operator.inputs)].flatMap((id) => cells[id] ?? []);
    const stage = Math.max(-1, ...inputs.map((input) => input.stage)) + 1;
    const cell = { operator, stage, track: -1, inputs, readers: [] };
    for (const input of inputs) input.readers.push(cell);
    cells.push(cell);
  }

  /** @type {Cell[][]} */
  const tracks = [];
  /**
   * Depth first, so that the branches of a tree never cross.
   * @param {Cell} cell
   * @param {Cell[]} path The track that `cell` goes on, which is the last if it is not empty.
   */
  function follow(cell, path) {
    if (path.length === 0) tracks.push(path);
    path.push(cell);
    cell.track = tracks.length - 1;
    for (const reader of cell.readers) {
      if (reader.track < 0) follow(reader, path.at(-1) === cell ? path : []);
    }
  }
  for (const cell of cells) if (cell.track < 0) follow(cell, []);

  return { cells, tracks, stages: Math.max(-1, ...cells.map((cell) => cell.stage)) + 1 };
}

/**
 * For each track, the stage before which a cut's line crosses it. The line steps aside no more
 * than it must.
 * @param {Layout} layout
 * @param {Set<number>} onFog
 */
export function crossings({ tracks, stages }, onFog) {
  let stage = 0;
  return tracks.map((track) => {
    const last = track.findLast(({ operator }) => onFog.has(operator.id));
    const first = track.find(({ operator }) => !onFog.has(operator.id));
    stage = Math.min(Math.max(stage, (last?.stage ?? 0) + 1), first?.stage ?? stages);
    return stage;
  });
}
