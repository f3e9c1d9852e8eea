// The job's card: its graph, the fogs that share each cut, and one operator's details.

import { groupByCut } from "../cuts.js";
import { h } from "../dom.js";
import { counted, rate, someNames } from "../format.js";
import { change, state } from "../state.js";
import { graph } from "./graph.js";
import { heading, scroller } from "./widgets.js";

/** @import { Operator } from "../answers" */
/** @import { Snapshot } from "../state.js" */

/** More lines than this cannot be told apart. */
const MOST_LINES = 4;
const MOST_NAMES = 200;

/**
 * @param {Snapshot} snapshot
 * @param {number} width
 */
export function job(snapshot, width) {
  if (snapshot.status.queries.length === 0) return [];
  if (snapshot.status.queries.every((query) => query.at_edge)) {
    return [heading("Job and cuts", "Every query runs on the edges, so there is nothing to cut")];
  }
  const groups = groupByCut(snapshot);
  const picked = groups.find(({ key }) => key === state.cut);
  const commonest = groups.toSorted((a, b) => b.fogs.length - a.fogs.length).slice(0, MOST_LINES);
  const lines = picked ? [picked] : groups.filter((group) => commonest.includes(group));
  const sent = new Map(snapshot.status.outlook.fogs.map((fog) => [fog.name, fog.measured]));

  const buttons = groups.map((group) => {
    const total = group.fogs.reduce((sum, fog) => sum + (sent.get(fog.name) ?? 0), 0);
    const onclick = () => change({ cut: group === picked ? null : group.key });
    return h(
      `button.${group.colour}`,
      { key: group.key, type: "button", "aria-pressed": group === picked, onclick },
      h("span", {}, h("strong", {}, group.name), ` ${group.summary}`),
      h(
        "span.note",
        {},
        `${rate(total)} from ${someNames(group.fogs, group.fogs.length > 3 ? 1 : 3)}`,
      ),
    );
  });
  const note =
    groups.length > MOST_LINES
      ? `The commonest ${MOST_LINES} of ${counted(groups.length, "cut")} are drawn; pick any to see it`
      : "A fog runs the operators before its cut, and the cloud runs the rest";
  const operator = snapshot.graph.operators.find(({ id }) => id === state.operator);
  return [
    heading("Job and cuts", note),
    scroller("The job's graph", graph(snapshot.graph, picked ? [picked] : groups, lines, width)),
    operator && details(operator),
    h("div.cuts", { role: "group", "aria-label": "Cuts" }, buttons),
    picked && h("p.details", {}, `${picked.name}: ${someNames(picked.fogs, MOST_NAMES)}`),
  ];
}

/** @param {Operator} operator */
export function details({ label, columns }) {
  const output = columns.map(({ name, type }) => `${name} ${type}`).join(", ");
  return h(
    "div.details",
    { role: "status" },
    h("code", {}, label),
    h("p.note", {}, output ? `Gives ${output}` : "Gives rows with no columns"),
  );
}
