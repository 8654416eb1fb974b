// Names the model in the header. On a server with many, the user picks one there, and sees it load.

import { call, useModel } from "./api.js";
import { find, make, redraw } from "./dom.js";
import { complaint } from "./format.js";
import { recall, remember } from "./session.js";

const POLL_MS = 3000;
const LOADING_POLL_MS = 250;

const select = find("model-choice", HTMLSelectElement);
const progress = find("model-progress", HTMLProgressElement);
const banner = find("connection", HTMLElement);

/** @type {ListedModel[]} Those that may be able to chat. */
let models = [];
let chosen = "";
/** Whether the page is waiting for the chosen model. */
let isWaiting = false;
let problem = "";
/** @type {number | undefined} */
let timer;

/** @param {ListedModel} model */
function optionOf({ id, status }) {
  const note = status.failed ? "failed" : status.value;
  const label = note === "unloaded" ? id : `${id} (${note})`;
  return make("option", { value: id, disabled: note === "downloading" }, label);
}

/** @param {boolean} isLoading */
function notice(isLoading) {
  if (isLoading) return `Loading ${chosen}…`;
  if (models.length === 0)
    return "This server has no model to chat with. `reprise model pull` downloads one.";
  return chosen ? problem : "Choose a model, at the top of the page.";
}

/** Returns whether the chosen model is loading. */
function draw() {
  const status = models.find(({ id }) => id === chosen)?.status;
  const isLoading = isWaiting || status?.value === "loading";
  const prompt = !status && make("option", { value: "", disabled: true }, "Choose a model");
  redraw(select, prompt, ...models.map(optionOf));
  select.value = status ? chosen : "";
  progress.hidden = !isLoading;
  if (status?.progress?.value) progress.value = status.progress.value;
  else progress.removeAttribute("value");
  redraw(banner, notice(isLoading));
  return isLoading;
}

async function poll() {
  /** @type {{data: ListedModel[]} | null} */
  const list = document.hidden && models.length > 0 ? null : await call("GET", "models").catch(() => null);
  // A model that is not on the server's disk yet lists no capabilities.
  if (list) models = list.data.filter(({ capabilities: can }) => !can.length || can.includes("completion"));
  clearTimeout(timer);
  timer = setTimeout(poll, draw() ? LOADING_POLL_MS : POLL_MS);
}

/**
 * @param {string} name
 * @param {(props: Props) => void} loaded  Not called if the load fails, or another is chosen meanwhile.
 */
async function choose(name, loaded) {
  chosen = name;
  problem = "";
  isWaiting = true;
  useModel(name);
  remember("model", name);
  draw();
  poll();
  /** @type {Props | string} */
  const outcome = await call("GET", "props").catch(complaint);
  if (chosen !== name) return;
  isWaiting = false;
  if (typeof outcome === "string") problem = outcome;
  else loaded(outcome);
  await poll();
}

/**
 * Resolves once there is a model to use.
 * @param {Props} server
 * @param {(props: Props) => void} changed  Called when the user has picked another, and it is loaded.
 * @returns {Promise<Props>}
 */
export async function startModels(server, changed) {
  if (server.role !== "router") {
    find("model", HTMLElement).textContent = server.model_alias;
    return server;
  }
  select.hidden = false;
  await poll();
  return new Promise((resolve) => {
    let loaded = (/** @type {Props} */ props) => {
      loaded = changed;
      resolve(props);
    };
    select.onchange = () => choose(select.value, (props) => loaded(props));
    // Loading a model may unload one that others are using, so the page does not guess among several.
    const first =
      models.find(({ id }) => id === recall("model", "")) ??
      models.find(({ status }) => status.value === "loaded") ??
      (models.length === 1 ? models[0] : undefined);
    if (first) choose(first.id, (props) => loaded(props));
  });
}
