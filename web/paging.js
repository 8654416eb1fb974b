// The controls for a list of documents that is longer than a page.

import { find } from "./dom.js";
import { library } from "./library.js";

/**
 * Wires up a view's filter and its button for more. Both stay hidden while all documents fit on one page.
 * @param {string} view
 */
export function startPaging(view) {
  const filter = find(`${view}-filter`, HTMLInputElement);
  const more = find(`${view}-more`, HTMLButtonElement);
  filter.oninput = () => library.filter(filter.value);
  more.onclick = () => library.showMore();
  library.addEventListener("change", () => {
    if (filter !== document.activeElement) {
      filter.value = library.prefix;
      filter.hidden &&= !library.isPartial;
    }
    more.hidden = !library.hasMore;
  });
}
