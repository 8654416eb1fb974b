// Stores files and reads them in, one at a time, and shows how far each has come.

import { call, generate, Refusal } from "./api.js";
import { confirmLoss } from "./confirm.js";
import { bar, find, make, quietButton, redraw } from "./dom.js";
import { complaint, reading } from "./format.js";
import { library, pathOf } from "./library.js";

/**
 * @typedef {object} Upload
 * @property {string} id
 * @property {string} status
 * @property {AbortController} control
 * @property {PromptProgress} [progress]
 * @property {boolean} [hasFailed]
 */

/** @type {Set<Upload>} */
const uploads = new Set();
let lastInLine = Promise.resolve();

/** @param {Upload} upload */
function itemOf(upload) {
  const { id, status, progress, hasFailed } = upload;
  const verb = hasFailed ? "Dismiss" : "Cancel";
  return make(
    "li",
    {},
    make("span", { className: "clipped", title: id }, id),
    quietButton(verb, `${verb} ${id}`, () => {
      for (const same of uploads) if (same.id === id) same.control.abort();
    }),
    !hasFailed && bar(progress?.processed ?? 0, progress?.total ?? 0),
    hasFailed
      ? make("p", { className: "note error", role: "alert" }, status)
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
  for (const old of uploads) if (old.id === id && old.hasFailed) uploads.delete(old);
  uploads.add(upload);
  draw();
  lastInLine = lastInLine.then(async () => {
    if (upload.control.signal.aborted) return;
    try {
      await work(upload);
    } catch (failure) {
      Object.assign(upload, { status: complaint(failure), hasFailed: true });
    }
    await library.refresh();
    if (!upload.hasFailed) uploads.delete(upload);
    draw();
  });
}

/**
 * An empty question reads the document as storing it would, and tells of its progress.
 * @param {Upload} upload
 * @param {Entry} entry
 */
async function readIn(upload, entry) {
  const [path, question] =
    entry.for === "chat"
      ? ["v1/chat/completions", { messages: [{ role: "user", content: "" }] }]
      : ["completion", { prompt: "" }];
  const fields = { ...question, document: entry.id, max_tokens: 0, cache_prompt: true };
  for await (const chunk of generate(path, fields, upload.control.signal)) {
    upload.progress = chunk.prompt_progress ?? upload.progress;
    draw();
  }
}

/**
 * @param {Upload} upload
 * @param {File} file
 * @param {Entry} [old]  The version that it is to replace.
 */
async function store(upload, file, old) {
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
  if (!old) library.pick(entry.id, true);
  if (!entry.cached) await readIn(upload, entry);
}

/** @param {Iterable<File>} files */
export function addFiles(files) {
  for (const file of files) {
    enqueue(file.name, async (upload) => {
      try {
        await store(upload, file);
      } catch (failure) {
        if (!(failure instanceof Refusal && failure.status === 412)) throw failure;
        const old = await call("GET", pathOf(file.name));
        const text = "A document of this name is stored already. Its text will be lost.";
        if (!(await confirmLoss(`Replace ${file.name}?`, text, "Replace"))) return;
        await store(upload, file, old);
        library.pick(file.name, true);
      }
    });
  }
}

/**
 * @param {Entry} entry
 * @param {File} file
 */
export function replaceDocument(entry, file) {
  enqueue(entry.id, (upload) => store(upload, file, entry));
}

/** @param {Entry} entry */
export function readDocument(entry) {
  enqueue(entry.id, (upload) => readIn(upload, entry));
}
