// Draws each part of the page whenever the state or the page's width changes.

import { patch } from "./dom.js";
import { keepChecking } from "./draft.js";
import { followAddress, isQueryPage, scrollToSection } from "./place.js";
import { keepRefreshing } from "./refresh.js";
import { change, changes, state } from "./state.js";
import { catalog } from "./views/catalog.js";
import { decisions } from "./views/decisions.js";
import { editor } from "./views/editor.js";
import { connection, outage, outcome, sections, signIn } from "./views/frame.js";
import { job } from "./views/job.js";
import { attention, overview } from "./views/overview.js";
import { plan } from "./views/plan.js";
import { preview } from "./views/preview.js";
import { results } from "./views/results.js";
import { topics } from "./views/topics.js";
import { topology } from "./views/topology.js";
import { uplink } from "./views/uplink.js";
import { watermarks } from "./views/watermarks.js";

/** @import { Child } from "./dom.js" */
/** @import { Snapshot } from "./state.js" */
/** @typedef {Record<string, (snapshot: Snapshot, width: number) => Child[]>} Cards */

/** A window can be narrower than any drawing, if only for a moment. */
const LEAST_WIDTH = 200;

const FRAME = { sections, connection, outage, outcome, "sign-in": signIn };
/** @type {Cards} */
const FLEET_PAGE = {
  troubles: attention,
  overview,
  uplink,
  decisions,
  job,
  topology,
  watermarks,
  topics,
  results,
};
/** @type {Cards} */
const QUERY_PAGE = { troubles: attention, query: editor, catalog, preview, plan, results };

/** @param {string} selector */
function find(selector) {
  const element = document.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return element;
}

/** @param {HTMLElement} card */
function innerWidth(card) {
  const padding = Number.parseFloat(getComputedStyle(card).paddingLeft);
  return Math.max(card.clientWidth - 2 * padding, LEAST_WIDTH);
}

function draw() {
  const { snapshot } = state;
  const main = find("main");
  main.hidden = !snapshot || state.needsToken;
  main.classList.toggle("stale", state.outage !== null || state.isStandby);
  main.classList.toggle("jobless", snapshot?.status.queries.length === 0);
  for (const [id, view] of Object.entries(FRAME)) patch(find(`#${id}`), view());
  if (!snapshot || main.hidden) return;
  const page = isQueryPage() ? QUERY_PAGE : FLEET_PAGE;
  for (const card of main.querySelectorAll("section")) card.hidden = !(card.id in page);
  // All are measured before any is changed, so that the browser lays the page out once.
  const cards = Object.entries(page).map(([id, view]) => {
    const card = find(`#${id}`);
    return { card, children: view(snapshot, innerWidth(card)) };
  });
  for (const { card, children } of cards) patch(card, children);
  scrollToSection();
}

let isDrawDue = false;

function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw();
  });
}

const dismiss = () => state.outcome && change({ outcome: null });

find("#unstarted").remove();
changes.addEventListener("change", drawSoon);
addEventListener("resize", drawSoon);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawSoon);
addEventListener("keydown", ({ key }) => key === "Escape" && dismiss());
// What was refused is being put right.
addEventListener("input", dismiss);
followAddress();
keepChecking();
draw();
keepRefreshing();
// By far the largest file holds nothing up. It is not left until it is needed, when the cloud may be down.
import("./elements/sql-editor.js").then(drawSoon);
