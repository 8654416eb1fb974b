// Starts the views, and shows the one that the address names.

import { adaptChat, startChat, tray } from "./ask.js";
import { refreshCache, startCache } from "./cache.js";
import { connect } from "./connection.js";
import { startDocuments } from "./documents.js";
import { find } from "./dom.js";
import { startEach } from "./each.js";
import { acceptDrops } from "./files.js";
import { library } from "./library.js";
import { startModels } from "./models.js";
import { showPicker, startPicker } from "./picker.js";
import { isPicture } from "./pictures.js";
import { scope } from "./scope.js";
import { startSearch } from "./search.js";
import { remember } from "./session.js";
import { addFiles } from "./uploads.js";
import { startViewer } from "./viewer.js";

const links = [...document.querySelectorAll("a")];
const workspace = find("workspace", HTMLElement);

/** Returns its name. */
function showView() {
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    find(`view-${link.hash.slice(1)}`, HTMLElement).hidden = link !== current;
  }
  workspace.hidden = !workspace.querySelector(":scope > section:not([hidden])");
  showPicker(current.hash === "#ask");
  document.title = `${current.textContent} · Reprise`;
  return current.hash.slice(1);
}

function enterView() {
  if (showView() === "cache") refreshCache();
  else library.refresh();
  // On a touch screen, this would bring the keyboard up over the view.
  const field = workspace.querySelector("section:not([hidden]) :is(input, textarea)");
  if (field instanceof HTMLElement && matchMedia("(pointer: fine)").matches) field.focus();
}

const server = await connect(() => {
  scope.choice = "all";
  remember("each", null);
});
const props = await startModels(server, (next) => {
  adaptChat(next);
  enterView(); // Tokens, and what is cached, differ by model.
});
startPicker();
startViewer();
startSearch();
startEach();
startDocuments();
startCache();
await startChat(props);
acceptDrops((files) => {
  const pictures = files.filter(isPicture);
  const documents = files.filter((file) => !isPicture(file));
  if (pictures.length > 0) {
    location.hash = "ask";
    tray.add(pictures);
  }
  if (documents.length === 0) return;
  if (showView() === "cache") location.hash = "documents";
  find("shelf", HTMLDetailsElement).open = true;
  addFiles(documents);
});
addEventListener("hashchange", enterView);
enterView();
