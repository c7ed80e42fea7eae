import { h } from "./dom.js";
import { compact, number } from "./format.js";

/** Bars are {label, value}. Under them stand the first and the last label. */
export function bars(title, listed, { tone, ends = [listed[0].label, listed.at(-1).label], isSmall } = {}) {
  const most = Math.max(...listed.map((bar) => bar.value), 1);
  const told = listed.filter((bar) => bar.value).map((bar) => `${bar.label}: ${number(bar.value)}`);
  const draw = ({ label, value }) =>
    h(".bar", { title: `${label}: ${number(value)}` }, h("span", { class: value ? null : "none", style: { height: `${(100 * value) / most}%` } }));
  return h(
    ".chart",
    { class: [tone, isSmall && "small"].filter(Boolean).join(" "), role: "img", "aria-label": `${title}. ${told.join("; ") || "None"}.` },
    !isSmall && h(".scale", h("span", told.length ? compact(most) : ""), h("span", "0")),
    h(".bars", listed.map(draw)),
    h(".ends", ends.map((text) => h("span", text))),
  );
}
