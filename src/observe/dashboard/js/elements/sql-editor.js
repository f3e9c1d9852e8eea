// `<sql-editor>`: CodeMirror, with the job's names to complete and a mistake marked in its place.
//
// It lives in a shadow root, where its styles need no exception from the Content-Security-Policy.

import * as cm from "../../vendor/codemirror.js";
import { quoted } from "../draft.js";

/** @import { Catalog, Problem } from "../answers" */

/**
 * @typedef {object} Draft
 * @property {string} text
 * @property {Catalog} catalog
 * @property {Problem | undefined} problem
 * @property {(text: string) => void} edit
 * @property {() => void} preview
 */

const WINDOW_FUNCTIONS = ["TUMBLE", "HOP", "SESSION"];
const WINDOW_COLUMNS = ["window_start", "window_end"];

const COLOURS = cm.HighlightStyle.define([
  { tag: cm.tags.keyword, color: "var(--violet)" },
  { tag: cm.tags.typeName, color: "var(--teal)" },
  { tag: cm.tags.string, color: "var(--good)" },
  { tag: cm.tags.number, color: "var(--accent)" },
  { tag: cm.tags.comment, color: "var(--muted)" },
]);

const THEME = cm.EditorView.theme({
  "&": { height: "100%" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.55" },
  ".cm-content": { padding: "8px 0", caretColor: "var(--text)" },
  ".cm-gutters": {
    border: "none",
    borderRadius: "8px 0 0 8px",
    background: "var(--well)",
    color: "var(--muted)",
  },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-lintRange-error": {
    background: "none",
    textDecoration: "underline wavy var(--bad)",
    textUnderlineOffset: "3px",
  },
  ".cm-tooltip": { border: "1px solid var(--strong-line)", background: "var(--card)" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": {
    background: "var(--accent)",
    color: "var(--card)",
  },
  ".cm-completionDetail": { fontStyle: "normal", opacity: "0.75" },
});

class SqlEditor extends HTMLElement {
  /** @type {Draft | undefined} */
  #draft;
  /** @type {cm.EditorView | undefined} */
  #view;
  /** @type {Problem | undefined} */
  #marked;

  /** @param {Draft} draft */
  set model(draft) {
    this.#draft = draft;
    if (this.isConnected) this.connectedCallback();
  }

  connectedCallback() {
    if (!this.#draft) return;
    const { text, problem } = this.#draft;
    this.#view ??= this.#create(text);
    const { doc } = this.#view.state;
    if (doc.toString() !== text) {
      this.#view.dispatch({ changes: { from: 0, to: doc.length, insert: text } });
      this.#view.focus();
    }
    if (problem !== this.#marked) this.#mark(this.#view, problem);
  }

  /** @param {string} doc */
  #create(doc) {
    const run = () => {
      this.#draft?.preview();
      return true;
    };
    const names = cm.ifNotIn(["String", "LineComment", "BlockComment"], (context) =>
      this.#complete(context),
    );
    return new cm.EditorView({
      doc,
      parent: this.attachShadow({ mode: "open" }),
      extensions: [
        cm.StandardSQL.extension,
        cm.syntaxHighlighting(COLOURS),
        THEME,
        cm.lineNumbers(),
        cm.EditorView.lineWrapping,
        cm.history(),
        cm.placeholder("SELECT …"),
        cm.autocompletion({
          override: [names, cm.keywordCompletionSource(cm.StandardSQL, true)],
          icons: false,
        }),
        cm.keymap.of([{ key: "Mod-Enter", run }, ...cm.standardKeymap, ...cm.historyKeymap]),
        cm.EditorView.contentAttributes.of({ "aria-label": "SQL" }),
        cm.EditorView.updateListener.of(({ docChanged, state }) => {
          if (docChanged) this.#draft?.edit(state.doc.toString());
        }),
      ],
    });
  }

  /**
   * Columns are those of the tables that the text names, or of all until it names one.
   * @param {cm.CompletionContext} context
   */
  #complete(context) {
    const word = context.matchBefore(/[\p{L}\w]*/u);
    if (!this.#draft || !word || !(word.text || context.explicit)) return null;
    const { tables, definitions } = this.#draft.catalog;
    const text = context.state.doc.toString().toLowerCase();
    const named = tables.filter(({ name }) => text.includes(name.toLowerCase()));
    /** @type {(name: string, detail: string) => cm.Completion} */
    const option = (label, detail) => {
      const apply = /^[a-z_]\w*$/i.test(label) ? label : quoted(label);
      return { label, apply, detail, type: "variable", boost: 1 };
    };
    const options = [
      ...definitions
        .filter(({ kind }) => kind !== "query")
        .map(({ name, kind }) => option(name, kind)),
      ...(named.length > 0 ? named : tables).flatMap(({ columns }) =>
        columns.map(({ name, type }) => option(name, type)),
      ),
      ...WINDOW_FUNCTIONS.map((name) => option(name, "window")),
      ...WINDOW_COLUMNS.map((name) => option(name, "TIMESTAMP")),
    ];
    return { from: word.from, options };
  }

  /**
   * @param {cm.EditorView} view
   * @param {Problem | undefined} problem
   */
  #mark(view, problem) {
    this.#marked = problem;
    const { state } = view;
    const marks = [];
    if (problem?.place) {
      const line = state.doc.line(Math.min(problem.place[0], state.doc.lines));
      // The cloud counts characters, and the editor UTF-16 units.
      const at = line.from + [...line.text].slice(0, problem.place[1] - 1).join("").length;
      const { from, to } = state.wordAt(at) ?? { from: at, to: Math.min(at + 1, state.doc.length) };
      marks.push({ from, to, severity: "error", message: problem.message });
    }
    view.dispatch(cm.setDiagnostics(state, marks));
  }
}

customElements.define("sql-editor", SqlEditor);
