// Each topic's p90 against its target, and a form that pins one to a broker.

import { pinTopic } from "../commands.js";
import { h } from "../dom.js";
import { compareNames, counted, duration, whole } from "../format.js";
import { change, state } from "../state.js";
import { badge, empty, field, form, heading, meter, scroller, search } from "./widgets.js";

/** @import { Topic, TopicsStatus } from "../answers" */
/** @import { Snapshot } from "../state.js" */

const TOPICS_SHOWN = 50;
const SEARCH_FROM = 8;
/** Where the target stands on a bar, as in the style sheet. */
const TARGET_AT = 2 / 3;

/** @param {Topic} topic */
const strain = (topic) => (topic.p90_seconds ?? 0) / topic.target_seconds;

/** @param {Topic} topic */
export const isMissing = (topic) => topic.broker !== null && strain(topic) > 1;

/** @param {Snapshot} snapshot */
export function topics({ status: { topics: all } }) {
  if (all.topics.length === 0) {
    return [
      heading("Topics", "Each topic's p90 latency against its target"),
      empty("No topics are listed", "Give the cloud a file of them with `--topics FILE`."),
    ];
  }
  /** @param {Topic} topic */
  const isFine = (topic) => Number(topic.broker !== null && !isMissing(topic));
  const found = all.topics
    .filter(({ name }) => name.toLowerCase().includes(state.topicFilter))
    .sort((a, b) => isFine(a) - isFine(b) || compareNames(a.name, b.name));
  const shown = found.slice(0, TOPICS_SHOWN);
  const missing = all.topics.filter(isMissing).length;
  const note = `${whole(missing)} of ${counted(all.topics.length, "topic")} over their p90 target`;
  const isLong = all.topics.length >= SEARCH_FROM || state.topicFilter !== "";
  const rest = found.length - shown.length;
  const list = h(
    "ul.latencies",
    {},
    shown.map(row),
    rest > 0 && h("li.note", {}, `Search for the other ${whole(rest)}.`),
    found.length === 0 && h("li.note", {}, "No topic has that name."),
  );
  return [
    heading(
      "Topics",
      note,
      isLong && search("Find a topic", (topicFilter) => change({ topicFilter })),
    ),
    scroller("Each topic's latency", list),
    h("footer", {}, pinForm(shown, all)),
  ];
}

/**
 * @param {Topic} topic
 * @returns {[import("./widgets.js").Tone, string]}
 */
function verdict(topic) {
  if (topic.broker === null) return ["bad", "no broker"];
  if (topic.moving) return ["warn", "moving"];
  if (topic.p90_seconds === null) return ["idle", "quiet"];
  return isMissing(topic) ? ["bad", "missed"] : ["good", "met"];
}

/** @param {Topic} topic */
function row(topic) {
  const { name, broker, pinned, rate, p90_seconds: p90, target_seconds: target } = topic;
  const [tone, word] = verdict(topic);
  const home = broker === null ? "" : `${pinned ? "pinned to" : "on"} ${broker} · `;
  return h(
    "li",
    { key: name },
    h("strong.name", { title: name }, h("bdi", {}, name)),
    h("span.figure", {}, h("b", {}, p90 === null ? "–" : duration(p90)), ` of ${duration(target)}`),
    badge(tone, word),
    h("span.note.name", {}, `${home}${whole(rate)} a second`),
    meter(strain(topic) * TARGET_AT, `${tone} targeted`),
  );
}

/**
 * @param {Topic[]} shown
 * @param {TopicsStatus} all
 */
function pinForm(shown, { brokers }) {
  /** @type {(id: string, items: { name: string }[]) => import("../dom.js").Shape} */
  const suggestions = (id, items) => {
    const names = [...new Set(items.map(({ name }) => name))].sort(compareNames);
    return h("datalist", { id }, ...names.map((value) => h("option", { key: value, value })));
  };
  return form(
    (value) => pinTopic(value("topic"), value("fog").trim()),
    field("Topic", { name: "topic", list: "topic-names", required: true }),
    field("Broker", { name: "fog", list: "broker-names", placeholder: "no pin" }),
    h("button", {}, "Pin topic"),
    suggestions("topic-names", shown),
    suggestions("broker-names", brokers),
  );
}
