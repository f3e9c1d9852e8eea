// What surrounds the cards: the masthead, the request for a token, and a command's outcome.

import { hasToken, setToken } from "../api.js";
import { h } from "../dom.js";
import { counted, timeOfDay } from "../format.js";
import { refreshNow } from "../refresh.js";
import { change, state } from "../state.js";
import { openTroubles } from "./overview.js";
import { badge, field, form, withCode } from "./widgets.js";

const SECTIONS = ["Uplink", "Job", "Topology", "Watermarks", "Topics", "Results", "Query"];
const NEED_A_JOB = ["Job", "Watermarks"];

export function sections() {
  if (!state.snapshot || state.needsToken) return [];
  const hasJob = state.snapshot.status.queries.length > 0;
  return SECTIONS.filter((name) => hasJob || !NEED_A_JOB.includes(name)).map((name) => {
    const id = name.toLowerCase();
    return h(
      "a",
      { key: id, href: `#${id}`, "aria-current": id === state.section ? "location" : null },
      name,
    );
  });
}

export function connection() {
  if (state.needsToken) return [badge("idle", "Locked")];
  if (state.isStandby) return [badge("idle", "Standing by")];
  const { paused, snapshot } = state;
  if (!snapshot && !state.outage) return [badge("idle", "Connecting")];
  const health = paused ? badge("warn", "Paused") : badge("good", "Live");
  const count = snapshot && !state.outage ? openTroubles(snapshot).length : 0;
  const toTop = { type: "button", onclick: () => scrollTo(0, 0) };
  const onclick = () => change({ paused: !paused });
  return [
    count > 0 && h("button.badge.bad", toTop, counted(count, "alert")),
    state.outage ? badge("bad", "Unreachable") : health,
    h("button.pause", { type: "button", onclick }, paused ? "Resume" : "Pause"),
  ];
}

export function outage() {
  const { snapshot, isStandby } = state;
  if (!state.outage && !isStandby) return [];
  const cause = isStandby
    ? "This cloud is standing by, and another leads"
    : `The cloud is unreachable: ${state.outage}`;
  return [
    h(
      `p.${isStandby ? "idle" : "bad"}`,
      {},
      h("strong", {}, `${cause}. `),
      snapshot && `This is what it said at ${timeOfDay(snapshot.takenAt)}. `,
      !state.paused &&
        (isStandby ? "The page comes to life if it takes over." : "The page keeps trying."),
    ),
  ];
}

export function signIn() {
  if (!state.needsToken) return [];
  const title = "A token is one word of printable ASCII.";
  const input = { name: "token", type: "password", required: true, autofocus: true };
  const entry = form(
    (value) => {
      setToken(value("token").trim());
      refreshNow();
      return true;
    },
    field("Token", { ...input, pattern: " *[!-~]+ *", title }),
    h("button.primary", {}, "Open"),
  );
  const advice =
    "It is in the file that the cloud was given as `--token-file`. Only this tab keeps it.";
  const refusal = hasToken() && "The cloud refused that token.";
  return [
    h(
      "section.card",
      {},
      h("h2", {}, "This cloud needs its token"),
      h("p.note", {}, withCode(advice)),
      entry,
      h("p.refusal", { role: "alert" }, refusal),
    ),
  ];
}

export function outcome() {
  if (!state.outcome) return [];
  const { text, failed } = state.outcome;
  const dismiss = { type: "button", onclick: () => change({ outcome: null }) };
  return [
    h(
      `div.toast.${failed ? "bad" : "good"}`,
      {},
      h("p", {}, withCode(text)),
      failed && h("button", dismiss, "Dismiss"),
    ),
  ];
}
