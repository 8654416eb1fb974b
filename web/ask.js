// The conversation, and the box in which it goes on.

import { find } from "./dom.js";
import { chooseFiles } from "./files.js";
import { count } from "./format.js";
import { library } from "./library.js";
import { isPicture, PictureTray } from "./pictures.js";
import { recall, remember } from "./session.js";
import { answer, estimateSaving, newTurn } from "./turn.js";
import { TurnView } from "./turn-view.js";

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

let turns = recall("turns", /** @type {Turn[]} */ ([]));

/** @type {AbortController | null} Of the answer that is coming. */
let running = null;

function draw() {
  const { picked, entries } = library;
  const subject = picked.length === 1 ? picked[0].id : count(picked.length, "document");
  question.placeholder = picked.length > 0 ? `Ask about ${subject}` : "Ask a question";
  find("welcome-hint", HTMLElement).textContent =
    picked.length > 0
      ? `Ask what you like about ${subject}. What has been read is kept for the next question.`
      : `${entries?.length ? "Pick or add" : "Add"} a document, and ask about it as often as you like. Or just chat.`;
  find("welcome", HTMLElement).hidden = turns.length > 0;
  thread.hidden = newChat.hidden = turns.length === 0;
  stop.hidden = !running;
  send.hidden = !!running;
  send.disabled = question.value.trim() === "" || library.isPickPending || tray.isPending;
}

function save() {
  if (remember("turns", turns)) return;
  // A photo or two can fill the storage, and the words matter more.
  const namesOnly = turns.map((turn) => ({
    ...turn,
    pictures: turn.pictures?.map(({ name }) => ({ name, url: "" })),
  }));
  remember("turns", namesOnly);
}

/**
 * @param {string} text
 * @param {Picture[]} [pictures]
 */
async function ask(text, pictures) {
  const { picked } = library;
  const turn = { ...newTurn(text, picked, turns.at(-1)), pictures };
  const view = new TurnView(turn, regenerate);
  const earlier = turns;
  turns = [...earlier, turn];
  running = new AbortController();
  thread.append(view.element);
  draw();
  find("scroller", HTMLElement).scrollTop = 0;

  const documents = picked.map(({ id }) => id);
  await answer(turn, { earlier, documents, signal: running.signal, changed: () => view.draw() });
  running = null;
  if (document.activeElement === stop) question.focus();
  draw();
  find("announcer", HTMLElement).textContent = turn.text;
  library.refresh();
  turn.savedMs = await estimateSaving(turn);
  view.draw();
}

function regenerate() {
  if (library.isPickPending) return;
  const last = turns.pop();
  thread.lastElementChild?.remove();
  if (last) ask(last.question, last.pictures);
  stop.focus();
}

export function clearChat() {
  running?.abort();
  turns = [];
  thread.replaceChildren();
  tray.take();
  save();
  draw();
}

/** @param {Props} props */
export function startChat(props) {
  tray.isUsable = props.modalities.vision;
  attach.hidden = !tray.isUsable;
  attach.onclick = () => chooseFiles({ multiple: true, accept: "image/*" }, (files) => tray.add(files));
  question.onpaste = (event) => {
    const types = event.clipboardData?.types ?? [];
    const pictures = [...(event.clipboardData?.files ?? [])].filter(isPicture);
    // An office program offers a picture of the text that was copied, beside the text itself.
    if (pictures.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    tray.add(pictures);
  };
  for (const turn of turns) {
    if (turn.state === "open") turn.state = "stopped";
    thread.append(new TurnView(turn, regenerate).element);
  }
  composer.onsubmit = (event) => {
    event.preventDefault();
    const text = question.value.trim();
    if (running || !text || library.isPickPending || tray.isPending) return;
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
    clearChat();
    question.focus();
  };
  addEventListener("pagehide", save);
  library.addEventListener("change", draw);
  draw();
}
