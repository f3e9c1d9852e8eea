// The query that is being written. The cloud checks it as it is typed, and previews or runs it on request.

import { Refusal, reasonFor, request } from "./api.js";
import { submit } from "./commands.js";
import { isQueryPage } from "./place.js";
import { choose } from "./refresh.js";
import { change, changes, state } from "./state.js";
import { keep } from "./storage.js";

/** @import { Outcome, Preview, Problem, Verdict } from "./answers" */

const TYPING_PAUSE_MS = 300;
const RETRY_MS = 2000;

/** Any name can be written so. */
export const quoted = (/** @type {string} */ name) => `"${name.replaceAll('"', '""')}"`;

/** Whether the draft is only a `SELECT`, and so needs a name. */
export function isBare() {
  const start = state.draft.replaceAll(/--.*|\/\*[\s\S]*?\*\//g, " ").trimStart();
  return start === "" || /^(select\b|with\b|from\b|\()/i.test(start);
}

/** The draft as a job. */
export function draftSql() {
  const { draft, draftName } = state;
  if (draft.trim() === "") return "";
  return isBare() ? `INSERT INTO ${quoted(draftName.trim())}\n${draft}` : draft;
}

/** @param {{ draft?: string, draftName?: string }} parts */
export function edit(parts) {
  change(parts);
  keep("draft", state.draft);
  keep("draft-name", state.draftName);
}

/** What the cloud has said of the draft as it stands, for the job that is running. */
export function verdict() {
  const { checked, snapshot } = state;
  return checked?.sql === draftSql() && checked.jobKey === snapshot?.jobKey
    ? checked.verdict
    : null;
}

/**
 * @template T
 * @param {"check" | "preview"} what
 * @param {string} sql
 * @returns {Promise<Verdict<T>>}
 */
async function ask(what, sql) {
  const addedLines = isBare() ? 1 : 0;
  /** @type {Verdict<T>} */
  const answer = await request(["job", what], { body: { sql } }).catch((error) => {
    /** @type {Problem} */
    const problem = {
      message: `The ${what} failed: ${reasonFor(error)}`,
      help: null,
      place: null,
      mayPass: !(error instanceof Refusal && error.status < 500),
    };
    return { problem };
  });
  if (answer.problem?.place) {
    const [line, column] = answer.problem.place;
    answer.problem.place = line > addedLines ? [line - addedLines, column] : null;
  }
  return answer;
}

export function keepChecking() {
  let [awaited, timer] = ["", 0];
  changes.addEventListener("change", () => {
    const [sql, jobKey] = [draftSql(), state.snapshot?.jobKey];
    const canAsk = sql && jobKey && isQueryPage() && !state.outage && !state.isStandby;
    const question = canAsk ? `${jobKey}\n${sql}` : "";
    if (question === awaited) return;
    awaited = question;
    clearTimeout(timer);
    if (!canAsk) return;
    const check = async () => {
      /** @type {Verdict<Outcome>} */
      const verdict = await ask("check", sql);
      if (awaited !== question) return;
      change({ checked: { sql, jobKey, verdict } });
      if (verdict.problem?.mayPass) timer = setTimeout(check, RETRY_MS);
    };
    timer = setTimeout(check, TYPING_PAUSE_MS);
  });
}

export async function preview() {
  const sql = draftSql();
  if (!sql || state.busyWith) return;
  change({ busyWith: "preview" });
  /** @type {Verdict<Preview>} */
  const verdict = await ask("preview", sql);
  change({ busyWith: null, previewed: { sql, verdict } });
}

/** @param {Outcome} outcome What the reader has been told that it will do. */
export async function submitDraft({ reset, queries }) {
  const question = `Discard the state of ${reset.join(", ")}, and move the results so far aside?`;
  if (state.busyWith || (reset.length > 0 && !confirm(question))) return;
  change({ busyWith: "submit" });
  const isAccepted = await submit(draftSql(), reset);
  change({ busyWith: null });
  if (isAccepted && queries[0]) choose({ query: queries[0], previewed: null });
}
