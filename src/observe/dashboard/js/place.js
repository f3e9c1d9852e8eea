// Keeps the reader's place in the address, so that a reload or a link leads back to it.

import { change, changes, state } from "./state.js";

export const SPANS = [
  { value: 120, text: "2 min" },
  { value: 900, text: "15 min" },
  { value: 7200, text: "2 h" },
  { value: 86_400, text: "24 h" },
];

export const isQueryPage = () => state.section === "query";

/** Whether the page has yet to be scrolled to the section. */
let isScrollDue = true;

export function followAddress() {
  const asked = new URLSearchParams(location.search);
  const span = SPANS.find(({ value }) => String(value) === asked.get("span"));
  const usualSpan = state.spanSeconds;
  change({
    section: location.hash.slice(1),
    query: asked.get("query"),
    topic: asked.get("topic"),
    spanSeconds: span?.value ?? usualSpan,
  });
  history.scrollRestoration = "manual";
  addEventListener("hashchange", () => {
    isScrollDue = true;
    change({ section: location.hash.slice(1), operator: null, cut: null });
  });
  addEventListener("scrollend", noteSection);
  changes.addEventListener("change", () => {
    const { query, topic, spanSeconds, section } = state;
    const chosen = { query, topic, span: spanSeconds !== usualSpan && spanSeconds };
    const pairs = Object.entries(chosen).flatMap(([key, value]) =>
      value ? [[key, `${value}`]] : [],
    );
    const address = new URL(location.href);
    Object.assign(address, { search: new URLSearchParams(pairs), hash: section });
    if (address.href !== location.href) history.replaceState(null, "", address);
  });
}

/** To be called once the cards are drawn, since only then do they have their places. */
export function scrollToSection() {
  if (!isScrollDue) return;
  isScrollDue = false;
  const card = isQueryPage() ? null : document.getElementById(state.section);
  if (card) card.scrollIntoView();
  else scrollTo(0, 0);
}

/** The section stays the same for as long as its heading is in view. */
function noteSection() {
  if (isScrollDue || isQueryPage()) return;
  const top = document.querySelector(".masthead")?.clientHeight ?? 0;
  const cards = [...document.querySelectorAll("main > .card:not([hidden])")].map((card) => ({
    id: card.id,
    box: card.getBoundingClientRect(),
  }));
  const present = cards.find(({ id }) => id === state.section)?.box;
  if (scrollY > 0 && present && present.top >= top && present.top < innerHeight) return;
  const inView = cards
    .filter(({ box }) => box.bottom > top + 80)
    .sort((a, b) => a.box.top - b.box.top);
  change({ section: scrollY > 0 ? (inView[0]?.id ?? "") : "" });
}
