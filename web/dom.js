// Builds elements. Strings always become text, never markup.

/** @typedef {Node | string | false} Child  `false` stands for nothing. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== false));
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/**
 * An element of index.html.
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return element;
}

/**
 * Gives an element numbers for the style sheets to draw with.
 * @template {HTMLElement} Kind
 * @param {Kind} element
 * @param {Record<string, number>} numbers
 */
export function measured(element, numbers) {
  for (const [name, value] of Object.entries(numbers)) element.style.setProperty(`--${name}`, String(value));
  return element;
}

/**
 * @param {number} part
 * @param {number} whole
 * @param {string} [variant]
 */
export function bar(part, whole, variant = "") {
  const share = whole > 0 ? Math.min(part / whole, 1) : 0;
  return measured(make("span", { className: `bar ${variant}` }), { share });
}

/**
 * A button of little weight. Its `name` must tell it from the others in its view.
 * @param {string} label
 * @param {string} name
 * @param {() => unknown} onclick
 */
export function quietButton(label, name, onclick) {
  return make("button", { type: "button", className: "quiet", ariaLabel: name, name, onclick }, label);
}

/**
 * The same, for a name that opens something.
 * @type {typeof quietButton}
 */
export function linkButton(label, name, onclick) {
  return Object.assign(quietButton(label, name, onclick), { className: "link" });
}

/**
 * Replaces the children of `parent`, unless they are as before. Focus stays on the control of the same name.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function redraw(parent, ...children) {
  const fresh = [...make("div", {}, ...children).childNodes];
  const old = parent.childNodes;
  if (fresh.length === old.length && fresh.every((node, index) => node.isEqualNode(old[index]))) return;
  const focused = parent.contains(document.activeElement) && document.activeElement?.getAttribute("name");
  parent.replaceChildren(...fresh);
  const heir = focused && parent.querySelector(`[name="${CSS.escape(focused)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}
