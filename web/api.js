// Talks to the server. Paths are relative, so that the page works under any --api-prefix.

import { recall, remember } from "./session.js";

export class Refusal extends Error {
  /**
   * @param {number} status  Zero if the server was not reached.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let key = recall("key", "");

export function hasKey() {
  return key !== "";
}

/**
 * Uses this key from now on, or throws if the server does not take it.
 * @param {string} candidate
 */
export async function useKey(candidate) {
  if (/[^ -~]/.test(candidate)) throw new Refusal(401, "a key has only plain letters, digits and signs");
  try {
    await send("GET", "props", { headers: { Authorization: `Bearer ${candidate}` } });
  } catch (failure) {
    // A server that is still loading has checked the key by then.
    if (!(failure instanceof Refusal && failure.status === 503)) throw failure;
  }
  key = candidate;
  remember("key", key);
}

/** @typedef {{json?: object, form?: FormData, headers?: Record<string, string>, signal?: AbortSignal}} Options */

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 */
async function send(method, path, { json, form, headers, signal }) {
  const response = await fetch(path, {
    method,
    signal,
    cache: "no-store",
    body: form ?? JSON.stringify(json),
    headers: {
      ...(key && { Authorization: `Bearer ${key}` }),
      ...(json && { "Content-Type": "application/json" }),
      ...headers,
    },
  }).catch(() => {
    throw new Refusal(0, "the server cannot be reached");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new Refusal(response.status, reply?.error?.message ?? `the server answered ${response.status}`);
}

/**
 * The JSON of a reply. Throws a Refusal.
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 */
export async function call(method, path, options = {}) {
  return (await send(method, path, options)).json();
}

/**
 * The chunks of a generated answer, with those that tell how far its prompt has been read.
 * @param {string} path
 * @param {object} fields
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* generate(path, fields, signal) {
  const json = { ...fields, stream: true, return_progress: true };
  const reader = (await send("POST", path, { json, signal })).body
    ?.pipeThrough(new TextDecoderStream())
    .getReader();
  let isWhole = false;
  for (let pending = ""; ; ) {
    const text = (await reader?.read().catch(() => null))?.value;
    if (text === undefined) break;
    const events = (pending + text).split("\n\n");
    pending = events.pop() ?? "";
    for (const event of events.filter((line) => line.startsWith("data: {"))) {
      const chunk = /** @type {Chunk} */ (JSON.parse(event.slice("data: ".length)));
      if (chunk.error) throw new Refusal(500, chunk.error.message);
      isWhole ||= chunk.timings !== undefined;
      yield chunk;
    }
  }
  if (!isWhole) throw new Refusal(0, "the connection to the server was lost");
}
