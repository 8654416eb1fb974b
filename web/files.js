// Takes files from the user: by the system's dialog, or dropped on the window.

import { find, make } from "./dom.js";

/**
 * @param {{multiple: boolean, accept?: string}} options
 * @param {(files: File[]) => void} take  Not called if none is chosen.
 */
export function chooseFiles({ multiple, accept = "" }, take) {
  const input = make("input", { type: "file", multiple, accept });
  input.onchange = () => input.files?.length && take([...input.files]);
  input.click();
}

/** @param {(files: File[]) => void} take */
export function acceptDrops(take) {
  const hint = find("drop-hint", HTMLElement);
  let depth = 0; // Each element that the pointer crosses sends an enter and a leave.

  /**
   * @param {"dragenter" | "dragover" | "dragleave" | "drop"} type
   * @param {(files: File[]) => void} handle
   */
  const listen = (type, handle) =>
    addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      handle([...event.dataTransfer.files]);
      hint.hidden = depth <= 0;
    });
  listen("dragenter", () => depth++);
  listen("dragover", () => {});
  listen("dragleave", () => depth--);
  listen("drop", (files) => {
    depth = 0;
    take(files);
  });
}
