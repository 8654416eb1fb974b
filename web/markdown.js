// Shows a growing text as Markdown. The server renders it, and leaves in no markup of the text's own.

import { call } from "./api.js";
import { make } from "./dom.js";

const PAUSE_MS = 120;

// The content security policy lets no other code turn a string into elements.
const rules = { createHTML: (/** @type {string} */ html) => html };
const policy = window.trustedTypes?.createPolicy("markdown", rules) ?? rules;

export class Markdown {
  element = make("div", { className: "markdown", hidden: true });
  #wanted = "";
  #isBusy = false;

  /**
   * However often it is called, one request is open at a time, and the last text is the one that stays.
   * @param {string} text
   */
  async show(text) {
    if (text === this.#wanted) return;
    this.#wanted = text;
    if (this.#isBusy) return;
    this.#isBusy = true;
    for (let shown = null; shown !== this.#wanted; ) {
      shown = this.#wanted;
      await this.#render(shown);
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    this.#isBusy = false;
  }

  /** @param {string} text */
  async #render(text) {
    const reply = await call("POST", "markdown", { json: { text } }).catch(() => null);
    this.element.hidden = false;
    this.element.classList.toggle("plain", reply === null);
    if (reply === null) {
      this.element.textContent = text;
      return;
    }
    this.element.innerHTML = policy.createHTML(reply.html);
    for (const link of this.element.querySelectorAll("a")) {
      if (link.getAttribute("href"))
        Object.assign(link, { target: "_blank", rel: "noreferrer", title: link.href });
      else link.removeAttribute("href");
    }
  }
}
