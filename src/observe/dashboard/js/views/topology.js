// Edges, fogs and the cloud, with the rates between them and each fog's pin.

import { forgetFog, pinFog } from "../commands.js";
import { cutOf } from "../cuts.js";
import { h } from "../dom.js";
import { bytes, compareNames, counted, percent, rate, whole } from "../format.js";
import { change, state } from "../state.js";
import { quotaNote } from "./quota.js";
import { badge, choice, empty, heading, search } from "./widgets.js";

/** @import { Edge, Fog, FogOutlook, Pin, Status } from "../answers" */
/** @import { Snapshot } from "../state.js" */
/** @typedef {Fog & { cutNow: ReturnType<typeof cutOf>, edges: Edge[], topics: number, outlook?: FogOutlook }} Site */

const FOGS_SHOWN = 8;
const EDGES_SHOWN = 4;
const LOOSE_EDGES_SHOWN = 24;
/** In bytes a second. An idle link carries a part of this, and must not look busy or jammed. */
const TRICKLE = 2000;

/** @type {{ value: Pin, text: string, hint: string }[]} */
const PINS = [
  { value: "fog", text: "Fog", hint: "Pin: run all that fits on this fog" },
  { value: "auto", text: "Auto", hint: "No pin: the policy decides" },
  { value: "cloud", text: "Cloud", hint: "Pin: run nothing on this fog" },
];

const PIN_MEANING =
  "A pin overrules the policy: Fog runs all that fits on that fog, Cloud runs nothing there, and Auto is no pin.";

/** @type {Record<Edge["state"], import("./widgets.js").Tone>} */
const TONES = {
  disconnected: "bad",
  overdue: "warn",
  connected: "good",
  forgotten: "idle",
  finished: "idle",
};

/** @param {Snapshot} snapshot */
export function topology({ status, graph }) {
  const outlooks = new Map(status.outlook.fogs.map((fog) => [fog.name, fog]));
  const edges = status.edges.toSorted((a, b) => compareNames(a.name, b.name));
  const edgesOf = Map.groupBy(edges, (edge) => edge.fog ?? edge.cut_off_by);
  const topicsOn = Map.groupBy(status.topics.topics, (topic) => topic.broker);
  const sites = status.fogs
    .map((fog) => ({
      ...fog,
      cutNow: cutOf(graph, fog),
      edges: edgesOf.get(fog.name) ?? [],
      topics: topicsOn.get(fog.name)?.length ?? 0,
      outlook: outlooks.get(fog.name),
    }))
    .sort((a, b) => compareNames(a.name, b.name));
  const isLarge = sites.length > FOGS_SHOWN || state.fogFilter !== "";
  const filter = isLarge && search("Find a fog or an edge", (fogFilter) => change({ fogFilter }));
  return [
    heading("Topology", "Rows flow from the edges through the fogs to the cloud", filter),
    isLarge && fleet(sites),
    sites.length > 0
      ? routes(sites, status)
      : empty("No fog has joined", "Start one with `fogline fog --name NAME --cloud ENDPOINT`."),
    looseEdges((edgesOf.get(null) ?? []).filter(isSought)),
    sites.length > 0 && h("p.note", {}, PIN_MEANING),
  ];
}

/**
 * Some bytes are always on their way. More than a second's worth are waiting.
 * @param {Fog} fog
 * @param {number} [sending] Its rate.
 */
export const waitingBytes = ({ backlog_bytes }, sending = 0) =>
  backlog_bytes > Math.max(sending, TRICKLE) ? backlog_bytes : 0;

/** @param {{ name: string }} node */
const isSought = ({ name }) => name.toLowerCase().includes(state.fogFilter);

/**
 * Every fog at a glance, in the colour of its cut.
 * @param {Site[]} sites
 */
function fleet(sites) {
  const cells = sites.map(({ name, connected, cutNow, pin, outlook }) => {
    const health = connected ? `${cutNow.name}, ${rate(outlook?.measured ?? 0)}` : "down";
    const kinds = [connected ? cutNow.colour : "down", pin !== "auto" && "pinned"];
    const title = `${name}: ${health}${pin === "auto" ? "" : `, pinned to the ${pin}`}`;
    return h("span", { key: name, class: kinds.filter(Boolean).join(" "), title });
  });
  const label =
    "One square for each fog, in the colour of its cut. A dot is a pin, and a cross a fog that is down.";
  return h(
    "div",
    {},
    h("div.fleet", { "aria-hidden": true }, cells),
    h("p.note", { "aria-hidden": true }, label),
  );
}

/**
 * @param {Site[]} sites
 * @param {Status} status
 */
