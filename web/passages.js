// Passages of documents, which open in the viewer: the results of a search, and the grounds of an answer.

import { linkButton, make } from "./dom.js";
import { library } from "./library.js";
import { view } from "./viewer.js";

/** @import { Child } from "./dom.js" */

const METHODS = {
  document: "Answered from",
  composed: "Put together from",
  passages: "Answered from passages of",
  none: "The search found nothing, so this answer has no source.",
};

/** @param {{document: string, page?: number}} place */
function placeOf({ document, page }) {
  return library.name(document) + (page ? `, page ${page}` : "");
}

/**
 * @param {Passage} passage
 * @param {Child[]} excerpt
 */
export function passageItem(passage, ...excerpt) {
  const { document, start, end } = passage;
  return make(
    "li",
    {},
    make(
      "button",
      { type: "button", name: `${document} ${start} ${end}`, onclick: () => view(document, passage) },
      make("span", { className: "place clipped" }, placeOf(passage)),
      make("span", { className: "excerpt", dir: "auto" }, ...excerpt),
    ),
  );
}

/** @param {Passage[]} citations */
export function citationsOf(citations) {
  // A passage comes once for each claim that it supports.
  const distinct = new Map(
    citations.map((cited) => [`${cited.document} ${cited.start} ${cited.end}`, cited]),
  );
  const items = [...distinct.values()].map((cited) => passageItem(cited, cited.text));
  return (
    items.length > 0 && make("ol", { className: "passages citations", ariaLabel: "Citations" }, ...items)
  );
}

/** @param {SearchReport} search */
export function sourcesOf({ method, sources }) {
  const links = [...new Set(sources.map(({ document }) => document))].flatMap((id, index) => {
    const name = library.name(id);
    const link = linkButton(name, `Open ${name}`, () => view(id));
    return [index === 0 ? " " : ", ", link];
  });
  return make("p", { className: "note sources" }, METHODS[method], ...links);
}
