// The draft's operators, and the places where it can be cut between a fog and the cloud.

import { cutOf } from "../cuts.js";
import { h } from "../dom.js";
import { draftSql } from "../draft.js";
import { change, state } from "../state.js";
import { graph } from "./graph.js";
import { details } from "./job.js";
import { heading, scroller } from "./widgets.js";

/** @import { Graph } from "../answers" */
/** @import { Snapshot } from "../state.js" */

const MOST_CUTS = 8;

/**
 * It shows the last draft that was checked, so that it stays still during typing.
 * @param {Snapshot} _snapshot
 * @param {number} width
 */
export function plan(_snapshot, width) {
  const said = draftSql() && state.checked?.verdict;
  if (!said || said.problem || said.queries.length === 0) return [];
  const { plan } = said;
  const note =
    "A fog may run the operators before any cut. The cloud chooses one for each fog, by the budget";
  const onEdge =
    plan.at_edge && graph({ ...plan.at_edge, grep: [] }, [], [], width, "on each edge");
  return [
    heading("Plan", plan.operators.length > 0 ? note : "All of it runs on each edge"),
    ...(plan.operators.length > 0 ? withCuts(plan, width) : []),
    onEdge && scroller("The plan on each edge", onEdge),
  ];
}

/**
 * @param {Graph} plan
 * @param {number} width
 */
function withCuts(plan, width) {
  const all = (plan.cuts ?? []).toSorted((a, b) => a.fog.length - b.fog.length);
  const cuts = all
    .filter((_, index) => index < MOST_CUTS - 1 || index === all.length - 1)
    .map(({ fog, uplink }) => ({ ...cutOf(plan, { cut: fog }), uplink, fogs: [] }));
  const picked = cuts.find(({ key }) => key === state.cut);
  const outermost = cuts.filter((_, index) => index === 0 || index === cuts.length - 1);
  const buttons = cuts.map((cut) => {
    const onclick = () => change({ cut: cut === picked ? null : cut.key });
    const sent = [...new Set(cut.uplink.map((id) => plan.operators[id]?.kind))].join(" and ");
    return h(
      `button.${cut.colour}`,
      { key: cut.key, type: "button", "aria-pressed": cut === picked, onclick },
      h("span", {}, h("strong", {}, cut.name), ` ${cut.summary}`),
      h("span.note", {}, `The uplink carries what the ${sent} gives`),
    );
  });
  const operator = plan.operators.find(({ id }) => id === state.operator);
  return [
    scroller("The plan's graph", graph(plan, [], picked ? [picked] : outermost, width)),
    operator && details(operator),
    h("div.cuts", { role: "group", "aria-label": "Cuts" }, buttons),
  ];
}
