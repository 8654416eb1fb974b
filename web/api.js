// Talks to the server. Paths are relative, so that the page works under any --api-prefix.

import { recall, remember } from "./session.js";

export class Refusal extends Error {
  /**
   * @param {number} status  Zero if the server was not reached.
   * @param {string} message
   * @param {string} [type]  As the server names it.
   */
  constructor(status, message, type) {
    super(message);
    this.status = status;
    this.type = type;
  }
}

let key = recall("key", "");

/** Empty on a server that has only one. */
let model = "";

/**
 * Has every request from now on name this model.
 * @param {string} name
 */
export function useModel(name) {
  model = name;
}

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
  const url = new URL(path, document.baseURI);
  if (model) {
    url.searchParams.set("model", model);
    // The user has picked it, so it is loaded again if it has given way to another.
    if (!url.searchParams.has("autoload")) url.searchParams.set("autoload", "true");
  }
  const response = await fetch(url, {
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
  throw new Refusal(
    response.status,
    reply?.error?.message ?? `the server answered ${response.status}`,
    reply?.error?.type,
  );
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
 * Saves a reply as a file. A link could not send the API key.
 * @param {string} name
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 */
export async function download(name, method, path, options = {}) {
  const href = URL.createObjectURL(await (await send(method, path, options)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/**
 * The events of a streamed reply. They just end if the connection does, so the caller must know the last.
 * @param {string} path
 * @param {object} fields
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<unknown>}
 */
export async function* stream(path, fields, signal) {
  const json = { ...fields, ...(model && { model }), stream: true };
  const reader = (await send("POST", path, { json, signal })).body
    ?.pipeThrough(new TextDecoderStream())
    .getReader();
  for (let pending = ""; ; ) {
    const text = (await reader?.read().catch(() => null))?.value;
    if (text === undefined) break;
    const events = (pending + text).split("\n\n");
    pending = events.pop() ?? "";
    for (const event of events.filter((line) => line.startsWith("data: {"))) {
      const data = JSON.parse(event.slice("data: ".length));
      if (data.error) throw new Refusal(500, data.error.message);
      yield data;
    }
  }
}

/**
 * The chunks of an answer or a prefill, with those that tell how far its prompt has been read.
 * @param {string} path
 * @param {object} fields
 * @param {AbortSignal} signal
 */
export async function* generate(path, fields, signal) {
  let isWhole = false;
  const chunks = /** @type {AsyncGenerator<Chunk>} */ (
    stream(path, { ...fields, return_progress: true }, signal)
  );
  for await (const chunk of chunks) {
    isWhole ||= chunk.timings !== undefined || chunk.object === "document";
    yield chunk;
  }
  if (!isWhole) throw new Refusal(0, "the connection to the server was lost");
}
