// The conversation, and the box in which it goes on.

import { Conversations } from "./conversations.js";
import { find } from "./dom.js";
import { chooseFiles } from "./files.js";
import { complaint } from "./format.js";
import { startHistory } from "./history.js";
import { library } from "./library.js";
import { isPicture, PictureTray } from "./pictures.js";
import { scope } from "./scope.js";
import { recall, remember } from "./session.js";
import { answer, estimateSaving, newTurn } from "./turn.js";
import { TurnView } from "./turn-view.js";

/** @import { Conversation } from "./conversations.js" */
/** @import { Picture } from "./pictures.js" */
/** @import { Turn } from "./turn.js" */

const thread = find("thread", HTMLElement);
const composer = find("composer", HTMLFormElement);
const question = find("question", HTMLTextAreaElement);
const send = find("send", HTMLButtonElement);
const stop = find("stop", HTMLButtonElement);
const newChat = find("new-chat", HTMLButtonElement);
const attach = find("attach", HTMLButtonElement);

export const tray = new PictureTray(draw);

/** @type {Conversations} */
let saved;
/** The model's, in tokens. */
let context = 0;
let conversation = newConversation();

/** @type {AbortController | null} Of the answer that is coming. */
let running = null;

function newId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** @returns {Conversation} */
function newConversation() {
  return { id: newId(), savedAt: 0, turns: [] };
}

function hint() {
  if (library.entries?.length === 0)
    return "Add a document, and ask about it as often as you like. Or just chat.";
  if (scope.isPlain) return "This chat uses no documents.";
  return `Ask about ${scope.label}. Each answer shows the passages that it comes from.`;
}

function draw() {
  const { turns } = conversation;
  question.placeholder = scope.isPlain || scope.isPending ? "Ask a question" : `Ask about ${scope.label}`;
  find("welcome-hint", HTMLElement).textContent = scope.isPending ? "" : hint();
  find("welcome", HTMLElement).hidden = turns.length > 0;
  thread.hidden = newChat.hidden = turns.length === 0;
  stop.hidden = !running;
  send.hidden = !!running;
  send.disabled = question.value.trim() === "" || tray.isPending;
}

/**
 * @param {Conversation} changed
 * @param {string} [formerId]
 */
async function save(changed, formerId) {
  if (changed.turns.length === 0) return;
  const problem = await saved.save(changed.id, changed.turns, formerId).then(() => "", complaint);
  find("save-error", HTMLElement).textContent = problem && `This chat is not saved. ${problem}`;
}

/**
 * @param {string} text
 * @param {Picture[]} pictures
 */
async function ask(text, pictures) {
  const asked = conversation; // Another may be opened before the answer ends.
  const earlier = asked.turns;
  const turn = newTurn(text, pictures, earlier.at(-1));
  const view = new TurnView(turn, regenerate);
  const fields = scope.chatFields(context);
  asked.turns = [...earlier, turn];
  running = new AbortController();
  thread.append(view.element);
  draw();
  find("scroller", HTMLElement).scrollTop = 0;
  // With an id for each state, two tabs that go on with one conversation both keep their turns.
  const formerId = asked.id;
  asked.id = newId();
  remember("conversation", asked.id);
  save(asked, formerId);

  await answer(turn, { earlier, fields, signal: running.signal, changed: () => view.draw() });
  save(asked);
  running = null;
  if (document.activeElement === stop) question.focus();
  draw();
  find("announcer", HTMLElement).textContent = turn.text;
  const read = turn.search?.sources.map(({ document }) => document) ?? fields.document ?? [];
  library.update([...new Set(read)]);
  turn.savedMs = await estimateSaving(turn);
  view.draw();
}

function regenerate() {
  if (running || scope.isPending) return;
  const last = conversation.turns.pop();
  thread.lastElementChild?.remove();
  if (last) ask(last.question, last.pictures);
  stop.focus();
}

/** @param {Conversation} next */
function show(next) {
  running?.abort();
  conversation = next;
  remember("conversation", next.id);
  for (const turn of next.turns) if (turn.state === "open") turn.state = "stopped";
  thread.replaceChildren(...next.turns.map((turn) => new TurnView(turn, regenerate).element));
  tray.take();
  draw();
}

/** @param {Conversation} next */
function resume(next) {
  show(next);
  scope.choice = next.turns.at(-1)?.about.choice ?? "all";
  question.focus();
}

/** @param {string} id  Of a conversation that is being deleted. */
function forget(id) {
  if (id !== conversation.id) return;
  conversation.turns = []; // Or an answer that is still coming would save it again.
  show(newConversation());
}

/** @param {Props} props  Of the model that answers from now on. */
export function adaptChat(props) {
  context = props.default_generation_settings.n_ctx;
  tray.isUsable = props.modalities.vision;
  attach.hidden = !tray.isUsable;
}

/** @param {Props} props */
export async function startChat(props) {
  saved = new Conversations(props.tenant);
  startHistory(saved, { open: resume, forget });
  adaptChat(props);
  attach.onclick = () => chooseFiles({ multiple: true, accept: "image/*" }, (files) => tray.add(files));
  question.onpaste = (event) => {
    const types = event.clipboardData?.types ?? [];
    const pictures = [...(event.clipboardData?.files ?? [])].filter(isPicture);
    // An office program offers a picture of the text that was copied, beside the text itself.
    if (pictures.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    tray.add(pictures);
  };
  composer.onsubmit = async (event) => {
    event.preventDefault();
    if (scope.isPending) await library.listed;
    const text = question.value.trim();
    if (running || !text || scope.isPending || tray.isPending) return;
    question.value = "";
    question.focus();
    ask(text, tray.take());
  };
  question.oninput = draw;
  question.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  };
  find("view-ask", HTMLElement).onkeydown = (event) => {
    if (event.key === "Escape") running?.abort();
  };
  stop.onclick = () => running?.abort();
  newChat.onclick = () => {
    show(newConversation());
    question.focus();
  };
  addEventListener("pagehide", () => running && save(conversation));
  scope.addEventListener("change", draw);
  show((await saved.load(recall("conversation", "")).catch(() => null)) ?? conversation);
}
