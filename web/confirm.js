import { find } from "./dom.js";

const dialog = find("confirm-dialog", HTMLDialogElement);
let lastQuestion = Promise.resolve(false);

/**
 * Asks before something is lost for good. Questions wait their turn.
 * @param {string} title
 * @param {string} text
 * @param {string} verb  On the button that agrees.
 */
export function confirmLoss(title, text, verb) {
  lastQuestion = lastQuestion.then(() => {
    find("confirm-title", HTMLElement).textContent = title;
    find("confirm-text", HTMLElement).textContent = text;
    find("confirm-yes", HTMLElement).textContent = verb;
    dialog.returnValue = "";
    dialog.showModal();
    return new Promise((resolve) => {
      dialog.onclose = () => resolve(dialog.returnValue === "yes");
    });
  });
  return lastQuestion;
}
