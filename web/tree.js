// The picture of the prefix tree: a row for each branch, with a bar over the tokens that it spans.

import { make, measured } from "./dom.js";
import { count, number, visible } from "./format.js";

const SAMPLE_TOKENS = 24;

/** @typedef {{branch: Branch, depth: number, rise: number, isShared: boolean}} Row */

/**
 * Each branch, followed by those that grow from it.
 * @param {Branch[]} tree
 */
function rowsOf(tree) {
  const children = Map.groupBy(tree.keys(), (index) => tree[index].parent);
  /** @type {Row[]} */
  const rows = [];
  /** @type {(parent: number | null, depth: number) => void} */
  const addChildren = (parent, depth) => {
    const above = rows.length - 1;
    for (const index of children.get(parent) ?? []) {
      const rise = parent === null ? 0 : rows.length - above;
      const branch = tree[index];
      rows.push({ branch, depth, rise, isShared: children.has(index) || branch.truncated });
      addChildren(index, depth + 1);
    }
  };
  addChildren(null, 0);
  return rows;
}

/**
 * @param {Row} row
 * @param {number} longest
 */
function itemOf({ branch, depth, rise, isShared }, longest) {
  const { begin, end, text, documents, checkpoints, pins } = branch;
  const marks = checkpoints > 0 ? `, ${count(checkpoints, "checkpoint")}` : "";
  const sample = make(
    "span",
    { className: "sample clipped" },
    ...documents.map((id) => make("span", { className: "badge good" }, id)),
    pins > 0 && make("span", { className: "badge" }, count(pins, "pin")),
    visible(text) + (end - begin > SAMPLE_TOKENS ? "…" : ""),
  );
  const limb = make("div", { className: isShared ? "limb shared" : "limb" });
  const item = make(
    "li",
    { ariaLevel: String(depth + 1), title: `Tokens ${number(begin)} to ${number(end)}${marks}\n${text}…` },
    sample,
    make("div", {}, limb),
    make("span", { className: "note" }, number(end - begin)),
  );
  return measured(item, { depth, rise, begin: begin / longest, length: (end - begin) / longest });
}

/** @param {Branch[]} tree */
export function treeOf(tree) {
  if (tree.length === 0) {
    return make(
      "p",
      { className: "empty" },
      "Nothing is in RAM. A prompt on disk comes here when it is next used.",
    );
  }
  const longest = Math.max(...tree.map(({ end }) => end));
  const items = rowsOf(tree).map((row) => itemOf(row, longest));
  const omission = tree.some(({ truncated }) => truncated)
    ? " Only the branches nearest the root are shown."
    : "";
  return make(
    "div",
    {},
    make("ul", { className: "branches", ariaLabel: "Branches, each with its tokens" }, ...items),
    make("p", { className: "scale note" }, `The longest prompt has ${count(longest, "token")}.${omission}`),
  );
}
