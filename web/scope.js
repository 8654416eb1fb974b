// Which documents are searched and asked about: all, some, or none. It sends "change" when that changes.

import { count } from "./format.js";
import { library, nameOf } from "./library.js";
import { recall, remember } from "./session.js";

/** @typedef {"all" | "none" | string[]} Choice  Ids are in the order of picking, which is that in a prompt. */
/** @typedef {{citations?: true, document?: string[], search?: string[] | true}} ChatFields */

/** Only the first document of a prompt is a cached prefix, so more than these are better searched. */
const MOST_JOINED = 3;

/**
 * The folder that holds these documents and no others, or else the empty string.
 * @param {Entry[]} entries
 */
function folderOf(entries) {
  const names = entries.map(nameOf);
  const parts = names[0].split("/").slice(0, -1);
  while (parts.length > 0 && !names.every((name) => name.startsWith(`${parts.join("/")}/`))) parts.pop();
  const folder = parts.map((part) => `${part}/`).join("");
  const inside = library.entries?.filter((entry) => nameOf(entry).startsWith(folder));
  return inside?.length === entries.length ? folder : "";
}

class Scope extends EventTarget {
  #choice = recall("scope", /** @type {Choice} */ ("all"));

  /** The picked documents that are still stored. */
  get picked() {
    return Array.isArray(this.#choice) ? this.#choice.flatMap((id) => library.find(id) ?? []) : [];
  }

  /** @returns {Choice} */
  get choice() {
    const ids = this.picked.map(({ id }) => id);
    if (ids.length > 0) return ids;
    // If all that were picked are gone, a question must fail, and not go to every other document.
    return this.#choice.length > 0 ? this.#choice : "all";
  }

  /** @param {Choice} choice */
  set choice(choice) {
    this.#choice = choice;
    remember("scope", choice);
    this.dispatchEvent(new Event("change"));
  }

  /** Until the documents are listed, a question would go without them. */
  get isPending() {
    return library.entries === null && this.#choice !== "none";
  }

  /** Whether a chat is about no document. */
  get isPlain() {
    return this.choice === "none" || library.entries?.length === 0;
  }

  /** The picked documents, or else all, in words. */
  get label() {
    const { picked } = this;
    if (picked.length === 0) return this.ids ? "documents that have been deleted" : "all documents";
    if (picked.length <= 2) return picked.map(nameOf).join(" and ");
    const folder = folderOf(picked);
    return count(picked.length, "document") + (folder && ` in ${folder}`);
  }

  /** The field `document` of a search or of Ask each, which take all documents without it. */
  get ids() {
    const { choice } = this;
    return Array.isArray(choice) ? choice : undefined;
  }

  /**
   * The fields of a chat. A few documents that fit the context are read whole, and others are searched.
   * @param {number} context  In tokens.
   * @returns {ChatFields}
   */
  chatFields(context) {
    if (this.isPlain) return {};
    const { picked, ids } = this;
    const tokens = picked.reduce((sum, entry) => sum + entry.tokens, 0);
    // The rest of the context is for the conversation and its answer.
    const isWhole = picked.length <= MOST_JOINED && tokens < (picked.length === 1 ? 0.9 : 0.75) * context;
    return { citations: true, ...(ids && isWhole ? { document: ids } : { search: ids ?? true }) };
  }

  /**
   * @param {Entry[]} entries
   * @param {boolean} arePicked
   */
  pick(entries, arePicked) {
    const picked = new Set(Array.isArray(this.#choice) ? this.#choice : []);
    const ids = new Set(entries.map(({ id }) => id));
    this.choice = [...(arePicked ? picked.union(ids) : picked.difference(ids))];
  }
}

export const scope = new Scope();
library.addEventListener("change", () => scope.dispatchEvent(new Event("change")));
