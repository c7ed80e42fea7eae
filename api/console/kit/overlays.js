// The one dialog, and the message that comes and goes.

import { refresh } from "./api.js";
import { h, redraw } from "./dom.js";
import { message } from "./format.js";
import { icon } from "./icons.js";
import { button, notice } from "./widgets.js";

let dialog = null;
let toast = null;

/**
 * `body` draws it, and may be called often. `submit` closes it, unless it throws or opens another.
 * `isReady` says whether it may be submitted.
 */
export function openDialog(options) {
  dialog = { label: "Save", isReady: () => true, ...options };
  redraw();
}

export function closeDialog() {
  dialog = null;
  document.querySelector("dialog")?.close();
}

export function tell(text, tone = "good") {
  const shown = (toast = { text, tone });
  const hide = () => toast === shown && ((toast = null), redraw());
  setTimeout(hide, tone === "bad" ? 12000 : 5000);
  redraw();
}

export function drawOverlays() {
  const own = dialog;
  const onclose = (event) => !event.currentTarget.open && dialog === own && (dialog = null);
  return [
    h("dialog", { "aria-labelledby": "dialog-title", class: own?.isWide && "wide", onclose }, own && drawForm(own)),
    h(".toasts", { role: "status" }, toast && h(".toast", { class: toast.tone }, icon(toast.tone === "bad" ? "alert" : "check"), h("span", message(toast.text)))),
  ];
}

export function showOverlays() {
  const element = document.querySelector("dialog");
  if (dialog && !element.open) element.showModal();
  if (!dialog && element.open) element.close();
}

function drawForm(own) {
  async function onsubmit(event) {
    event.preventDefault();
    if (own.isBusy || !own.isReady()) return;
    Object.assign(own, { isBusy: true, error: null });
    try {
      await own.submit();
      if (dialog === own) closeDialog();
    } catch (error) {
      own.error = error.message;
    }
    own.isBusy = false;
    refresh();
  }
  return h(
    "form",
    { key: own, onsubmit },
    h("h2", { id: "dialog-title" }, own.title),
    h(".stack", own.body()),
    own.error && notice("bad", own.error),
    h(
      "footer",
      button(own.submit ? "Cancel" : "Close", closeDialog),
      own.submit && button(own.label, null, { type: "submit", kind: own.isDangerous ? "danger" : "primary", "aria-disabled": Boolean(own.isBusy) || !own.isReady() }),
    ),
  );
}
