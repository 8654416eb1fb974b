// The list beside the chat, in which the user picks the documents to ask about.

import { find, make, redraw } from "./dom.js";
import { chooseFiles } from "./files.js";
import { count } from "./format.js";
import { library, standingOf } from "./library.js";
import { startPaging } from "./paging.js";
import { addFiles } from "./uploads.js";

const shelf = find("shelf", HTMLDetailsElement);

/**
 * @param {Entry} entry
 * @param {boolean} isPicked
 */
function itemOf(entry, isPicked) {
  const box = make("input", { type: "checkbox", name: entry.id, defaultChecked: isPicked });
  box.onchange = () => library.pick(entry.id, box.checked);
  const name = make("span", { className: "clipped", title: entry.id }, entry.id);
  const facts = make("span", { className: "note" }, `${count(entry.tokens, "token")} · ${standingOf(entry)}`);
  return make("li", {}, make("label", {}, box, name, facts));
}

/** @param {number} context  In tokens. */
function draw(context) {
  const { picked, entries, error } = library;
  const tokens = picked.reduce((sum, entry) => sum + entry.tokens, 0);
  const overflow = `These come to ${count(tokens, "token")}, and the context holds ${count(context, "token")}. Pick fewer.`;
  const problem = error || (tokens >= context && overflow);
  find("picked", HTMLElement).textContent = entries?.length
    ? `${picked.length}${library.isPartial ? "" : ` of ${entries.length}`} picked`
    : "";
  const shown = [...picked.filter((entry) => !entries?.includes(entry)), ...(entries ?? [])];
  redraw(
    find("picker", HTMLElement),
    !!problem && make("li", { className: "note error" }, problem),
    !entries && !error && make("li", { className: "note waiting" }, "Loading…"),
    ...shown.map((entry) => itemOf(entry, picked.includes(entry))),
  );
}

/** @param {Props} props */
export function startPicker(props) {
  const narrow = matchMedia("(max-width: 44rem)");
  narrow.onchange = () => {
    shelf.open = !narrow.matches;
  };
  shelf.open = !narrow.matches;
  find("ask-add", HTMLButtonElement).onclick = () => chooseFiles({ multiple: true }, addFiles);
  startPaging("ask");
  const update = () => draw(props.default_generation_settings.n_ctx);
  library.addEventListener("change", update);
  update();
}
