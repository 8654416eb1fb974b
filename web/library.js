// The entries of all stored documents. It sends "change" when they do.

import { call } from "./api.js";
import { complaint } from "./format.js";

/** @param {string} id */
export function pathOf(id) {
  return `v1/documents/${encodeURIComponent(id)}`;
}

/**
 * An upload through /v1/files has a random id, and is known by its file's name.
 * @param {Entry} entry
 */
export function nameOf({ id, filename }) {
  return filename ?? id;
}

/**
 * @param {Record<string, string>} query
 * @returns {Promise<Entry[]>}
 */
async function list(query) {
  return (await call("GET", `v1/documents?${new URLSearchParams(query)}`)).data;
}

const collator = new Intl.Collator(undefined, { numeric: true });

class Library extends EventTarget {
  /** @type {Entry[] | null} In order of name. Null until they have been listed. */
  entries = null;
  error = "";

  /** @type {Map<string, Entry>} */
  #byId = new Map();
  /** One listing at a time, so that an old one never replaces a newer. */
  #lastListing = Promise.resolve();

  /** Resolves once the listings that have been asked for are done. */
  get listed() {
    return this.#lastListing;
  }

  /** @param {string} id */
  find(id) {
    return this.#byId.get(id);
  }

  /**
   * What to call a document, even one that is gone.
   * @param {string} id
   */
  name(id) {
    const entry = this.find(id);
    return entry ? nameOf(entry) : id;
  }

  refresh() {
    return this.#load(async () => {
      this.#byId = new Map((await list({})).map((entry) => [entry.id, entry]));
    });
  }

  /**
   * Lists only these again, which is quick however many there are in all.
   * @param {string[]} ids
   */
  update(ids) {
    if (this.entries === null) return this.refresh();
    return this.#load(async () => {
      for (const id of ids) {
        const [first] = await list({ prefix: id, limit: "1" }); // An id sorts before those that start with it.
        if (first?.id === id) this.#byId.set(id, first);
        else this.#byId.delete(id);
      }
    });
  }

  /** @param {Entry} entry */
  async remove({ id, hash }) {
    const problem = await call("DELETE", pathOf(id), { headers: { "If-Match": `"${hash}"` } }).then(
      () => "",
      (failure) => `${this.name(id)} was not deleted. ${complaint(failure)}`,
    );
    await this.update([id]);
    this.error ||= problem;
    this.dispatchEvent(new Event("change"));
  }

  /** @param {() => Promise<void>} work */
  #load(work) {
    this.#lastListing = this.#lastListing.then(async () => {
      try {
        await work();
        this.entries = [...this.#byId.values()].sort((a, b) => collator.compare(nameOf(a), nameOf(b)));
        this.error = "";
      } catch (failure) {
        this.error = complaint(failure);
      }
      this.dispatchEvent(new Event("change"));
    });
    return this.#lastListing;
  }
}

export const library = new Library();

/**
 * How much of a document the cache has, in words.
 * @param {Entry} entry
 */
export function standingOf({ cached, cached_tokens, tokens }) {
  if (cached) return "Cached";
  const percent = Math.floor((100 * cached_tokens) / tokens);
  // The template's opening is cached for every document.
  return percent >= 5 && cached_tokens >= 64 ? `${percent}% cached` : "Not cached";
}
