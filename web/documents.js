// The table of stored documents.

import { confirmLoss } from "./confirm.js";
import { find, linkButton, make, quietButton, redraw } from "./dom.js";
import { chooseFiles } from "./files.js";
import { bytes, count, moment, number, tier, unreadPages } from "./format.js";
import { library, nameOf, standingOf } from "./library.js";
import { Listing } from "./listing.js";
import { scope } from "./scope.js";
import { addFiles, readDocument, replaceDocument } from "./uploads.js";
import { view } from "./viewer.js";

/** @import { Item } from "./listing.js" */

const add = find("documents-add", HTMLButtonElement);
const listing = new Listing("documents", draw);

/** @param {Entry} entry */
async function remove(entry) {
  const text = "Its text is removed from the store, and so is all that was cached of it.";
  if (!(await confirmLoss(`Delete ${nameOf(entry)}?`, text, "Delete"))) return;
  add.focus();
  if (scope.picked.includes(entry)) scope.pick([entry], false);
  await library.remove(entry);
}

/**
 * @param {Entry[]} entries
 * @param {"bytes" | "tokens"} field
 */
function sumOf(entries, field) {
  return entries.reduce((sum, entry) => sum + entry[field], 0);
}

/** @param {Item} item */
function headingOf(item) {
  const { name, isFolder, entries } = item;
  const [{ id, hash, unread_pages }] = entries;
  const open = linkButton(name, `Open ${name}`, () => (isFolder ? listing.enter(item) : view(id)));
  if (isFolder) {
    open.classList.add("folder");
    return make(
      "th",
      { scope: "row" },
      open,
      make("span", { className: "note" }, count(entries.length, "document")),
    );
  }
  const unread = `${count(unread_pages.length, "page")} not read`;
  return make(
    "th",
    { scope: "row", title: `SHA-256 ${hash}` },
    open,
    unread_pages.length > 0 &&
      make("span", { className: "badge poor", title: unreadPages(unread_pages) }, unread),
  );
}

/** @param {Item} item */
function stateOf({ isFolder, entries }) {
  const cached = entries.filter((entry) => entry.cached).length;
  const [entry] = entries;
  const ofFolder =
    cached === entries.length ? "Cached" : `${number(cached)} of ${number(entries.length)} cached`;
  const ofDocument =
    entry.cached_in.length > 0 ? `Cached: ${entry.cached_in.map(tier).join(", ")}` : standingOf(entry);
  const className = `badge ${cached === entries.length ? "good" : ""}`;
  return make("span", { className }, isFolder ? ofFolder : ofDocument);
}

/** @param {Item} item */
function actionsOf({ name, entries: [entry] }) {
  const replace = () => chooseFiles({ multiple: false }, ([file]) => replaceDocument(entry, file));
  return [
    !entry.cached && quietButton("Read", `Read ${name}`, () => readDocument(entry)),
    quietButton("Replace", `Replace ${name}`, replace),
    quietButton("Delete", `Delete ${name}`, () => remove(entry)),
  ];
}

/** @param {Item} item */
function rowOf(item) {
  const { isFolder, entries } = item;
  const changed = entries.reduce((latest, entry) => Math.max(latest, entry.updated_at), 0);
  return make(
    "tr",
    {},
    headingOf(item),
    make("td", { className: "number" }, bytes(sumOf(entries, "bytes"))),
    make("td", { className: "number tokens" }, number(sumOf(entries, "tokens"))),
    make("td", { className: "note changed" }, moment(changed)),
    make("td", {}, stateOf(item)),
    make("td", {}, make("div", { className: "actions" }, ...(isFolder ? [] : actionsOf(item)))),
  );
}

/** @param {Item[]} items */
function tableOf(items) {
  const head = make(
    "tr",
    {},
    make("th", {}, "Name"),
    make("th", { className: "number" }, "Size"),
    make("th", { className: "number" }, "Tokens"),
    make("th", {}, "Changed"),
    make("th", {}, "State"),
    make("th", {}, make("span", { className: "unseen" }, "Actions")),
  );
  return make("table", {}, make("thead", {}, head), make("tbody", {}, ...items.map(rowOf)));
}

function draw() {
  const { entries, error } = library;
  const items = listing.items();
  find("documents-summary", HTMLElement).textContent = entries?.length
    ? `${count(entries.length, "document")}, ${bytes(sumOf(entries, "bytes"))} of text`
    : "Texts that are read once, and kept";
  const none = entries?.length ? "No name has that in it." : "No documents yet. Drop files here to add them.";
  redraw(
    find("documents-list", HTMLElement),
    error !== "" && make("p", { className: "error", role: "alert" }, error),
    !entries && !error && make("p", { className: "empty waiting" }, "Loading…"),
    !!entries && items.length === 0 && make("p", { className: "empty" }, none),
    items.length > 0 && tableOf(items),
  );
}

export function startDocuments() {
  add.onclick = () => chooseFiles({ multiple: true }, addFiles);
  library.addEventListener("change", draw);
  draw();
}
