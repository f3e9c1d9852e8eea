// The uplink's card: the chart, and the controls for the budget and the policy.

import { setBudget, setPolicy } from "../commands.js";
import { h } from "../dom.js";
import { rate } from "../format.js";
import { refreshNow } from "../refresh.js";
import { change, state } from "../state.js";
import { chart, legend } from "./chart.js";
import { choice, field, form, heading } from "./widgets.js";

/** @import { Policy, Status } from "../answers" */
/** @import { Snapshot } from "../state.js" */

const SPANS = [
  { value: 120, text: "2 min" },
  { value: 900, text: "15 min" },
  { value: 7200, text: "2 h" },
  { value: 86_400, text: "24 h" },
];

/** @type {{ value: Policy, hint: string }[]} */
const POLICIES = [
  { value: "cloud", hint: "Hold every cut empty" },
  { value: "fog", hint: "Move all that fits to each fog" },
  { value: "rcs", hint: "Keep B between its bounds" },
  { value: "soo", hint: "Take the least cost, afresh in every round" },
  { value: "adaptive", hint: "Stay near the least cost with few moves" },
];

/**
 * @param {Snapshot} snapshot
 * @param {number} width
 */
export function uplink(snapshot, width) {
  const { status } = snapshot;
  const spans = choice("Time shown", SPANS, state.spanSeconds, (spanSeconds) => {
    change({ spanSeconds, cursor: null });
    refreshNow();
  });
  const trouble = shortfall(status);
  const cap = status.hard_cap ? ", held under a hard cap" : "";
  const note = trouble ?? `B is all that the fogs send to the cloud${cap}`;
  return [
    h("div", { class: trouble && "troubled" }, heading("Uplink", note, spans)),
    chart(snapshot, width),
    legend(),
    h("footer", {}, budget(status), policy(status)),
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
      title: "If left empty, it keeps its proportion to the budget",
    }),
    h("button.primary", {}, "Set budget"),
  );
}

/** @param {Status} status */
function policy(status) {
  const options = POLICIES.map((option) => ({ ...option, text: option.value }));
  const buttons = choice("Policy", options, status.policy, setPolicy);
  return h("div.field", {}, h("span", {}, "Policy"), buttons);
}
