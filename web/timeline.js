// The chart of tokens reused and read over time.

import { make, measured } from "./dom.js";
import { count, moment, number } from "./format.js";

/** @type {Record<string, {columns: number, seconds: number, start: string}>} */
const PERIODS = {
  hour: { columns: 60, seconds: 60, start: "1 h ago" },
  day: { columns: 48, seconds: 1800, start: "24 h ago" },
  month: { columns: 60, seconds: 43_200, start: "30 days ago" },
};

/**
 * @param {Minute[]} minutes
 * @param {string} period
 */
export function timelineOf(minutes, period) {
  const { columns, seconds, start } = PERIODS[period];
  const now = Math.max(Date.now() / 1000, minutes.at(-1)?.time ?? 0); // The server's clock may be ahead.
  const first = Math.floor(now / seconds) - columns + 1;
  const sums = Array.from({ length: columns }, () => ({ reused: 0, read: 0 }));
  for (const minute of minutes) {
    const sum = sums[Math.floor(minute.time / seconds) - first];
    if (!sum) continue;
    sum.reused += minute.reused_tokens;
    sum.read += minute.read_tokens;
  }
  const peak = Math.max(...sums.map(({ reused, read }) => reused + read));
  if (peak === 0) return make("p", { className: "empty" }, "No requests in this period.");

  const drawn = sums.map(({ reused, read }, index) => {
    const title = `${moment((first + index) * seconds)}: ${number(reused)} reused, ${number(read)} read`;
    return measured(make("div", { title }), { "reused-share": reused / peak, "read-share": read / peak });
  });
  const reused = `${number(sums.reduce((all, sum) => all + sum.reused, 0))} reused`;
  const read = `${number(sums.reduce((all, sum) => all + sum.read, 0))} read`;
  const legend = [
    make("span", { className: "legend" }, reused),
    make("span", { className: "legend read" }, read),
  ];
  return make(
    "div",
    {},
    make("p", { className: "scale note" }, count(peak, "token"), make("span", {}, ...legend)),
    make("div", { className: "columns", role: "img", ariaLabel: `Tokens: ${reused}, ${read}` }, ...drawn),
    make("p", { className: "scale note" }, start, make("span", {}, "now")),
  );
}
