// Controls that read and write one property of a plain object. An empty one leaves it out.

import { parseExactly } from "./api.js";
import { h } from "./dom.js";
import { message } from "./format.js";
import { button } from "./widgets.js";

function put(values, name, value) {
  if (value === "" || value === false || value?.length === 0) delete values[name];
  else values[name] = value;
}

export function field(label, control, hint) {
  return h(".field", h("label", h("span", label), control), hint && h("small", message(hint)));
}

export function input(values, name, { onchange, ...props } = {}) {
  const oninput = (event) => put(values, name, event.target.value);
  return h("input", { type: "text", autocomplete: "off", spellcheck: "false", value: String(values[name] ?? ""), oninput, onchange, ...props });
}

export function select(values, name, options, { onchange, ...props } = {}) {
  const pairs = options.map((each) => (Array.isArray(each) ? each : [each, each]));
  const value = String(values[name] ?? pairs[0]?.[0] ?? "");
  if (!pairs.some(([each]) => each === value)) pairs.push([value, value]);
  const choose = (event) => (put(values, name, event.target.value), onchange?.(event));
  return h("select", { value, onchange: choose, ...props }, pairs.map(([each, text]) => h("option", { value: each }, text)));
}

export function checkbox(values, name, { onchange, ...props } = {}) {
  const toggle = (event) => (put(values, name, event.target.checked), onchange?.(event));
  return h("input", { type: "checkbox", checked: Boolean(values[name]), onchange: toggle, ...props });
}

export function area(values, name, props) {
  const oninput = (event) => put(values, name, event.target.value);
  return h("textarea", { rows: 6, spellcheck: "false", value: values[name] ?? "", oninput, ...props });
}

export const tick = (label, control, hint) => h(".field", h("label.tick", control, h("span", label)), hint && h("small", message(hint)));

export const row = (...fields) => h(".field-row", fields);

// What was typed for a value that is not itself text, for as long as its object lives.
const typed = new WeakMap();

function asText(tag, values, name, write, read, props) {
  if (!typed.has(values)) typed.set(values, {});
  const texts = typed.get(values);
  texts[name] ??= values[name] === undefined ? "" : write(values[name]);
  function oninput({ target }) {
    texts[name] = target.value;
    try {
      put(values, name, target.value.trim() && read(target.value));
      target.setCustomValidity("");
    } catch (error) {
      target.setCustomValidity(error.message);
    }
  }
  return h(tag, { spellcheck: "false", autocomplete: "off", value: texts[name], oninput, ...props });
}

const split = (mark) => (text) => text.split(mark).map((each) => each.trim()).filter(Boolean);

export const commaList = (values, name, props) => asText("input", values, name, (list) => list.join(", "), split(","), { type: "text", ...props });

// A line break within an item shows as a sign, for a comment in SQL ends at it.
const writeLines = (list) => list.map((each) => each.trim().replaceAll("\n", "⏎")).join("\n");
const readLines = (text) => split("\n")(text).map((each) => each.replaceAll("⏎", "\n"));

export const lineList = (values, name, props) =>
  asText("textarea", values, name, writeLines, readLines, { rows: 3, ...props });

export const json = (values, name, props) =>
  asText("textarea", values, name, (value) => JSON.stringify(value, null, 2), parseExactly, { rows: 6, ...props });

/** A list of objects, each drawn as a row of controls by `draw(item, label)`. */
export function repeated(legend, noun, items, draw, fresh = () => ({})) {
  const line = (item, at) =>
    h(
      ".repeat",
      { key: item },
      draw(item, (what) => ({ "aria-label": `${what} of ${noun} ${at + 1}`, placeholder: what })),
      button("", () => items.splice(at, 1), { kind: "quiet", picture: "close", "aria-label": `Remove ${noun} ${at + 1}` }),
    );
  return h("fieldset", h("legend", legend), h(".stack.tight", items.map(line)), button(`Add ${noun}`, () => items.push(fresh()), { picture: "plus", kind: "quiet" }));
}

export const toPairs = (mapping = {}) => Object.entries(mapping).map(([name, value]) => ({ name, value }));

export const fromPairs = (pairs, blank = "") =>
  Object.fromEntries(pairs.filter((pair) => pair.name).map(({ name, value }) => [name, value ?? blank]));

export const pairsEditor = (legend, noun, pairs, valueProps) =>
  repeated(legend, noun, pairs, (pair, label) => [input(pair, "name", label("Name")), input(pair, "value", { ...label("Value"), ...valueProps })]);

/** A copy to edit. Unlike structuredClone, it keeps exact numbers. */
export const draftOf = (value) => parseExactly(JSON.stringify(value));

/** A name that goes into an address, where the server would never see some of its faults. */
export function checkedName(text = "") {
  if (/^[.\s]*$|\//.test(text)) throw new Error("A name has letters, digits, '_', '.' and '-', and starts with a letter, a digit or '_'.");
  return text.trim();
}
