// The pictures that wait for a question, and how they are shown.

import { find, make, quietButton, redraw } from "./dom.js";
import { complaint } from "./format.js";

/** @typedef {{name: string, url: string}} Picture  `url` is a data: URL. */

/** The server reads these, so they are sent as they are. */
const NATIVE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/bmp"];

const NO_PROJECTOR =
  "This model takes no pictures, as it has no projector. Start the server with a vision model, and with --mmproj if its projector does not come with it.";

/**
 * An SVG file is text, and makes a document.
 * @param {File} file
 */
export function isPicture({ type }) {
  return type.startsWith("image/") && type !== "image/svg+xml";
}

/** @param {Picture} picture */
export function thumbnail({ name, url }) {
  return make("img", { src: url, alt: name });
}

/**
 * Converts any other format that the browser reads, such as WebP, to PNG.
 * @param {File} file
 * @returns {Promise<string>}
 */
async function dataUrlOf(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} cannot be read as a picture: convert it to PNG or JPEG`);
  });
  if (!NATIVE_TYPES.includes(file.type)) {
    const canvas = make("canvas", { width: bitmap.width, height: bitmap.height });
    canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
    return canvas.toDataURL();
  }
  const reader = new FileReader();
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

export class PictureTray {
  /** @type {Picture[]} */
  #pictures = [];
  #reading = 0;
  #list = find("pictures", HTMLElement);
  #error = find("picture-error", HTMLElement);
  #changed;

  /** Whether the model has a projector. */
  isUsable = false;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
  }

  /** Whether a question would go without a picture that is still being read. */
  get isPending() {
    return this.#reading > 0;
  }

  /** @param {File[]} files */
  async add(files) {
    this.#error.textContent = this.isUsable ? "" : NO_PROJECTOR;
    if (!this.isUsable) return;
    this.#reading++;
    this.#changed();
    for (const file of files) {
      try {
        const url = await dataUrlOf(file);
        this.#pictures.push({ name: file.name, url });
      } catch (failure) {
        this.#error.textContent = complaint(failure);
      }
    }
    this.#reading--;
    this.#draw();
  }

  /** Empties the tray, and returns what was in it. */
  take() {
    const pictures = this.#pictures;
    this.#pictures = [];
    this.#error.textContent = "";
    this.#draw();
    return pictures;
  }

  #draw() {
    const items = this.#pictures.map((picture, index) =>
      make(
        "li",
        {},
        thumbnail(picture),
        quietButton("×", `Remove picture ${index + 1}, ${picture.name}`, () => {
          this.#pictures.splice(index, 1);
          this.#draw();
        }),
      ),
    );
    redraw(this.#list, ...items);
    this.#changed();
  }
}
