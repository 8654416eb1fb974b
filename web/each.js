// Puts questions to each document, and shows the table of answers as it grows.

import { download, Refusal, stream } from "./api.js";
import { bar, find, linkButton, make, redraw } from "./dom.js";
import { complaint, count, number, timeLeft } from "./format.js";
import { library } from "./library.js";
import { scope } from "./scope.js";
import { recall, remember } from "./session.js";
import { view } from "./viewer.js";

const form = find("each-form", HTMLFormElement);
const questions = find("each-questions", HTMLTextAreaElement);
const schema = find("each-schema", HTMLTextAreaElement);
const start = find("each-start", HTMLButtonElement);
const stop = find("each-stop", HTMLButtonElement);
const save = find("each-download", HTMLButtonElement);
const status = find("each-status", HTMLElement);
const error = find("each-error", HTMLElement);
const table = find("each-table", HTMLTableElement);

/** @type {Cell[][]} The headings, and then the rows. */
let records = [];
/** @type {AbortController | null} */
let running = null;
/** The inputs of the run that ended early, which the server resumes if they are sent again. */
let unfinished = "";

function inputs() {
  return JSON.stringify([questions.value, schema.value, scope.ids]);
}

function draw() {
  const documents = scope.ids?.length ?? library.entries?.length ?? 0;
  start.textContent = unfinished === inputs() ? "Resume" : `Ask ${count(documents, "document")}`;
  start.disabled = documents === 0 || (questions.value + schema.value).trim() === "";
  start.hidden = !!running;
  stop.hidden = !running;
  save.hidden = records.length < 2;
  find("each-result", HTMLElement).hidden = records.length === 0;
}

function readSchema() {
  try {
    return schema.value.trim() ? JSON.parse(schema.value) : undefined;
  } catch (failure) {
    throw new Error(`the schema is not JSON. ${complaint(failure)}`);
  }
}

/** @param {string[]} columns */
function startTable(columns) {
  records = [["document", ...columns]];
  const headings = ["Document", ...columns].map((text) => make("th", { scope: "col" }, text));
  table.tHead?.replaceChildren(make("tr", {}, ...headings));
  table.tBodies[0].replaceChildren();
}

/** @param {EachRow} row */
function addRow({ document, name, cells, choices }) {
  records.push([name, ...cells]);
  const cellOf = (/** @type {Cell} */ cell, /** @type {number} */ index) => {
    const reason = choices[Math.floor((index * choices.length) / cells.length)].finish_reason;
    return make("td", { dir: "auto", className: `ended-${reason}` }, String(cell ?? ""));
  };
  const heading = make(
    "th",
    { scope: "row" },
    linkButton(name, `Open ${name}`, () => view(document)),
  );
  table.tBodies[0].append(make("tr", {}, heading, ...cells.map(cellOf)));
}

/** @param {EachProgress} progress */
function showProgress({ total, resumed, done, time_ms }) {
  const text = `${number(done)} of ${count(total, "answer")}${timeLeft(time_ms, done - resumed, total - done)}`;
  redraw(status, bar(done, total), text);
}

/**
 * Returns how it went, in words.
 * @param {AbortSignal} signal
 */
async function fillTable(signal) {
  const lines = questions.value.split("\n").map((line) => line.trim());
  const fields = { document: scope.ids, questions: lines.filter(Boolean), json_schema: readSchema() };
  let left = -1;
  let failed = 0;
  for await (const event of /** @type {AsyncGenerator<EachEvent>} */ (stream("v1/each", fields, signal))) {
    if ("progress" in event) {
      showProgress(event.progress);
    } else if ("columns" in event) {
      startTable(event.columns);
      left = event.documents.length;
    } else {
      addRow(event);
      left--;
      failed += event.choices.filter((choice) => choice.finish_reason === "error").length;
    }
    draw();
  }
  if (left !== 0) throw new Refusal(0, "the connection to the server was lost");
  if (failed === 0) unfinished = "";
  return `Asked ${count(records.length - 1, "document")}.${failed > 0 ? ` ${count(failed, "answer")} failed.` : ""}`;
}

async function run() {
  running = new AbortController();
  const { signal } = running;
  unfinished = inputs();
  records = [];
  error.textContent = "";
  remember("each", [questions.value, schema.value]);
  redraw(status, make("span", { className: "waiting" }, "Waiting for the model…"));
  draw();
  stop.focus();
  try {
    redraw(status, await fillTable(signal));
  } catch (failure) {
    if (!signal.aborted) error.textContent = complaint(failure);
    if (records.length === 0) unfinished = "";
    redraw(status, records.length > 0 && `Stopped after ${count(records.length - 1, "document")}.`);
  }
  const hadFocus = document.activeElement === stop;
  running = null;
  draw();
  if (hadFocus) questions.focus();
  find("announcer", HTMLElement).textContent = status.textContent;
  library.refresh();
}

export function startEach() {
  [questions.value, schema.value] = recall("each", ["", ""]);
  find("each-options", HTMLDetailsElement).open = schema.value !== "";
  form.oninput = draw;
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!running && !start.disabled) run();
  };
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    if (event.key === "Escape") running?.abort();
  };
  stop.onclick = () => running?.abort();
  save.onclick = () =>
    download("answers.csv", "POST", "csv", { json: { rows: records } }).catch((failure) => {
      error.textContent = complaint(failure);
    });
  scope.addEventListener("change", draw);
  draw();
}
