// Each topic's p90 against its target, one topic's history, and a form that pins one to a broker.

import "../elements/time-chart.js";
import { pinTopic } from "../commands.js";
import { h } from "../dom.js";
import { compareNames, duration, perSecond, whole } from "../format.js";
import { choose } from "../refresh.js";
import { change, state } from "../state.js";
import { byConcern, isMissing, strain } from "../troubles.js";
import { spans } from "./uplink.js";
import { badge, empty, field, form, heading, meter, scroller, search } from "./widgets.js";

/** @import { Topic, TopicsStatus } from "../answers" */
/** @import { Snapshot } from "../state.js" */

const TOPICS_SHOWN = 50;
const SEARCH_FROM = 8;
/** Where the target stands on a bar, as in the style sheet. */
const TARGET_AT = 2 / 3;
const LEAST_SECONDS = 30;

/**
 * @param {Snapshot} snapshot
 * @param {number} width
 */
export function topics(snapshot, width) {
  const all = snapshot.status.topics;
  if (all.topics.length === 0) {
    return [
      heading("Topics", "Each topic's latency against its target"),
      empty("No topics are listed", "Give the cloud a file of them with `--topics FILE`."),
    ];
  }
  const found = all.topics
    .filter(({ name }) => name.toLowerCase().includes(state.topicFilter))
    .sort(byConcern);
  const shown = found.slice(0, TOPICS_SHOWN);
  const isLong = all.topics.length >= SEARCH_FROM || state.topicFilter !== "";
  const rest = found.length - shown.length;
  const list = h(
    "ul.latencies",
    {},
    shown.map((topic) => row(topic, all, topic.name === snapshot.latency?.topic)),
    rest > 0 && h("li.note", {}, `Search for the other ${whole(rest)}.`),
    found.length === 0 && h("li.note", {}, "No topic has that name."),
  );
  return [
    heading(
      "Topics",
      `${tally(all.topics)}. Nine messages in ten arrive within a topic's p90`,
      isLong && search("Find a topic", (topicFilter) => change({ topicFilter })),
    ),
    history(snapshot, width),
    scroller("Each topic's latency", list),
    h(
      "footer",
      {},
      pinForm(shown, all),
      h(
        "p.note",
        {},
        "A pin keeps a topic on one broker while that is up. Leave the broker empty to remove it.",
      ),
    ),
  ];
}

/**
 * @param {Topic} topic
 * @returns {[import("./widgets.js").Tone, string]}
 */
function verdict(topic) {
  if (topic.broker === null) return ["bad", "no broker"];
  if (isMissing(topic)) return ["bad", "missed"];
  if (topic.moving) return ["warn", "moving"];
  return topic.p90_seconds === null ? ["idle", "not timed"] : ["good", "met"];
}

/** @param {Topic[]} topics */
export function tally(topics) {
  const byWord = Map.groupBy(topics, (topic) => verdict(topic)[1]);
  const phrases = {
    "no broker": "with no broker",
    missed: "over target",
    moving: "moving",
    met: "within target",
    "not timed": "not timed",
  };
  const counts = Object.entries(phrases).flatMap(([word, phrase]) => {
    const count = byWord.get(word)?.length;
    return count ? [`${whole(count)} ${phrase}`] : [];
  });
  return counts.join(", ");
}

/**
 * @param {Topic} topic
 * @param {TopicsStatus} all
 */
function home({ broker, pinned_to: pin }, { brokers }) {
  /** @param {string} fog */
  const named = (fog) =>
    brokers.some(({ name, connected }) => name === fog && connected)
      ? fog
      : `${fog}, which is down`;
  if (pin !== null && pin === broker) return [`pinned to ${named(pin)}`];
  return [broker !== null && `on ${named(broker)}`, pin !== null && `pinned to ${named(pin)}`];
}

/**
 * @param {Topic} topic
 * @param {TopicsStatus} all
 * @param {boolean} isCharted
 */
function row(topic, all, isCharted) {
  const { name, rate, p90_seconds: p90, target_seconds: target } = topic;
  const [tone, word] = verdict(topic);
  const traffic = rate > 0 ? perSecond(rate) : "silent";
  const pick = {
    type: "button",
    "aria-pressed": isCharted,
    onclick: () => choose({ topic: name }),
  };
  return h(
    "li",
    { key: name },
    h("button.name", pick, h("bdi", {}, name)),
    h("span.figure", {}, h("b", {}, p90 === null ? "–" : duration(p90)), ` of ${duration(target)}`),
    badge(tone, word),
    h("span.note.name", {}, [...home(topic, all), traffic].filter(Boolean).join(" · ")),
    meter(strain(topic) * TARGET_AT, `${tone} targeted`),
  );
}

/**
 * @param {Snapshot} snapshot
 * @param {number} width
 */
function history({ latency, startedAt, spanSeconds }, width) {
  if (!latency) return null;
  const { topic, points, now_seconds: now, target_seconds: target } = latency;
  const start = startedAt / 1000;
  const model = {
    width,
    times: points.map(([at]) => start + at),
    lines: [{ name: "p90", values: points.map(([, p90]) => p90) }],
    format: (/** @type {number} */ seconds) => (seconds > 0 ? duration(seconds) : "0"),
    span: [start + Math.max(0, now - spanSeconds), start + Math.max(now, LEAST_SECONDS)],
    target,
  };
  const title = h(
    "h3",
    {},
    "p90 of ",
    h("bdi", {}, topic),
    `, against its target of ${duration(target)} (dashed)`,
  );
  const quiet = h("p.note", {}, "No message of it has reached a subscriber in this time.");
  return h(
    "figure.rows",
    { key: "history" },
    h("figcaption", {}, title, spans()),
    points.length > 0 ? h("time-chart", { model }) : quiet,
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
