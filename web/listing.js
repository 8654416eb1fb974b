// The part of the library that a view lists: one folder, or what a filter finds in it, a page at a time.

import { find, make, quietButton, redraw } from "./dom.js";
import { number } from "./format.js";
import { library, nameOf } from "./library.js";

/**
 * @typedef {object} Item
 * @property {string} name  Within the open folder. That of a folder ends in a slash.
 * @property {boolean} isFolder
 * @property {Entry[]} entries  The document, or all those in the folder and below it.
 */

const PAGE_SIZE = 100;

/**
 * Without case or accents, so that a name is found however it is typed.
 * @param {string} text
 */
function folded(text) {
  return text
    .normalize("NFKD")
    .replace(/\p{Diacritic}/gu, "")
    .toLowerCase();
}

export class Listing {
  #folder = "";
  #limit = PAGE_SIZE;
  #filter;
  #path;
  #more;
  #changed;

  /**
   * @param {string} view  What the ids of its filter, its path and its button for more start with.
   * @param {() => void} changed
   */
  constructor(view, changed) {
    this.#filter = find(`${view}-filter`, HTMLInputElement);
    this.#path = find(`${view}-path`, HTMLElement);
    this.#more = find(`${view}-more`, HTMLButtonElement);
    this.#changed = changed;
    this.#filter.oninput = () => {
      this.#limit = PAGE_SIZE;
      changed();
    };
    this.#more.onclick = () => {
      this.#limit += PAGE_SIZE;
      changed();
    };
  }

  /** @param {Item} folder */
  enter(folder) {
    this.#open(this.#folder + folder.name);
  }

  /** Draws the controls, and returns the items to show: folders first. */
  items() {
    const all = library.entries ?? [];
    const inside = () => all.filter((entry) => nameOf(entry).startsWith(this.#folder));
    if (inside().length === 0) this.#folder = ""; // Its last document has been deleted.
    const words = folded(this.#filter.value).split(/\s+/).filter(Boolean);

    /** @type {Map<string, Item>} */
    const folders = new Map();
    /** @type {Item[]} */
    const documents = [];
    for (const entry of inside()) {
      const name = nameOf(entry).slice(this.#folder.length) || nameOf(entry);
      const folder = words.length > 0 ? "" : name.slice(0, name.slice(0, -1).indexOf("/") + 1);
      if (folder) {
        const item = folders.get(folder) ?? { name: folder, isFolder: true, entries: [] };
        item.entries.push(entry);
        folders.set(folder, item);
      } else if (words.every((word) => folded(name).includes(word))) {
        documents.push({ name, isFolder: false, entries: [entry] });
      }
    }

    const items = [...folders.values(), ...documents];
    this.#filter.hidden = all.length < 2 && words.length === 0;
    this.#more.hidden = items.length <= this.#limit;
    this.#more.textContent = `Show more (${number(items.length - this.#limit)} left)`;
    this.#drawPath();
    return items.slice(0, this.#limit);
  }

  /** @param {string} folder */
  #open(folder) {
    this.#folder = folder;
    this.#limit = PAGE_SIZE;
    this.#changed();
    // The control that was used is gone, and the keyboard would start over at the top of the page.
    (folder ? this.#path : this.#filter).focus();
  }

  #drawPath() {
    const parts = this.#folder.split("/").slice(0, -1);
    const steps = parts.map((part, index) => {
      if (index === parts.length - 1) return make("strong", { ariaCurrent: "location" }, part);
      const folder = `${parts.slice(0, index + 1).join("/")}/`;
      return quietButton(part, `Back to ${folder}`, () => this.#open(folder));
    });
    const top = quietButton("Top", "Back to the top folder", () => this.#open(""));
    this.#path.hidden = parts.length === 0;
    redraw(this.#path, top, ...steps.flatMap((step) => ["/", step]));
  }
}