function routes(sites, status) {
  const found = sites
    .filter((site) => isSought(site) || site.edges.some(isSought))
    .sort((a, b) => Number(a.connected) - Number(b.connected));
  const shown = state.allFogs ? found : found.slice(0, FOGS_SHOWN);
  const widest = Math.max(
    TRICKLE,
    ...status.outlook.fogs.flatMap((fog) => [fog.input, fog.measured]),
  );
  const onclick = () => change({ allFogs: !state.allFogs });
  const more = state.allFogs ? "Show fewer" : `Show all ${whole(found.length)} fogs`;
  return h(
    "div.routes",
    {},
    h(
      "ul",
      {},
      shown.map((site) => route(site, widest)),
      found.length === 0 && h("li.note", {}, "No fog has that name, or an edge with it."),
    ),
    cloud(status),
    found.length > FOGS_SHOWN && h("button.more", { type: "button", onclick }, more),
  );
}

/**
 * @param {Site} site
 * @param {number} widest The rate of the thickest link.
 */
function route(site, widest) {
  const { name, connected, outlook } = site;
  const edges = site.edges.toSorted((a, b) => Number(isSought(b)) - Number(isSought(a)));
  const capacity = outlook?.link_capacity ?? null;
  const waiting = waitingBytes(site, outlook?.measured);
  const troubles = [
    capacity !== null && `link limit ${rate(capacity)}`,
    waiting > 0 && `${bytes(waiting)} queued`,
  ];
  /** @type {(kind: string, flow?: number, note?: string) => import("../dom.js").Shape} */
  const link = (kind, flow = 0, note = "") =>
    h(
      `div.link.${kind}`,
      { style: { "--share": flow / widest } },
      h("span", {}, connected ? [h("span.direction", {}, `${kind} `), rate(flow)] : "no link"),
      h("span.wire"),
      h("span.trouble", {}, note),
    );
  return h(
    `li.route.${connected ? site.cutNow.colour : "down"}`,
    { key: name },
    h("div.edges", {}, edges.length ? chips(edges, EDGES_SHOWN) : h("span.note", {}, "no edges")),
    link("in", outlook?.input),
    fog(site),
    link("out", outlook?.measured, troubles.filter(Boolean).join(", ")),
  );
}

/** @param {Site} site */
function fog(site) {
  const { name, connected, cut, cutNow, outlook, pin, topics } = site;
  const use =
    outlook && `${percent(outlook.cpu_share)} of CPU, ${percent(outlook.memory_share)} of memory`;
  const facts = [cut.length > 0 && use, topics > 0 && counted(topics, "topic")].filter(Boolean);
  const load = facts.map((fact) => ` · ${fact}`).join("");
  const question = `Stop listing ${name}? If it returns, it joins afresh, without its pin.`;
  const forget = {
    type: "button",
    "aria-label": `Forget fog ${name}`,
    onclick: () => confirm(question) && forgetFog(name),
  };
  return h(
    "div.fog",
    {},
    h("strong.name", {}, name),
    h(
      "span.note",
      {},
      connected
        ? [h("b", {}, cutNow.name), load]
        : [badge("bad", "down"), h("button.small", forget, "Forget")],
    ),
    h(
      "div.pin",
      {},
      h("span.note", {}, "Pin"),
      choice(`Pin ${name}`, PINS, pin, (pin) => pinFog(name, pin)),
    ),
    quotaNote(site),
  );
}

/** @param {Status} status */
function cloud({ outlook, state_bytes, counters }) {
  const figures = [
    `${rate(outlook.predicted)} predicted`,
    `${bytes(state_bytes)} of state`,
    counted(counters.checkpoints, "checkpoint"),
  ];
  return h(
    "div.cloud",
    {},
    h("strong", {}, "cloud"),
    h("span.value", {}, rate(outlook.measured)),
    figures.map((figure) => h("span.note", {}, figure)),
  );
}

/**
 * Those that no fog has, the most troubling first.
 * @param {Edge[]} edges
 */
function looseEdges(edges) {
  if (edges.length === 0) return null;
  const states = Object.keys(TONES);
  const sorted = edges.toSorted((a, b) => states.indexOf(a.state) - states.indexOf(b.state));
  const label = h("span.note", {}, "Not on any fog");
  return h("div.edges.loose", {}, label, chips(sorted, LOOSE_EDGES_SHOWN));
}

/**
 * @param {Edge[]} edges
 * @param {number} most
 */
function chips(edges, most) {
  const shown = edges.slice(0, most).map(({ name, state, cut_off_by }) => {
    const text = state === "connected" ? name : `${name} · ${cut_off_by ? "cut off" : state}`;
    return h(`span.chip.${cut_off_by ? "warn" : TONES[state]}`, { key: name }, text);
  });
  return [...shown, edges.length > most && h("span.note", {}, `+${whole(edges.length - most)}`)];
}
