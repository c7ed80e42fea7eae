import { h } from "../kit/dom.js";
import { icon } from "../kit/icons.js";

export const isLocal = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(location.hostname);

export function connectionNote() {
  if (location.protocol === "https:") return h("p.connection", icon("lock"), "The connection is secure (TLS).");
  if (isLocal) return h("p.connection", icon("lock"), "The connection is secure: it does not leave this machine.");
  return h("p.connection.warn-text", icon("alert"), "The connection is not secure: others on the network can read the file.");
}
