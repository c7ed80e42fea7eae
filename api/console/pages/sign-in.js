import { signIn } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { message } from "../kit/format.js";
import { field, input } from "../kit/forms.js";
import { button, notice } from "../kit/widgets.js";

export function signInPage(fault) {
  const form = {};
  document.title = "Sign in · Forebay";

  async function onsubmit(event) {
    event.preventDefault();
    try {
      await signIn({ Authorization: `Bearer ${form.token.trim().replace(/[^ -~]/g, "?")}` });
    } catch (error) {
      fault = error.status === 401 ? "That token is wrong, expired or revoked." : error.message;
    }
  }

  return () =>
    h(
      "main.door",
      { tabindex: -1 },
      h(
        "form.card.stack",
        { onsubmit },
        h("span.logo"),
        h("h1", "Sign in to Forebay"),
        field("Token", input(form, "token", { type: "password", required: true, autofocus: true, autocomplete: "current-password" })),
        fault && notice("bad", fault),
        button("Sign in", null, { type: "submit", kind: "primary" }),
        h("p.muted", message("On the machine that runs Forebay, `forebay open` signs you in. Otherwise, ask an administrator for a token.")),
      ),
    );
}
