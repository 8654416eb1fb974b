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
 * @param {PromptProgress} progress
 */
export function reading({ total, cache, processed, time_ms }) {
  const left = (time_ms * (total - processed)) / (processed - cache);
  const rest = Number.isFinite(left) && left >= 1000 ? `, ${duration(left)} left` : "";
  return `Read ${number(processed)} of ${count(total, "token")}${rest}`;
}

/**
 * The message of whatever was thrown, as a sentence.
 * @param {unknown} failure
 */
export function complaint(failure) {
  const message = failure instanceof Error ? failure.message : String(failure);
  return message.replace(/^\p{Ll}+ /u, (word) => word[0].toUpperCase() + word.slice(1)).replace(/\.?$/, ".");
}
