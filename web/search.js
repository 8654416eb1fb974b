// Finds passages as the user types.

import { call } from "./api.js";
import { find, make, redraw } from "./dom.js";
import { complaint, count } from "./format.js";
import { library } from "./library.js";
import { passageItem } from "./passages.js";
import { scope } from "./scope.js";

const PAGE_SIZE = 20;
const MOST_RESULTS = 1000;
const PAUSE_MS = 200;
/** More than the three lines that are shown. */
const EXCERPT_LENGTH = 600;

const query = find("query", HTMLInputElement);
const status = find("search-status", HTMLElement);
const results = find("results", HTMLElement);
const more = find("search-more", HTMLButtonElement);

const words = new Intl.Segmenter(undefined, { granularity: "word" });

let limit = PAGE_SIZE;
let timer = 0;
/** @type {AbortController | undefined} */
let running;

/**
 * The words of a query that are worth showing. Beside longer ones, those like "the" and "of" are not.
 * @param {string} text
 */
function termsOf(text) {
  const all = [...words.segment(text.toLowerCase())]
    .filter((word) => word.isWordLike)
    .map((word) => word.segment);
  const telling = all.filter((word) => !/^[a-z]{1,3}$/.test(word));
  return new Set(telling.length > 0 ? telling : all);
}

/**
 * A passage from its best sentence on, with `terms` marked.
 * @param {Hit} hit
 * @param {Set<string>} terms
 */
function excerptOf({ text, start, match }, terms) {
  const rest = [...text]
    .slice(match.start - start)
    .slice(0, EXCERPT_LENGTH)
    .join("");
  const nodes = [...words.segment(rest)].map(({ segment }) =>
    terms.has(segment.toLowerCase()) ? make("mark", {}, segment) : segment,
  );
  return [match.start > start && "… ", ...nodes];
}

/**
 * @param {string} text
 * @param {Hit[]} passages
 * @param {string} [className]
 */
function show(text, passages, className = "note") {
  const terms = termsOf(query.value);
  Object.assign(status, { textContent: text, className });
  redraw(results, ...passages.map((passage) => passageItem(passage, ...excerptOf(passage, terms))));
  more.hidden = passages.length < limit || limit >= MOST_RESULTS;
}

async function search() {
  clearTimeout(timer);
  running?.abort();
  running = new AbortController();
  const { signal } = running;
  const { label, ids } = scope;
  query.placeholder = `Search ${label}`;
  if (library.entries?.length === 0) return show("There are no documents yet. Add some files first.", []);
  if (query.value.trim() === "" || library.entries === null) return show("", []);
  try {
    /** @type {{data: Hit[]}} */
    const { data } = await call("POST", "v1/search", {
      json: { query: query.value, limit, document: ids },
      signal,
    });
    const found = data.length < limit ? count(data.length, "passage") : `The best ${limit} passages`;
    show(`${data.length > 0 ? found : "Nothing was found"} in ${label}.`, data);
  } catch (failure) {
    if (!signal.aborted) show(complaint(failure), [], "error");
  }
}

export function startSearch() {
  query.oninput = () => {
    limit = PAGE_SIZE;
    clearTimeout(timer);
    timer = setTimeout(search, PAUSE_MS);
  };
  find("search-form", HTMLFormElement).onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  more.onclick = () => {
    limit += PAGE_SIZE;
    search();
  };
  scope.addEventListener("change", () => find("view-search", HTMLElement).hidden || search());
}
