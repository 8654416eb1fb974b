// Stores files and reads them in, one at a time, and shows how far each has come.

import { call, generate, Refusal } from "./api.js";
import { confirmLoss } from "./confirm.js";
import { bar, find, make, quietButton, redraw } from "./dom.js";
import { complaint, reading, unreadPages } from "./format.js";
import { library, pathOf } from "./library.js";
import { scope } from "./scope.js";

/**
 * @typedef {object} Upload
 * @property {string} id
 * @property {string} status
 * @property {AbortController} control
 * @property {PromptProgress} [progress]
 * @property {string} [warning]
 * @property {"error" | "warning"} [ending]  Of one that has ended, and stays until it is dismissed.
 */

/** @type {Set<Upload>} */
const uploads = new Set();
let lastInLine = Promise.resolve();

/** @param {Upload} upload */
function itemOf(upload) {
  const { id, status, progress, ending } = upload;
  const verb = ending ? "Dismiss" : "Cancel";
  return make(
    "li",
    {},
    make("span", { className: "clipped", title: id }, library.name(id)),
    quietButton(verb, `${verb} ${id}`, () => {
      for (const same of uploads) if (same.id === id) same.control.abort();
    }),
    !ending && bar(progress?.processed ?? 0, progress?.total ?? 0),
    ending
      ? make("p", { className: `note ${ending}`, role: "alert" }, status)
      : make("p", { className: "note" }, progress ? reading(progress) : status),
  );
}

function draw() {
  for (const id of ["ask-uploads", "documents-uploads"])
    redraw(find(id, HTMLElement), ...[...uploads].map(itemOf));
}

/**
 * @param {string} id
 * @param {(upload: Upload) => Promise<void>} work
 */
function enqueue(id, work) {
  /** @type {Upload} */
  const upload = { id, status: "Waiting", control: new AbortController() };
  upload.control.signal.onabort = () => {
    uploads.delete(upload);
    draw();
  };
  for (const old of uploads) if (old.id === id && old.ending) uploads.delete(old);
  uploads.add(upload);
  draw();
  lastInLine = lastInLine.then(async () => {
    if (upload.control.signal.aborted) return;
    try {
      await work(upload);
      if (upload.warning) Object.assign(upload, { status: upload.warning, ending: "warning" });
    } catch (failure) {
      Object.assign(upload, { status: complaint(failure), ending: "error" });
    }
    await library.update([id]);
    if (!upload.ending) uploads.delete(upload);
    draw();
  });
}

/** @param {Upload} upload */
async function readIn(upload) {
  const start = performance.now();
  const path = `${pathOf(upload.id)}?action=prefill`;
  for await (const { prompt_progress } of generate(path, {}, upload.control.signal)) {
    if (prompt_progress) upload.progress = { ...prompt_progress, time_ms: performance.now() - start };
    draw();
  }
}

/**
 * @param {Upload} upload
 * @param {File} file
 * @param {{old?: Entry, picks?: boolean}} options  `old` is the version that it is to replace.
 */
async function store(upload, file, { old, picks }) {
  upload.status = "Storing";
  draw();
  const form = new FormData();
  form.set("file", file);
  form.set("for", old?.for ?? "chat");
  /** @type {Entry} */
  const entry = await call("PUT", `${pathOf(upload.id)}?cache_prompt=false`, {
    form,
    signal: upload.control.signal,
    headers: old ? { "If-Match": `"${old.hash}"` } : { "If-None-Match": "*" },
  });
  upload.warning = unreadPages(entry.unread_pages);
  if (picks) scope.pick([entry], true);
  if (!entry.cached) await readIn(upload);
}

/** @param {File[]} files */
export function addFiles(files) {
  // The next question is surely about a single file. Several only join the shelf, unless some are picked.
  const picks = files.length === 1 || scope.picked.length > 0;
  for (const file of files) {
    enqueue(file.name, async (upload) => {
      try {
        await store(upload, file, { picks });
      } catch (failure) {
        if (!(failure instanceof Refusal && failure.status === 412)) throw failure;
        const old = await call("GET", pathOf(file.name));
        const text = "A document of this name is stored already. Its text will be lost.";
        if (!(await confirmLoss(`Replace ${file.name}?`, text, "Replace"))) return;
        await store(upload, file, { old, picks });
      }
    });
  }
}

/**
 * @param {Entry} entry
 * @param {File} file
 */
export function replaceDocument(entry, file) {
  enqueue(entry.id, (upload) => store(upload, file, { old: entry }));
}

/** @param {Entry} entry */
export function readDocument(entry) {
  enqueue(entry.id, readIn);
}
