// Shows a document's text, with a passage highlighted.

import { call, download } from "./api.js";
import { find, make, quietButton } from "./dom.js";
import { bytes, complaint, count, unreadPages } from "./format.js";
import { library, pathOf } from "./library.js";

/** @typedef {{start: number, end: number, text: string}} Span  In code points, as the server counts. */

/** How much is laid out on each side of the passage, and by each click for more. A text may have 32 MiB. */
const WINDOW = 100_000;

const dialog = find("viewer", HTMLDialogElement);
const facts = find("viewer-facts", HTMLElement);
const notes = find("viewer-notes", HTMLElement);
const body = find("viewer-text", HTMLElement);
const original = find("viewer-original", HTMLButtonElement);

/** @type {AbortController | undefined} */
let loading;

/**
 * Turns ascending offsets in code points into indices, which count UTF-16 units.
 * @param {string} text
 * @param {number[]} offsets
 */
function indicesOf(text, offsets) {
  let index = 0;
  let passed = 0;
  return offsets.map((offset) => {
    for (; passed < offset && index < text.length; passed++)
      index += (text.codePointAt(index) ?? 0) > 0xffff ? 2 : 1;
    return index;
  });
}

/**
 * The indices of a passage, or null if the text no longer has it. A saved conversation outlasts edits.
 * @param {string} text
 * @param {Span} span
 */
function locate(text, span) {
  const [start, end] = indicesOf(text, [span.start, span.end]);
  if (text.slice(start, end) === span.text) return [start, end];
  const [moved] = [text.lastIndexOf(span.text, start), text.indexOf(span.text, start)]
    .filter((index) => index >= 0)
    .sort((a, b) => Math.abs(a - start) - Math.abs(b - start));
  return moved === undefined ? null : [moved, moved + span.text.length];
}

/**
 * The nodes for a part of the text, with a rule where each page starts.
 * @param {string} text
 * @param {number[]} pageStarts
 * @param {number} from
 * @param {number} to
 */
function nodesOf(text, pageStarts, from, to) {
  const nodes = [];
  let done = from;
  for (const [page, start] of pageStarts.entries()) {
    if (start < from || start >= to) continue;
    const rule = make("span", { className: "page-start" });
    rule.dataset.page = String(page + 1);
    nodes.push(text.slice(done, start), rule);
    done = start;
  }
  return [...nodes, text.slice(done, to)];
}

/**
 * @param {StoredDocument} stored
 * @param {number[]} passage  Its start and end, as indices.
 */
function drawText({ text, page_starts }, [start, end]) {
  const pageStarts = indicesOf(text, page_starts ?? []);
  const nodes = (/** @type {number} */ from, /** @type {number} */ to) => nodesOf(text, pageStarts, from, to);
  // Never between the two halves of a character.
  const cutAt = (/** @type {number} */ index) =>
    Math.max(0, Math.min(text.length, (text.codePointAt(index - 1) ?? 0) > 0xffff ? index + 1 : index));
  let first = cutAt(start - WINDOW);
  let last = cutAt(end + WINDOW);

  const mark = make("mark", {}, ...nodes(start, end));
  const shown = make("p", { dir: "auto" }, ...nodes(first, start), end > start && mark, ...nodes(end, last));
  const earlier = quietButton("Show earlier text", "Show earlier text", () => {
    const from = cutAt(first - WINDOW);
    const below = body.scrollHeight - body.scrollTop;
    shown.prepend(...nodes(from, first));
    first = from;
    earlier.hidden = first === 0;
    body.scrollTop = body.scrollHeight - below;
  });
  const later = quietButton("Show later text", "Show later text", () => {
    const to = cutAt(last + WINDOW);
    shown.append(...nodes(last, to));
    last = to;
    later.hidden = last === text.length;
  });
  earlier.hidden = first === 0;
  later.hidden = last === text.length;
  body.replaceChildren(earlier, shown, later);
  body.scrollTop = 0;
  if (end > start) mark.scrollIntoView({ block: mark.offsetHeight < body.clientHeight ? "center" : "start" });
}

/** @param {unknown} failure */
function showFailure(failure) {
  notes.replaceChildren(make("p", { className: "error", role: "alert" }, complaint(failure)));
}

/**
 * @param {string} id
 * @param {Span} [span]
 */
export async function view(id, span) {
  loading?.abort();
  loading = new AbortController();
  const { signal } = loading;
  find("viewer-title", HTMLElement).textContent = library.name(id);
  facts.textContent = "Loading…";
  original.hidden = true;
  notes.replaceChildren();
  body.replaceChildren();
  dialog.showModal();
  body.focus();
  try {
    /** @type {StoredDocument} */
    const stored = await call("GET", pathOf(id), { signal });
    const passage = span ? locate(stored.text, span) : [0, 0];
    const warnings = [
      !passage && "The document has changed, and no longer has this passage.",
      unreadPages(stored.unread_pages),
    ];
    notes.replaceChildren(
      ...warnings.flatMap((text) => (text ? make("p", { className: "warning" }, text) : [])),
    );
    facts.textContent = `${stored.pages ? `${count(stored.pages, "page")} · ` : ""}${bytes(stored.bytes)} of text`;
    const name = stored.original?.name || library.name(id);
    original.hidden = !stored.original;
    original.onclick = () =>
      download(name, "GET", `v1/files/${encodeURIComponent(id)}/content`).catch(showFailure);
    drawText(stored, passage ?? [0, 0]);
  } catch (failure) {
    if (signal.aborted) return;
    facts.textContent = "";
    showFailure(failure);
  }
}

export function startViewer() {
  find("viewer-close", HTMLButtonElement).onclick = () => dialog.close();
  // Its content covers all of it, so this is a click on the backdrop.
  dialog.onpointerdown = (event) => {
    if (event.target === dialog) dialog.close();
  };
}
