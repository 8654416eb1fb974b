// Draws a question, its answer, and what the cache did for it.

import { bar, make, quietButton, redraw } from "./dom.js";
import { count, duration, number, reading, tier } from "./format.js";
import { Markdown } from "./markdown.js";
import { citationsOf, sourcesOf } from "./passages.js";
import { thumbnail } from "./pictures.js";

/** @import { Turn } from "./turn.js" */

/** @param {Turn} turn */
function outcomeOf({ state, text, reasoning, progress, timings, savedMs }) {
  if (!progress)
    return state === "open" ? [make("span", { className: "waiting" }, "Waiting for the model…")] : [];
  const { total, cache, processed } = progress;
  if (state === "open" && processed < total && !text && !reasoning) {
    return [bar(processed, total), make("span", {}, reading(progress))];
  }
  const source = timings && cache > 0 ? ` from ${tier(timings.cache.source)}` : "";
  const read = timings ? `, read ${number(timings.prompt_n)} in ${duration(timings.prompt_ms)}` : "";
  const saved =
    savedMs !== undefined && savedMs >= 1 && make("strong", {}, ` Saved about ${duration(savedMs)}.`);
  return [
    bar(cache, total, "reuse"),
    make("span", {}, `Reused ${number(cache)} of ${count(total, "token")}${source}${read}.`, saved),
  ];
}

/** @param {Turn} turn */
function endingOf({ state, error }) {
  if (error) return make("p", { className: "error", role: "alert" }, error);
  if (state === "stopped") return make("p", { className: "note" }, "Stopped.");
  return state === "cut" && make("p", { className: "note" }, "The answer reached the limit on its length.");
}

export class TurnView {
  #turn;
  #markdown = new Markdown();
  #summary = make("summary");
  #thoughts = make("p");
  #reasoning = make("details", { className: "reasoning" }, this.#summary, this.#thoughts);
  #ending = make("div");
  #grounds = make("div", { className: "grounds" });
  #outcome = make("p", { className: "outcome" });
  #regenerate;

  /**
   * @param {Turn} turn
   * @param {() => void} regenerate
   */
  constructor(turn, regenerate) {
    this.#turn = turn;
    this.#regenerate = quietButton("Regenerate", "Regenerate", regenerate);
    this.#regenerate.classList.add("regenerate");
    this.element = make(
      "article",
      { className: "turn" },
      !!turn.startsOver &&
        make("p", { className: "note" }, "The documents have changed, so the conversation starts over here."),
      make("div", { className: "pictures" }, ...turn.pictures.map(thumbnail)),
      make("p", { className: "question" }, turn.question),
      make("p", { className: "note about clipped", title: turn.about.label }, `About ${turn.about.label}`),
      this.#reasoning,
      this.#markdown.element,
      this.#ending,
      this.#grounds,
      make("footer", {}, this.#outcome, this.#regenerate),
    );
    this.draw();
  }

  draw() {
    const turn = this.#turn;
    const isThinking = turn.state === "open" && !turn.text;
    const ending = endingOf(turn);
    this.#reasoning.hidden = !turn.reasoning;
    this.#summary.className = isThinking ? "waiting" : "";
    redraw(this.#summary, isThinking ? "Reasoning…" : "Reasoning");
    redraw(this.#thoughts, turn.reasoning.trim());
    this.#markdown.show(turn.text);
    this.#ending.hidden = !ending;
    redraw(this.#ending, ending);
    redraw(this.#grounds, citationsOf(turn.citations ?? []), !!turn.search && sourcesOf(turn.search));
    redraw(this.#outcome, ...outcomeOf(turn));
    this.#regenerate.hidden = turn.state === "open";
  }
}
