// The stored documents, and which of them the user has picked. It sends "change" when either does.

import { call } from "./api.js";
import { complaint } from "./format.js";
import { recall, remember } from "./session.js";

/** @param {string} id */
export function pathOf(id) {
  return `v1/documents/${encodeURIComponent(id)}`;
}

class Library extends EventTarget {
  /** @type {Entry[] | null} Null until they have been listed. */
  entries = null;
  error = "";

  /** In the order of picking, so that one more document leaves the prefix of the others as it is. */
  #picked = new Set(recall("picked", /** @type {string[]} */ ([])));
  #listings = 0;

  get picked() {
    return [...this.#picked].flatMap((id) => this.entries?.find((entry) => entry.id === id) ?? []);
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

  async refresh() {
    const listing = ++this.#listings;
    try {
      const { data } = await call("GET", "v1/documents");
      if (listing !== this.#listings) return;
      this.entries = data;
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
