// What the pages are made of.

import { use } from "./api.js";
import { h } from "./dom.js";
import { message, number, words } from "./format.js";
import { icon } from "./icons.js";
import { here, query } from "./router.js";

const TONES = {
  good: ["loaded", "completed", "validated"],
  busy: ["running"],
  warn: ["waiting", "late", "stale"],
  bad: ["failed", "completedWithError"],
};
const LABELS = { completedWithError: "Completed with error", waiting: "Needs approval", duplicate: "Already loaded" };

export function badge(status, label = LABELS[status] ?? words(status)) {
  return h("span.badge", { class: Object.keys(TONES).find((tone) => TONES[tone].includes(status)) }, label);
}

export function button(label, onclick, { kind, picture, ...props } = {}) {
  return h("button.button", { type: "button", class: kind, onclick, ...props }, picture && icon(picture), label);
}

export function linkButton(label, href, { kind, picture, ...props } = {}) {
  return h("a.button", { href, class: kind, ...props }, picture && icon(picture), label);
}

/** Items are [label, a handler or a download's address]. */
export function menu(label, items, { id, picture = "more", showLabel = false }) {
  const close = (event) => event.currentTarget.hidePopover();
  const place = ({ currentTarget: list, newState }) => {
    if (newState !== "open") return;
    const { right, bottom, top } = list.previousElementSibling.getBoundingClientRect();
    const isLow = bottom > innerHeight - 240;
    const edges = [isLow ? "auto" : bottom + 4, Math.min(innerWidth - right, innerWidth - 210), isLow ? innerHeight - top + 4 : "auto"];
    positions.set(id, `${edges.map((edge) => (edge === "auto" ? edge : `${edge}px`)).join(" ")} auto`);
  };
  const item = ([text, action]) =>
    typeof action === "string" ? h("a", { href: action, download: "" }, text) : h("button", { type: "button", onclick: action }, text);
  const shown = items.filter(Boolean);
  return (
    shown.length > 0 &&
    h(
      "span",
      button(showLabel && label, null, { picture, kind: !showLabel && "quiet", popovertarget: id, "aria-label": label }),
      h(".menu", { id, popover: "auto", style: { inset: positions.get(id) ?? "auto" }, onbeforetoggle: place, onclick: close }, shown.map(item)),
    )
  );
}
const positions = new Map();

export function pageHeader(title, { trail = [], status, note, actions } = {}) {
  document.title = `${title} · Forebay`;
  return h(
    "header.page-header",
    h(
      "",
      trail.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, trail.map(([text, href]) => [h("a", { href }, text), icon("chevron")])),
      h(".title", h("h1", { tabindex: -1 }, title), status),
      note && h("p.muted", note),
    ),
    h(".actions", actions),
  );
}

export function card(title, ...content) {
  const [text, ...tools] = [title].flat();
  return h("section.card", text && h("header", h("h2", text), h(".actions", tools)), content);
}

export function empty(picture, title, advice, ...actions) {
  return h(".empty", icon(picture), h("p.lead", title), h("p.muted", advice), h(".actions", actions));
}

export function notice(tone, text, ...actions) {
  return h(
    ".notice",
    { class: tone, role: tone === "bad" ? "alert" : null },
    icon({ good: "check", info: "info" }[tone] ?? "alert"),
    h(".words", typeof text === "string" ? message(text) : text),
    h(".actions", actions),
  );
}

/** Draws a resource's data once it is there. */
export function loaded(resource, draw) {
  if (resource.error) return notice("bad", resource.error.message);
  return resource.data === undefined ? h(".skeleton", { role: "status", "aria-label": "Loading" }) : draw(resource.data);
}

export function facts(pairs) {
  const given = pairs.filter((pair) => pair && pair[1] != null && pair[1] !== false && pair[1] !== "");
  return h("dl.facts", given.map(([name, value]) => h("", h("dt", name), h("dd", value))));
}

export function figures(triples) {
  return h("dl.figures", triples.map(([name, value, tone]) => h("", h("dt", name), h("dd", { class: value ? tone : null }, number(value)))));
}

/** Each column is [heading, a function of the row, an optional class]. */
export function table(label, columns, rows) {
  const shown = columns.filter(Boolean);
  const heading = ([text, , kind]) => h("th", { scope: "col", class: kind }, kind === "tools" ? h("span.unseen", text) : text);
  const cells = (row, at) => shown.map(([, cell, kind]) => h("td", { class: kind }, cell(row, at)));
  return h(
    ".scroller",
    { tabindex: 0, role: "group", "aria-label": label },
    h("table", h("thead", h("tr", shown.map(heading))), h("tbody", rows.map((row, at) => h("tr", cells(row, at))))),
  );
}

/** Tabs are [name, label]. The address keeps the one that is chosen. */
export function tabs(listed, link = (name) => `${location.pathname}?tab=${name}`) {
  const shown = listed.filter(Boolean);
  const [chosen] = shown.find(([name]) => name === query().tab) ?? shown[0];
  const links = shown.map(([name, label]) => h("a", { href: link(name), "aria-current": name === chosen ? "page" : null }, label));
  return [chosen, h("nav.tabs", { "aria-label": "Sections" }, links)];
}

/** Links that choose one value of a parameter of the address. */
export function choices(label, parameter, options, chosen) {
  const link = ([value, text]) => h("a", { href: here({ [parameter]: value }), "aria-current": value === chosen ? "true" : null }, text);
  return h(".choices", { role: "group", "aria-label": label }, options.map(link));
}

/** A list that the API gives in pages. The way back is remembered for as long as the query is the same. */
export class Pager {
  constructor(size = 50) {
    Object.assign(this, { size, cursors: [] });
  }

  draw(url, asked, options, drawItems) {
    const key = JSON.stringify([url, asked]);
    if (key !== this.key) Object.assign(this, { key, cursors: [], last: undefined });
    const page = use(url, { ...asked, limit: this.size, cursor: this.cursors.at(-1) }, options);
    // The page before stays until the next is there, so that the buttons keep the focus.
    const isReady = page.data !== undefined;
    if (isReady) this.last = page.data;
    return loaded({ error: page.error, data: this.last }, ({ items, next }) => {
      const first = this.cursors.length * this.size;
      const turn = (label, isPossible, change) => button(label, () => isReady && isPossible && change(), { "aria-disabled": !isPossible });
      return h(
        "",
        drawItems(items),
        (next || first > 0) &&
          h(
            ".pager",
            h("span.muted", `${number(first + 1)}–${number(first + items.length)}`),
            turn("Previous page", first > 0, () => this.cursors.pop()),
            turn("Next page", Boolean(next), () => this.cursors.push(next)),
          ),
      );
    });
  }
}

export function meter(label, done, total) {
  const share = total ? Math.min(done / total, 1) : 0;
  const aria = { role: "progressbar", "aria-label": label, "aria-valuenow": Math.round(100 * share) };
  return h(".meter", aria, h("span", { style: { width: `${100 * share}%` } }));
}

export const cell = (value) => (value == null ? h("span.null", "null") : h("span.value", value));
