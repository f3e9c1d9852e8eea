// The uplink's card: the chart, and the controls for the budget and the policy.

import { setBudget, setPolicy } from "../commands.js";
import { h } from "../dom.js";
import { rate } from "../format.js";
import { SPANS } from "../place.js";
import { choose } from "../refresh.js";
import { state } from "../state.js";
import { chart, legend } from "./chart.js";
import { choice, field, form, heading } from "./widgets.js";

/** @import { Policy, Status } from "../answers" */
/** @import { Snapshot } from "../state.js" */

/** @type {Record<Policy, string>} What each has the cloud do. */
const POLICIES = {
  cloud: "Run every operator in the cloud, so that the fogs forward raw rows.",
  fog: "Run all that fits on each fog.",
  rcs: "Move operators to the fogs above the budget, and back below the minimum.",
  soo: "Take the cheapest mix of uplink bytes and fog CPU, afresh in every round.",
  adaptive:
    "Stay within the budget, near the cheapest mix of uplink bytes and fog CPU, with few moves.",
};

export const spans = () =>
  choice("Time shown", SPANS, state.spanSeconds, (spanSeconds) =>
    choose({ spanSeconds, cursor: null }),
  );

/**
 * @param {Snapshot} snapshot
 * @param {number} width
 */
export function uplink(snapshot, width) {
  const { status } = snapshot;
  const trouble = shortfall(status);
  const cap = status.hard_cap ? ", held under a hard cap" : "";
  const note = trouble ?? `All that the fogs send to the cloud, headers included${cap}`;
  return [
    h("div", { class: trouble && "troubled" }, heading("Uplink", note, spans())),
    chart(snapshot, width),
    legend(),
    h("footer", {}, budget(status), policy(status), explanation(status)),
  ];
}

/** @param {Status} status */
function shortfall({ outlook: { least_budget: least, link_capacity: capacity } }) {
  const faults = [
    capacity !== null && `The link carries only about ${rate(capacity)}.`,
    least !== null && `No placement fits; the least budget that would is ${rate(least)}.`,
  ];
  return faults.filter(Boolean).join(" ") || null;
}

/**
 * The present bounds are placeholders, so a refresh never touches what is being typed.
 * @param {Status} status
 */
function budget(status) {
  return form(
    (value) => setBudget(value("max").trim(), value("min").trim()),
    field("Budget", { name: "max", required: true, placeholder: rate(status.uplink_max) }),
    field("Minimum", {
      name: "min",
      placeholder: rate(status.uplink_min),
    }),
    h("button.primary", {}, "Set budget"),
  );
}

/** @param {Status} status */
function policy(status) {
  const names = /** @type {Policy[]} */ (Object.keys(POLICIES));
  const options = names.map((value) => ({ value, text: value, hint: POLICIES[value] }));
  const buttons = choice("Policy", options, status.policy, setPolicy);
  return h("div.field", {}, h("span", {}, "Policy"), buttons);
}

/** @param {Status} status */
function explanation({ policy }) {
  const all = Object.entries(POLICIES).map(([name, what]) =>
    h("li", {}, h("b", {}, `${name}: `), what),
  );
  return h(
    "details.note",
    {},
    h("summary", {}, `The policy decides where operators run. ${policy}: ${POLICIES[policy]}`),
    h(
      "ul",
      {},
      all,
      h(
        "li",
        {},
        "Only rcs uses the minimum. If that is left empty, it keeps its proportion to the budget.",
      ),
    ),
  );
}
