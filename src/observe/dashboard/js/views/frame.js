// What surrounds the cards: the masthead, the request for a token, and a command's outcome.

import { hasToken, setToken } from "../api.js";
import { h } from "../dom.js";
import { timeOfDay } from "../format.js";
import { refreshNow } from "../refresh.js";
import { change, state } from "../state.js";
import { badge, field, form, withCode } from "./widgets.js";

const SECTIONS = ["Uplink", "Job", "Topology", "Watermarks", "Topics", "Results"];
const NEED_A_JOB = ["Job", "Watermarks"];

export function sections() {
  if (!state.snapshot || state.needsToken) return [];
  const hasJob = state.snapshot.status.queries.length > 0;
  return SECTIONS.filter((name) => hasJob || !NEED_A_JOB.includes(name)).map((name) =>
    h("a", { key: name, href: `#${name.toLowerCase()}` }, name),
  );
}

export function connection() {
  if (state.needsToken) return [badge("idle", "Locked")];
  if (!state.snapshot && !state.outage) return [badge("idle", "Connecting")];
  const { paused } = state;
  const health = paused ? badge("warn", "Paused") : badge("good", "Live");
  const onclick = () => change({ paused: !paused });
  return [
    state.outage ? badge("bad", "Unreachable") : health,
    h("button", { type: "button", onclick }, paused ? "Resume" : "Pause"),
  ];
}

export function outage() {
  if (!state.outage) return [];
  const { snapshot } = state;
  return [
    h("strong", {}, `The cloud is unreachable: ${state.outage}. `),
    snapshot && `This is what it said at ${timeOfDay(snapshot.takenAt)}. `,
    !state.paused && "The page keeps trying.",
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
