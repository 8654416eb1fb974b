// The dialog that lists the saved conversations.

import { confirmLoss } from "./confirm.js";
import { find, make, quietButton, redraw } from "./dom.js";
import { complaint, count, moment } from "./format.js";

/** @import { Conversation, Conversations } from "./conversations.js" */

/** @typedef {{open: (conversation: Conversation) => void, forget: (id: string) => void}} Chat */

const dialog = find("history", HTMLDialogElement);
const list = find("history-list", HTMLElement);
const close = find("history-close", HTMLButtonElement);

/**
 * @param {Conversation} conversation
 * @param {Conversations} saved
 * @param {Chat} chat
 */
function itemOf(conversation, saved, chat) {
  const { id, savedAt, turns } = conversation;
  const title = turns[0].question;
  const subjects = [...new Set(turns.map(({ about }) => about.label))].join("; ");
  const open = () => {
    dialog.close();
    chat.open(conversation);
  };
  const remove = async () => {
    if (!(await confirmLoss("Delete this chat?", title.slice(0, 200), "Delete"))) return;
    chat.forget(id);
    await saved.remove(id);
    await draw(saved, chat);
    close.focus();
  };
  return make(
    "li",
    {},
    make(
      "button",
      { type: "button", name: id, onclick: open },
      make("span", { className: "clipped" }, title),
      make(
        "span",
        { className: "note clipped" },
        `${moment(savedAt)} · ${count(turns.length, "question")} · ${subjects}`,
      ),
    ),
    quietButton("Delete", `Delete ${title.slice(0, 200)}`, remove),
  );
}

/**
 * @param {Conversations} saved
 * @param {Chat} chat
 */
async function draw(saved, chat) {
  try {
    const items = (await saved.list()).map((conversation) => itemOf(conversation, saved, chat));
    list.replaceChildren(
      ...(items.length > 0 ? items : [make("li", { className: "empty" }, "No chats yet.")]),
    );
  } catch (failure) {
    redraw(list, make("li", { className: "error" }, `This browser keeps no chats. ${complaint(failure)}`));
  }
}

/**
 * @param {Conversations} saved
 * @param {Chat} chat
 */
export function startHistory(saved, chat) {
  close.onclick = () => dialog.close();
  find("show-history", HTMLButtonElement).onclick = async () => {
    await draw(saved, chat);
    dialog.showModal();
  };
}
