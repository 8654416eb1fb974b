// The stored documents, and which of them the user has picked. It sends "change" when either does.

import { call } from "./api.js";
import { complaint } from "./format.js";
import { recall, remember } from "./session.js";

/** @param {string} id */
export function pathOf(id) {
  return `v1/documents/${encodeURIComponent(id)}`;
}

const PAGE_SIZE = 100;

/**
 * @param {Record<string, string>} query
 * @returns {Promise<{data: Entry[], has_more: boolean}>}
 */
function list(query) {
  return call("GET", `v1/documents?${new URLSearchParams(query)}`);
}

/**
 * The entry of one document, without its text. An id sorts first among those that start with it.
 * @param {string} id
 */
async function lookUp(id) {
  const { data } = await list({ prefix: id, limit: "1" });
  return data.filter((entry) => entry.id === id);
}

class Library extends EventTarget {
  /** @type {Entry[] | null} Those that are shown. Null until they have been listed. */
  entries = null;
  hasMore = false;
  prefix = "";
  error = "";

  /** In the order of picking, so that one more document leaves the prefix of the others as it is. */
  #picked = new Set(recall("picked", /** @type {string[]} */ ([])));
  /** @type {Entry[]} The picked documents that are not shown. */
  #pickedElsewhere = [];
  #limit = PAGE_SIZE;
  #listings = 0;

  get picked() {
    const known = [...(this.entries ?? []), ...this.#pickedElsewhere];
    return [...this.#picked].flatMap((id) => known.find((entry) => entry.id === id) ?? []);
  }

  /** Whether there may be documents besides `entries`. */
  get isPartial() {
    return this.hasMore || this.prefix !== "";
  }

  /** After a reload, until the list has come. A question would then go without its documents. */
  get isPickPending() {
    return this.entries === null && this.#picked.size > 0;
  }

  /**
   * @param {string} id
   * @param {boolean} isPicked
   */
  pick(id, isPicked) {
    if (isPicked) this.#picked.add(id);
    else this.#picked.delete(id);
    remember("picked", [...this.#picked]);
    this.dispatchEvent(new Event("change"));
  }

  pickNone() {
    for (const id of this.#picked) this.pick(id, false);
  }

  /** @param {string} prefix */
  filter(prefix) {
    this.prefix = prefix;
    this.#limit = PAGE_SIZE;
    return this.refresh();
  }

  showMore() {
    this.#limit += PAGE_SIZE;
    return this.refresh();
  }

  async refresh() {
    const listing = ++this.#listings;
    try {
      const { data, has_more } = await list({ prefix: this.prefix, limit: String(this.#limit) });
      const unseen = [...this.#picked].filter((id) => !data.some((entry) => entry.id === id));
      const elsewhere = has_more || this.prefix ? await Promise.all(unseen.map(lookUp)) : [];
      if (listing !== this.#listings) return;
      this.entries = data;
      this.hasMore = has_more;
      this.#pickedElsewhere = elsewhere.flat();
      this.error = "";
    } catch (failure) {
      this.error = complaint(failure);
    }
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Entry} entry */
  async remove({ id, hash }) {
    try {
      await call("DELETE", pathOf(id), { headers: { "If-Match": `"${hash}"` } });
      this.pick(id, false);
      await this.refresh();
    } catch (failure) {
      await this.refresh();
      this.error = `${id} was not deleted. ${complaint(failure)}`;
      this.dispatchEvent(new Event("change"));
    }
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
  return percent >= 5 ? `${percent}% cached` : "Not cached";
}
