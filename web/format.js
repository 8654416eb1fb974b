// Numbers and texts, as people read them.

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} value
 * @param {string} noun  In the singular.
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  const scaled = value / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 100 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 90_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  return ms < 5_400_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

/**
 * The time of day if it is today, and else the date too.
 * @param {number} seconds  Unix time.
 */
export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "medium" });
}

/** @param {string} name  As the server spells it. */
export function tier(name) {
  return name === "ram" ? "RAM" : name;
}

/**
 * On one line, with signs for the characters that cannot be seen.
 * @param {string} text
 */
export function visible(text) {
  return text.replaceAll("\n", "↵").replaceAll("\r", "␍").replaceAll("\t", "⇥");
}

/**
 * A clause to end a sentence with, if the time is known and worth telling.
 * @param {number} ms  That it took to do `done`.
 * @param {number} done
 * @param {number} remaining
 */
export function timeLeft(ms, done, remaining) {
  const left = (ms * remaining) / done;
  return Number.isFinite(left) && left >= 1000 ? `, ${duration(left)} left` : "";
}

/** @param {PromptProgress} progress */
export function reading({ total, cache, processed, time_ms }) {
  return `Read ${number(processed)} of ${count(total, "token")}${timeLeft(time_ms, processed - cache, total - processed)}`;
}

/**
 * A warning about the scanned pages that a document's text lacks. Empty if there are none.
 * @param {number[]} pages
 */
export function unreadPages(pages) {
  if (pages.length === 0) return "";
  const named = pages.length > 6 ? [...pages.slice(0, 5), `${number(pages.length - 5)} more`] : pages;
  const list = new Intl.ListFormat("en-GB").format(named.map(String));
  const which =
    pages.length === 1 ? `Page ${list} is a picture, and was` : `Pages ${list} are pictures, and were`;
  return `${which} not read. Install tesseract on the server, or run OCR on the file, and add it again.`;
}

/**
 * The message of whatever was thrown, as a sentence.
 * @param {unknown} failure
 */
export function complaint(failure) {
  const message = failure instanceof Error ? failure.message : String(failure);
  return message.replace(/^\p{Ll}+ /u, (word) => word[0].toUpperCase() + word.slice(1)).replace(/\.?$/, ".");
}
