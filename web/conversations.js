// Saved conversations. They stay in this browser, in a database for each server and tenant.

/** @import { Turn } from "./turn.js" */

/** @typedef {{id: string, savedAt: number, turns: Turn[]}} Conversation  `savedAt` is in Unix seconds. */

const STORE = "conversations";

export class Conversations {
  #name;
  /** @type {Promise<IDBDatabase> | undefined} */
  #database;

  /** @param {string} tenant */
  constructor(tenant) {
    this.#name = `reprise ${location.pathname.replace(/index\.html$/, "")} ${tenant}`;
  }

  /**
   * Newest first.
   * @returns {Promise<Conversation[]>}
   */
  async list() {
    const all = await this.#use("readonly", (store) => store.getAll());
    return all.sort((a, b) => b.savedAt - a.savedAt);
  }

  /**
   * @param {string} id
   * @returns {Promise<Conversation | undefined>}
   */
  load(id) {
    return this.#use("readonly", (store) => store.get(id));
  }

  /**
   * @param {string} id
   * @param {Turn[]} turns
   * @param {string} [formerId]  Of the record that this one replaces.
   */
  save(id, turns, formerId) {
    return this.#use("readwrite", (store) => {
      if (formerId) store.delete(formerId);
      return store.put({ id, savedAt: Date.now() / 1000, turns });
    });
  }

  /** @param {string} id */
  remove(id) {
    return this.#use("readwrite", (store) => store.delete(id));
  }

  /**
   * Resolves once the request is committed. Rejects where storage is full or forbidden.
   * @template Result
   * @param {IDBTransactionMode} mode
   * @param {(store: IDBObjectStore) => IDBRequest<Result>} work
   * @returns {Promise<Result>}
   */
  async #use(mode, work) {
    this.#database ??= new Promise((resolve, reject) => {
      const opening = indexedDB.open(this.#name);
      opening.onupgradeneeded = () => opening.result.createObjectStore(STORE, { keyPath: "id" });
      opening.onsuccess = () => resolve(opening.result);
      opening.onerror = () => reject(opening.error);
    });
    const transaction = (await this.#database).transaction(STORE, mode);
    const request = work(transaction.objectStore(STORE));
    transaction.commit(); // At once, as the page may be closing.
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  }
}
