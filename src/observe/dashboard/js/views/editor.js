// Where a query is written, with what is wrong with it or what submitting it would do.

import { h } from "../dom.js";
import { edit, isBare, preview, submitDraft, verdict } from "../draft.js";
import { state } from "../state.js";
import { heading, withCode } from "./widgets.js";

/** @import { Outcome, Problem } from "../answers" */
/** @import { Snapshot } from "../state.js" */

/** @param {Snapshot} snapshot */
export function editor({ catalog, status }) {
  const isLoaded = customElements.get("sql-editor") !== undefined;
  const said = verdict();
  const outcome = said && !said.problem ? said : null;
  const model = {
    text: state.draft,
    catalog,
    problem: said?.problem,
    edit: (/** @type {string} */ draft) => edit({ draft }),
    preview,
  };
  const name = h("input", {
    value: state.draftName,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    oninput: (/** @type {{ target: HTMLInputElement }} */ { target }) =>
      edit({ draftName: target.value }),
  });
  const resumes = status.queries.some(({ stopped }) => stopped !== null);
  const canSubmit = outcome && (outcome.changes_job || resumes) && !state.busyWith;
  const canPreview = outcome?.queries.length && !state.busyWith;
  const isReset = Boolean(outcome?.reset.length);
  return [
    heading("Write a query", "A SELECT, or any statements of a job. Ctrl-Enter previews it"),
    isLoaded ? h("sql-editor", { model }) : h("div.editor-room"),
    h(
      "div.verdict",
      { role: "status" },
      said?.problem ? problem(said.problem) : outcome && effects(outcome, resumes),
    ),
    h(
      "footer",
      {},
      isBare() && h("label.field", {}, h("span", {}, "Name"), name),
      h(
        "div.actions",
        { key: "actions" },
        h(
          "button",
          { type: "button", "aria-disabled": !canPreview, onclick: () => canPreview && preview() },
          state.busyWith === "preview" ? "Sampling…" : "Preview",
        ),
        h(
          `button.${isReset ? "danger" : "primary"}`,
          {
            type: "button",
            "aria-disabled": !canSubmit,
            onclick: () => canSubmit && submitDraft(outcome),
          },
          isReset ? "Reset and submit" : "Submit",
        ),
      ),
    ),
  ];
}

/** @param {Problem} problem */
export function problem({ message, help, place }) {
  const where = place && h("strong", {}, `Line ${place[0]}, column ${place[1]}: `);
  return h("p.bad", {}, where, withCode(message), help && h("span.help", {}, withCode(help)));
}

/**
 * @param {Outcome} outcome
 * @param {boolean} resumes
 */
function effects({ changes_job, added, renamed, reset }, resumes) {
  /** @type {(names: string[], sentence: (list: string) => string) => string[]} */
  const about = (names, sentence) =>
    names.length > 0 ? [sentence(`\`${names.join("`, `")}\``)] : [];
  const sentences = [
    ...about(
      reset,
      (list) =>
        `Submitting resets ${list}: open windows and other state are discarded, and the results so far are moved aside.`,
    ),
    ...about(
      added,
      (list) => `Submitting starts ${list}, on the rows that the cloud has not yet seen.`,
    ),
    ...about(
      renamed,
      (list) =>
        `Submitting renames the columns of ${list}. The state is kept, and the results go to a new file.`,
    ),
    ...(resumes ? ["Submitting resumes the queries that are stopped."] : []),
  ];
  const otherwise = changes_job
    ? "Submitting changes the job, and resets nothing."
    : "This is running as it stands.";
  return h(
    `p.${reset.length > 0 ? "warn" : "good"}`,
    {},
    withCode(sentences.join(" ") || otherwise),
  );
}
