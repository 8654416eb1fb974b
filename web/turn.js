// A question, and how its answer is had.

import { call, generate, Refusal } from "./api.js";
import { complaint } from "./format.js";
import { scope } from "./scope.js";

/** @import { Picture } from "./pictures.js" */
/** @import { ChatFields, Choice } from "./scope.js" */

/**
 * @typedef {object} Turn
 * @property {string} question
 * @property {Picture[]} pictures
 * @property {{label: string, choice: Choice}} about  The scope that it was asked in.
 * @property {string} subject  Stands for that scope, and for the versions of any picked documents.
 * @property {boolean} startsOver  Whether the turns before it were about other documents.
 * @property {string} text
 * @property {string} reasoning
 * @property {"open" | "whole" | "cut" | "stopped" | "failed"} state
 * @property {string} [error]
 * @property {SearchReport} [search]
 * @property {Passage[]} [citations]
 * @property {PromptProgress} [progress]
 * @property {Timings} [timings]
 * @property {number} [savedMs]
 */

/**
 * @param {string} question
 * @param {Picture[]} pictures
 * @param {Turn} [previous]
 * @returns {Turn}
 */
export function newTurn(question, pictures, previous) {
  const { choice, picked, isPlain, label } = scope;
  const about = { label: isPlain ? "no documents" : label, choice };
  const subject = JSON.stringify([isPlain, picked.map(({ id, hash }) => [id, hash]).sort()]);
  const startsOver = !!previous && previous.subject !== subject;
  return { question, pictures, about, subject, startsOver, text: "", reasoning: "", state: "open" };
}

/**
 * Pictures come first, so that another question about them shares their state.
 * @param {Turn} turn
 */
function questionOf({ question, pictures }) {
  const parts = pictures.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return {
    role: "user",
    content: parts.length > 0 ? [...parts, { type: "text", text: question }] : question,
  };
}

/** @param {Turn} turn */
function messagesOf(turn) {
  return [
    questionOf(turn),
    { role: "assistant", content: turn.text, reasoning_content: turn.reasoning || undefined },
  ];
}

/**
 * Fills in the answer to `turn`, and calls `changed` each time. A failure is part of the turn.
 * @param {Turn} turn
 * @param {{earlier: Turn[], fields: ChatFields, signal: AbortSignal, changed: () => void}} setting
 */
export async function answer(turn, { earlier, fields, signal, changed }) {
  // A model would answer from what it said of other documents, and not from these.
  const start = [...earlier, turn].findLastIndex(({ startsOver }) => startsOver);
  const past = earlier
    .slice(Math.max(start, 0))
    .filter(({ text }) => text)
    .flatMap(messagesOf);
  const request = { ...fields, messages: [...past, questionOf(turn)] };
  try {
    let isCut = false;
    for await (const chunk of generate("v1/chat/completions", request, signal)) {
      const choice = chunk.choices?.[0];
      turn.text += choice?.delta.content ?? "";
      turn.reasoning += choice?.delta.reasoning_content ?? "";
      turn.progress = chunk.prompt_progress ?? turn.progress;
      turn.search = chunk.search ?? turn.search;
      turn.citations = choice?.delta.citations ?? turn.citations;
      turn.timings = chunk.timings ?? turn.timings;
      isCut ||= choice?.finish_reason === "length";
      changed();
    }
    turn.state = isCut ? "cut" : "whole";
  } catch (failure) {
    // The documents fit by themselves, but not with the conversation.
    if (fields.document && failure instanceof Refusal && failure.type === "exceed_context_size_error") {
      await answer(turn, { earlier, fields: { citations: true, search: fields.document }, signal, changed });
      return;
    }
    turn.state = signal.aborted ? "stopped" : "failed";
    if (!signal.aborted) turn.error = complaint(failure);
  }
  changed();
}

/**
 * How long the reused tokens would have taken to read, if the server can tell.
 * @param {Turn} turn
 */
export async function estimateSaving({ progress, timings }) {
  if (!progress?.cache) return undefined;
  /** @type {CacheReport | null} */
  const report = await call("GET", "cache").catch(() => null);
  const pace = report?.read_ms_per_token;
  return pace ? progress.cache * pace - (timings?.cache.restore_ms ?? 0) : undefined;
}
