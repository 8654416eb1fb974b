// The list beside the chat, the search and Ask each, in which the user picks their documents.

import { find, linkButton, make, redraw } from "./dom.js";
import { chooseFiles } from "./files.js";
import { count } from "./format.js";
import { library, standingOf } from "./library.js";
import { Listing } from "./listing.js";
import { scope } from "./scope.js";
import { addFiles } from "./uploads.js";

/** @import { Item } from "./listing.js" */

const shelf = find("shelf", HTMLDetailsElement);
const all = find("scope-all", HTMLButtonElement);
const none = find("scope-none", HTMLButtonElement);
const listing = new Listing("picker", draw);

/**
 * @param {Item} item
 * @param {Set<Entry>} picked
 */
function itemOf(item, picked) {
  const { name, isFolder, entries } = item;
  const chosen = entries.filter((entry) => picked.has(entry)).length;
  const isWhole = chosen === entries.length;
  const box = make("input", {
    type: "checkbox",
    name: isFolder ? name : entries[0].id,
    defaultChecked: isWhole,
    indeterminate: chosen > 0 && !isWhole,
    onchange: () => scope.pick(item.entries, !isWhole),
  });
  if (!isFolder) {
    const facts = `${count(entries[0].tokens, "token")} · ${standingOf(entries[0])}`;
    const title = make("span", { className: "clipped", title: name }, name);
    return make(
      "li",
      {},
      make("label", { className: "item" }, box, title, make("span", { className: "note" }, facts)),
    );
  }
  box.ariaLabel = `Everything in ${name}`;
  const open = linkButton(name, `Open ${name}`, () => listing.enter(item));
  open.classList.add("folder", "clipped");
  const facts = `${chosen > 0 && !isWhole ? `${chosen} of ` : ""}${count(entries.length, "document")}`;
  return make("li", { className: "item" }, box, open, make("span", { className: "note" }, facts));
}

function draw() {
  const { entries, error } = library;
  const { picked, choice } = scope;
  const total = entries?.length ?? 0;
  find("picked", HTMLElement).textContent =
    total === 0
      ? ""
      : `${picked.length > 0 ? `${picked.length} picked of` : ""} ${total.toLocaleString("en")}`;
  find("scopes", HTMLElement).hidden = total === 0;
  // Only a chat can do without documents.
  all.ariaPressed = String(choice === "all" || (choice === "none" && none.hidden));
  none.ariaPressed = String(choice === "none");
  const items = listing.items();
  const pickedSet = new Set(picked);
  redraw(
    find("picker", HTMLElement),
    error !== "" && make("li", { className: "note error" }, error),
    !entries && !error && make("li", { className: "note waiting" }, "Loading…"),
    total > 0 && items.length === 0 && make("li", { className: "note empty" }, "No name has that in it."),
    ...items.map((item) => itemOf(item, pickedSet)),
  );
}

/** @param {boolean} isChat  Whether the view beside it is the chat. */
export function showPicker(isChat) {
  none.hidden = !isChat;
  draw();
}

export function startPicker() {
  const narrow = matchMedia("(max-width: 44rem)");
  narrow.onchange = () => {
    shelf.open = !narrow.matches;
  };
  shelf.open = !narrow.matches;
  find("ask-add", HTMLButtonElement).onclick = () => chooseFiles({ multiple: true }, addFiles);
  all.onclick = () => {
    scope.choice = "all";
  };
  none.onclick = () => {
    scope.choice = "none";
  };
  scope.addEventListener("change", draw);
}
