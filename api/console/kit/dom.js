// Pages are functions that return elements. After any event or answer they are called again,
// and the document is changed to match, so focus, scrolling and typing are left alone.

const SVG_TAGS = new Set(["svg", "path", "rect", "g", "line", "title"]);
// The user can change these, so each is set only when the page declares another value.
const CONTROLLED = ["value", "checked"];

let paint = () => {};
let report = () => {};
let isDue = false;
let timer = null;

export function start(painter, reporter) {
  [paint, report] = [painter, reporter];
  redraw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    paint();
  });
}

/** Answers come in bunches, and one drawing does for all that are already queued. */
export function redrawSoon() {
  timer ??= setTimeout(() => ((timer = null), redraw()));
}

/** h("a.button.primary", {href}, "text", …). A string child is always text. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const { key, style, class: more, ...props } = rest[0]?.constructor === Object ? rest.shift() : {};
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  element.append(...flat(rest));
  element.declared = { key };
  if (more) classes.push(more);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith("on")) element[name] = element.declared[name] = value ? handling(value) : null;
    else if (CONTROLLED.includes(name)) element[name] = element.declared[name] = value;
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

export function morph(parent, children) {
  const wanted = flat([children]);
  const present = [...parent.childNodes];
  wanted.forEach((fresh, at) => {
    const live = present[at];
    if (!live) parent.append(fresh);
    else if (live.nodeName !== fresh.nodeName || live.declared?.key !== fresh.declared?.key) live.replaceWith(fresh);
    else if (live.nodeType !== Node.TEXT_NODE) update(live, fresh);
    else if (live.data !== fresh.data) live.data = fresh.data;
  });
  for (const surplus of present.slice(wanted.length)) surplus.remove();
}

function update(live, fresh) {
  for (const { name } of [...live.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") live.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (live.getAttribute(name) === value || name === "open") continue;
    if (name === "style") live.style.cssText = fresh.style.cssText; // the policy forbids the attribute
    else live.setAttribute(name, value);
  }
  morph(live, [...fresh.childNodes]);
  for (const name of Object.keys({ ...live.declared, ...fresh.declared })) {
    const value = fresh.declared[name];
    if (name.startsWith("on")) live[name] = value ?? null;
    else if (name !== "key" && live[name] !== value && value !== undefined) live[name] = value;
  }
  live.declared = fresh.declared;
}

/** What is left out keeps a place, so that its coming and going moves no sibling. */
function flat(children) {
  const nodeOf = (child) => (child instanceof Node ? child : new Text(child === 0 || child ? child : ""));
  return children.flat(Infinity).map(nodeOf);
}

function handling(handler) {
  return async (event) => {
    try {
      redraw();
      await handler(event);
    } catch (error) {
      report(error);
    }
    redraw();
  };
}
