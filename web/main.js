// Starts the views, and shows the one that the address names.

import { clearChat, startChat, tray } from "./ask.js";
import { refreshCache, startCache } from "./cache.js";
import { connect } from "./connection.js";
import { startDocuments } from "./documents.js";
import { find } from "./dom.js";
import { acceptDrops } from "./files.js";
import { library } from "./library.js";
import { startPicker } from "./picker.js";
import { isPicture } from "./pictures.js";
import { addFiles } from "./uploads.js";

const links = [...document.querySelectorAll("a")];

/** Returns its name. */
function showView() {
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    find(`view-${link.hash.slice(1)}`, HTMLElement).hidden = link !== current;
  }
  document.title = `${current.textContent} · Reprise`;
  return current.hash.slice(1);
}

function enterView() {
  if (showView() === "cache") refreshCache();
  else library.refresh();
}

const props = await connect(() => {
  clearChat();
  library.pickNone();
});
find("model", HTMLElement).textContent = props.model_alias;
startPicker(props);
startChat(props);
startDocuments();
startCache();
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
if (matchMedia("(pointer: fine)").matches) find("question", HTMLElement).focus();
