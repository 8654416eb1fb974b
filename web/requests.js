// The list of recent requests, with why each miss was one.

import { make } from "./dom.js";
import { count, duration, moment, number, tier, visible } from "./format.js";

/** Of a difference's texts, in characters: enough to know the place. */
const EXCERPT = 36;

/** @type {Record<string, {label: string, tone: string, advice?: string}>} */
const REASONS = {
  hit: { label: "Hit", tone: "good" },
  never_seen: { label: "New", tone: "", advice: "No known prompt starts like this one." },
  diverged: {
    label: "Diverged",
    tone: "poor",
    advice: "It leaves a known prompt early. Move what changes, such as a clock, to the end.",
  },
  tool_order: {
    label: "Tool order",
    tone: "poor",
    advice: "It has the tools of a known prompt in another order. Start the server with --sort-tools.",
  },
  no_checkpoint: {
    label: "No checkpoint",
    tone: "poor",
    advice: "More of it was cached, but this model cannot resume there. The next prompt like it can.",
  },
  evicted: {
    label: "Evicted",
    tone: "poor",
    advice: "More of it was cached once. Raise --cache-ram or --cache-disk.",
  },
  damaged: {
    label: "Damaged",
    tone: "poor",
    advice: "A file failed its checks, and its text was read again. If this recurs, check the disk.",
  },
  io_error: {
    label: "I/O error",
    tone: "poor",
    advice: "A cache file could not be read. If this recurs, check the log and the disk.",
  },
  below_grid: {
    label: "Too short",
    tone: "",
    advice: "What it could reuse is less than one chunk of the prefix grid, which --prefix-grid sets.",
  },
  cache_off: {
    label: "Cache off",
    tone: "",
    advice: "The request or the server's flags turned the cache off.",
  },
};

/** @param {Difference} difference */
function differenceOf({ before, sent, known }) {
  const lead = [...before].slice(-EXCERPT).join("");
  /** @type {(label: string, className: string, text: string) => HTMLElement[]} */
  const line = (label, className, text) => [
    make("dt", {}, label),
    make(
      "dd",
      { className },
      visible(lead === before ? lead : `…${lead}`),
      make("mark", {}, visible([...text].slice(0, EXCERPT).join(""))),
    ),
  ];
  return make(
    "dl",
    { className: "difference" },
    ...line("Known", "known", known),
    ...line("Sent", "sent", sent),
  );
}

/**
 * @param {Lookup} lookup
 * @param {string} advice
 */
function explanationOf({ difference, matched, reason }, advice) {
  if (!difference) return advice;
  const { sent, known } = difference;
  const place = `after ${count(matched, "token")}`;
  if (reason === "diverged" && (sent.startsWith(known) || known.startsWith(sent))) {
    return `A known prompt has the same text ${place}, but in other tokens or with another image:`;
  }
  return `${advice} They differ ${place}:`;
}

/** @param {Lookup} lookup */
function itemOf(lookup) {
  const { label, tone, advice } = REASONS[lookup.reason] ?? { label: lookup.reason, tone: "" };
  const source = lookup.source === "none" ? "" : ` from ${tier(lookup.source)}`;
  const reuse = `Reused ${number(lookup.reused_tokens)} of ${count(lookup.prompt_tokens, "token")}${source}`;
  const took = lookup.finished ? duration(lookup.prompt_ms) : "not finished";
  return make(
    "li",
    {},
    make("span", { className: `badge ${tone}` }, label),
    make(
      "p",
      { className: "facts" },
      reuse,
      make(
        "span",
        { className: "note" },
        `${took} · ${lookup.model} · ${lookup.route} · ${moment(lookup.time)}`,
      ),
    ),
    advice !== undefined && make("p", { className: "note" }, explanationOf(lookup, advice)),
    lookup.difference !== null && differenceOf(lookup.difference),
  );
}

/**
 * @param {Lookup[]} lookups
 * @param {boolean} missesOnly
 */
export function requestsOf(lookups, missesOnly) {
  const shown = lookups.filter(({ reason }) => !missesOnly || reason !== "hit");
  if (shown.length > 0) return make("ul", { className: "requests" }, ...shown.map(itemOf));
  const text =
    lookups.length > 0 ? "No recent request missed." : "Requests appear here, from this page or any client.";
  return make("p", { className: "empty" }, text);
}
