// The address: which page is on show, and the part of its state that a link can carry.

import { withQuery } from "./api.js";
import { redraw } from "./dom.js";

const ROOT = "/console/";

/** to`datasets/${name}` */
export const to = (parts, ...values) => ROOT + String.raw(parts, ...values.map(encodeURIComponent));

export const segments = () => location.pathname.slice(ROOT.length).split("/").filter(Boolean).map(decoded);

// Unlike decodeURIComponent, this takes a stray percent sign as itself.
const decoded = (text) => new URLSearchParams(`=${text.replace(/[+&]/g, encodeURIComponent)}`).get("");

export const query = () => Object.fromEntries(new URLSearchParams(location.search));

/** A link to this page with another query. */
export const here = (changes) => withQuery(location.pathname, { ...query(), ...changes });

export function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  redraw();
}

addEventListener("popstate", redraw);
addEventListener("click", (event) => {
  const link = event.target.closest?.("a[href]");
  const isPlain = !(event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.defaultPrevented);
  if (link && isPlain && link.getAttribute("href").startsWith(ROOT)) {
    event.preventDefault();
    go(link.href);
  }
});
