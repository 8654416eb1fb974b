// Waits for the server, and for its key if it wants one.

import { call, hasKey, Refusal, useKey } from "./api.js";
import { find } from "./dom.js";
import { complaint } from "./format.js";

const RETRY_MS = 1000;

const banner = find("connection", HTMLElement);
const dialog = find("key-dialog", HTMLDialogElement);
const input = find("key", HTMLInputElement);
const error = find("key-error", HTMLElement);
const changeKey = find("change-key", HTMLButtonElement);

/**
 * Resolves once the server has taken a key, and never if the dialog is dismissed.
 * @returns {Promise<void>}
 */
function askForKey() {
  input.value = error.textContent = "";
  dialog.showModal();
  return new Promise((resolve) => {
    find("key-form", HTMLFormElement).onsubmit = async (event) => {
      event.preventDefault();
      try {
        await useKey(input.value.trim());
        dialog.close();
        resolve();
      } catch (failure) {
        const isWrong = failure instanceof Refusal && failure.status === 401;
        error.textContent = isWrong ? "The server does not know this key." : complaint(failure);
        input.select();
      }
    };
  });
}

/**
 * Resolves once the server answers.
 * @param {() => void} forget  Called when the key changes, as nothing of the last one's may stay.
 * @returns {Promise<Props>}
 */
export async function connect(forget) {
  find("key-cancel", HTMLButtonElement).onclick = () => dialog.close();
  changeKey.hidden = !hasKey();
  changeKey.onclick = async () => {
    await askForKey();
    forget();
    location.reload();
  };
  for (;;) {
    try {
      const props = await call("GET", "props");
      banner.textContent = "";
      return props;
    } catch (failure) {
      const status = failure instanceof Refusal ? failure.status : 0;
      if (status === 401) {
        banner.textContent = "This server needs an API key.";
        changeKey.hidden = false;
        await askForKey();
        forget();
      } else {
        banner.textContent = status === 503 ? "The model is loading…" : `${complaint(failure)} Trying again…`;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  }
}
