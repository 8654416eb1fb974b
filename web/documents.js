// The table of stored documents.

import { confirmLoss } from "./confirm.js";
import { find, make, quietButton, redraw } from "./dom.js";
import { chooseFiles } from "./files.js";
import { bytes, count, moment, number, tier } from "./format.js";
import { library, standingOf } from "./library.js";
import { startPaging } from "./paging.js";
import { addFiles, readDocument, replaceDocument } from "./uploads.js";

const add = find("documents-add", HTMLButtonElement);

/** @param {Entry} entry */
async function remove(entry) {
  const text = "Its text is removed from the store, and so is all that was cached of it.";
  if (!(await confirmLoss(`Delete ${entry.id}?`, text, "Delete"))) return;
  add.focus();
  await library.remove(entry);
}

/** @param {Entry} entry */
function rowOf(entry) {
  const standing = entry.cached ? `Cached: ${entry.cached_in.map(tier).join(", ")}` : standingOf(entry);
  const replace = () => chooseFiles({ multiple: false }, ([file]) => replaceDocument(entry, file));
  return make(
    "tr",
    {},
    make("th", { scope: "row", title: `SHA-256 ${entry.hash}` }, entry.id),
    make("td", { className: "number" }, bytes(entry.bytes)),
    make("td", { className: "number tokens" }, number(entry.tokens)),
    make("td", { className: "note changed" }, moment(entry.updated_at)),
    make("td", {}, make("span", { className: `badge ${entry.cached ? "good" : "poor"}` }, standing)),
    make(
      "td",
      { className: "actions" },
      !entry.cached && quietButton("Read", `Read ${entry.id}`, () => readDocument(entry)),
      quietButton("Replace", `Replace ${entry.id}`, replace),
      quietButton("Delete", `Delete ${entry.id}`, () => remove(entry)),
    ),
  );
}

/** @param {Entry[]} entries */
function tableOf(entries) {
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
  return make("table", {}, make("thead", {}, head), make("tbody", {}, ...entries.map(rowOf)));
}

function draw() {
  const { entries, error } = library;
  const size = entries?.reduce((sum, entry) => sum + entry.bytes, 0) ?? 0;
  find("documents-summary", HTMLElement).textContent = entries?.length
    ? `${library.isPartial ? "Showing " : ""}${count(entries.length, "document")}, ${bytes(size)} of text`
    : "Texts that are read once, and kept";
  const none = library.prefix
    ? "No name starts like that."
    : "No documents yet. Drop files here to add them.";
  redraw(
    find("documents-list", HTMLElement),
    error !== "" && make("p", { className: "error", role: "alert" }, error),
    !entries && !error && make("p", { className: "empty waiting" }, "Loading…"),
    entries?.length === 0 && make("p", { className: "empty" }, none),
    !!entries?.length && tableOf(entries),
  );
}

export function startDocuments() {
  add.onclick = () => chooseFiles({ multiple: true }, addFiles);
  startPaging("documents");
  library.addEventListener("change", draw);
  draw();
}
