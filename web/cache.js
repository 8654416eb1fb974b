// The view of the cache, which keeps itself up to date while it can be seen.

import { call } from "./api.js";
import { confirmLoss } from "./confirm.js";
import { bar, find, make, redraw } from "./dom.js";
import { bytes, complaint, count, duration } from "./format.js";
import { requestsOf } from "./requests.js";
import { timelineOf } from "./timeline.js";
import { treeOf } from "./tree.js";

const POLL_MS = 3000;

const view = find("view-cache", HTMLElement);
const status = find("cache-status", HTMLElement);
const period = find("period", HTMLSelectElement);
const missesOnly = find("misses-only", HTMLInputElement);

/** @type {CacheReport | null} */
let report = null;

/**
 * @param {string} title
 * @param {string} value
 * @param {string} note
 * @param {HTMLElement | false} [gauge]
 */
function figureOf(title, value, note, gauge = false) {
  const parts = [make("h2", {}, title), make("strong", {}, value), make("p", { className: "note" }, note)];
  return make("section", { className: "card", ariaLabel: title }, ...parts, gauge);
}

/**
 * @param {string} title
 * @param {Tier} tier
 * @param {string} flag
 */
function tierOf(title, { bytes: used, budget }, flag) {
  if (budget === 0) return figureOf(title, "Off", `See ${flag}`);
  if (budget === null) return figureOf(title, bytes(used), "with no limit");
  return figureOf(title, bytes(used), `of ${bytes(budget)}`, bar(used, budget));
}

function draw() {
  if (!report) return;
  const { requests, reused_tokens: reused, read_tokens: read, saved_ms: saved } = report.totals;
  const tokens = reused + read;
  const share = tokens > 0 ? `${Math.floor((100 * reused) / tokens)}%` : "–";
  redraw(
    find("figures", HTMLElement),
    figureOf("Reused", share, `of ${count(tokens, "token")}`, tokens > 0 && bar(reused, tokens, "reuse")),
    figureOf(
      "Wait saved",
      saved > 0 ? duration(saved) : "–",
      `estimated, over ${count(requests, "request")}`,
    ),
    tierOf("RAM", report.ram, "--cache-ram"),
    tierOf("Disk", report.disk, "--cache-disk"),
  );
  redraw(find("timeline", HTMLElement), timelineOf(report.timeline, period.value));
  redraw(find("tree", HTMLElement), treeOf(report.tree));
  redraw(find("requests", HTMLElement), requestsOf(report.requests, missesOnly.checked));
}

/**
 * Runs `work`, and shows what it returns or throws under the title.
 * @param {() => Promise<string>} work
 */
async function attempt(work) {
  try {
    redraw(status, await work());
    status.className = "";
  } catch (failure) {
    redraw(status, complaint(failure));
    status.className = "error";
  }
}

async function load() {
  report = await call("GET", "cache");
  draw();
  return "What has been read, and how much of it was used again";
}

export function refreshCache() {
  if (!report) redraw(status, "Loading…");
  return attempt(load);
}

async function poll() {
  if (!view.hidden && !document.hidden) {
    await attempt(async () => {
      // Among many models this must not load one, and fails if it is not loaded.
      /** @type {Props | null} */
      const props = await call("GET", "props?autoload=false").catch(() => null);
      return props?.is_sleeping ? "The model is asleep. These figures are from before." : load();
    });
  }
  setTimeout(poll, POLL_MS);
}

async function clear() {
  const text =
    "Your cached prompts and the history of requests are removed. Documents stay, and are read again.";
  if (!(await confirmLoss("Clear the cache?", text, "Clear"))) return;
  const error = find("cache-error", HTMLElement);
  error.hidden = true;
  try {
    await call("DELETE", "cache");
  } catch (failure) {
    error.textContent = `The cache was not cleared. ${complaint(failure)}`;
    error.hidden = false;
  }
  await refreshCache();
}

export function startCache() {
  period.onchange = missesOnly.onchange = draw;
  find("cache-clear", HTMLButtonElement).onclick = clear;
  setTimeout(poll, POLL_MS);
}
