// The small pieces that several views share.

import { h } from "../dom.js";

/** @import { Child } from "../dom.js" */

/** @typedef {"good" | "warn" | "bad" | "idle" | "revised"} Tone */

/**
 * @param {string} title
 * @param {string} note
 * @param {Child} [control]
 */
export function heading(title, note, control) {
  return h("header", {}, h("div", {}, h("h2", {}, title), h("p.note", {}, note)), control);
}

/**
 * @param {string} fact
 * @param {string} advice
 */
export function empty(fact, advice) {
  return h("div.empty", { key: "empty" }, h("strong", {}, fact), h("p", {}, withCode(advice)));
}

/**
 * Shows what stands between backticks as code, as the cloud's messages expect.
 * @param {string} text
 */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

/**
 * A bar that only repeats a figure given beside it.
 * @param {number} share
 * @param {string} kind Its classes.
 * @param {number} start The share that lies to its left.
 */
export function meter(share, kind, start = 0) {
  const style = { "--share": Math.min(Math.max(share, 0), 1), "--start": start };
  return h("span.meter", { class: kind, style, "aria-hidden": true });
}

/**
 * Buttons rather than radios, so that an arrow key cannot move operators by accident.
 * @template {string | number} T
 * @param {string} label
 * @param {{ value: T, text: string, hint?: string }[]} options
 * @param {T | undefined} current
 * @param {(value: T) => void} choose
 */
export function choice(label, options, current, choose) {
  const buttons = options.map(({ value, text, hint }) => {
    const props = { key: value, title: hint, "aria-pressed": value === current };
    return h("button", { ...props, type: "button", onclick: () => choose(value) }, text);
  });
  return h("div.choice", { role: "group", "aria-label": label }, buttons);
}

/**
 * @param {string} label
 * @param {(text: string) => void} use
 */
export function search(label, use) {
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => use(target.value.trim().toLowerCase());
  return h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
}

/**
 * @param {string} label
 * @param {Record<string, unknown>} props
 */
export function field(label, props) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: false };
  return h("label.field", {}, h("span", {}, label), h("input", { ...plain, ...props }));
}

/**
 * What was typed stays if `submit` fails, so that it can be corrected.
 * @param {(value: (name: string) => string) => boolean | Promise<boolean>} submit
 * @param {Child[]} children
 */
export function form(submit, ...children) {
  /** @param {Event & { target: HTMLFormElement }} event */
  async function onsubmit(event) {
    event.preventDefault();
    const { target } = event;
    const typed = () => JSON.stringify([...new FormData(target)]);
    const [data, sent] = [new FormData(target), typed()];
    const isAccepted = await submit((name) => String(data.get(name)));
    if (isAccepted && typed() === sent) target.reset();
  }
  return h("form", { key: "form", onsubmit }, children);
}

/**
 * A box that scrolls by itself, and so must be reachable by keyboard.
 * @param {string} label
 * @param {Child} content
 */
export function scroller(label, content) {
  return h(
    "div.scroller",
    { key: label, role: "group", "aria-label": label, tabindex: 0 },
    content,
  );
}
