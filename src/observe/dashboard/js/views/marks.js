// The sign for each kind of move. Shapes differ as well as colours.

import { h } from "../dom.js";

/** @type {import("../answers").Direction[]} */
export const DIRECTIONS = ["replicate", "withdraw", "adjust"];

/** Operators go down to a fog, and back up to the cloud. */
export const MARKS = {
  replicate: "M-5,-4H5L0,5Z",
  withdraw: "M-5,4H5L0,-5Z",
  adjust: "M0,-5L5,0L0,5L-5,0Z",
  topic: "M-4,-5L5,0L-4,5Z",
  job: "M-4,-4H4V4H-4Z",
};

/** The API has the paper's words. */
export const VERBS = {
  replicate: "takes operators",
  withdraw: "gives them back",
  adjust: "changes its cut",
};

/** @param {keyof typeof MARKS} kind */
export function mark(kind) {
  const props = { viewBox: "-6 -6 12 12", "aria-hidden": true };
  return h(`svg.mark.${kind}`, props, h("path", { d: MARKS[kind] }));
}
