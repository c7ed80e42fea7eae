// Tokens and their roles.

import { call, path, use } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { ago, message } from "../kit/format.js";
import { checkbox, field, input, repeated, row, select } from "../kit/forms.js";
import { openDialog, tell } from "../kit/overlays.js";
import { badge, button, card, empty, facts, loaded, notice, pageHeader, table } from "../kit/widgets.js";
import { confirmFirst } from "../parts/undoing.js";

const ROLES = {
  upload: "Send files, and see what became of its own.",
  read: "See rows, exports, analyses, events and every execution.",
  execute: "Approve, terminate, rerun and roll back; run stages and scenarios.",
  administer: "All of those, and define, schedule, delete and drop. On * it also manages tokens and sources.",
};
const POWERS = ["create", "overwrite", "upsert", "replace", "force", "loosen"];
const LIFETIMES = [["90d", "In 90 days"], ["1d", "In a day"], ["30d", "In 30 days"], ["365d", "In a year"], ["never", "Never"]];

export function accessPage() {
  const add = () => button("New token", create, { kind: "primary", picture: "plus" });
  const grants = (token) => token.grants.map((grant) => h(".spaced", h("code", grant.datasets), [...grant.roles, ...grant.may].map((word) => h("span.kind", word))));
  const isValid = (token) => !token.revoked_at && !(token.expires_at && new Date(token.expires_at) < Date.now());
  const columns = [
    ["Sender", (token) => [h(".strong", token.name), h("code.muted.nowrap", token.id)], "nowrap"],
    ["Grants", (token) => h(".stack.tight", grants(token)), "fill"],
    ["Made", (token) => [ago(token.created_at), h(".muted", `by ${token.created_by}`)], "nowrap"],
    ["Expires", (token) => (token.revoked_at ? badge("revoked") : !isValid(token) ? badge("expired") : token.expires_at ? ago(token.expires_at) : "Never"), "nowrap"],
    ["Actions", (token) => isValid(token) && button("Revoke", () => revoke(token), { "aria-label": `Revoke the token of ${token.name}` }), "tools"],
  ];
  return () => {
    const tokens = use(path`tokens`);
    return [
      pageHeader("Tokens and roles", { actions: tokens.data?.items.length > 0 && add() }),
      card(null, loaded(tokens, ({ items }) => (items.length ? table("Tokens", columns, items.toReversed()) : empty("key", "No tokens yet", "Make one for each person and program, with only the roles that it needs.", add())))),
      card("What each role may do", facts(Object.entries(ROLES))),
    ];
  };
}

function revoke(token) {
  const effect = `Whoever uses it is shut out at once, and signed out of the console. If ${token.name} has no other token, the stages, scenarios and schedules that it saved stop running.`;
  confirmFirst(`Revoke the token of ${token.name}?`, "Revoke", effect, () => call("DELETE", path`tokens/${token.id}`));
}

function create() {
  const [form, grants] = [{ expires_in: "90d" }, [{ upload: true }]];
  const ticks = (grant, names) => h(".spaced", names.map((name) => h("label.tick", checkbox(grant, name), name)));
  const grantFields = (grant, label) =>
    h(".stack.tight.grow.effect", input(grant, "datasets", { ...label("Datasets"), required: true, placeholder: "acme_*" }), ticks(grant, Object.keys(ROLES)), grant.upload && [h("small.muted", "Beyond appending, an upload may:"), ticks(grant, POWERS)]);
  const ticked = (grant, names) => names.filter((name) => grant[name]);
  openDialog({
    title: "New token",
    label: "Make the token",
    isReady: () => grants.length > 0 && grants.every((grant) => ticked(grant, Object.keys(ROLES)).length),
    body: () => [
      row(field("Sender", input(form, "name", { required: true, pattern: "[A-Za-z0-9][\\w.@\\-]{0,62}" }), "The name that its files and actions go by."), field("Expires", select(form, "expires_in", LIFETIMES))),
      repeated("Grants", "grant", grants, grantFields, () => ({ read: true })),
      h("small.muted", message("`*` stands for any text. For a scenario or a source, write `scenario:NAME` or `source:NAME`.")),
    ],
    async submit() {
      const listed = grants.map((grant) => ({ datasets: grant.datasets.trim(), roles: ticked(grant, Object.keys(ROLES)), may: grant.upload ? ticked(grant, POWERS) : [] }));
      showSecret(await call("POST", path`tokens`, { json: { name: form.name, grants: listed, expires_in: form.expires_in === "never" ? null : form.expires_in } }));
    },
  });
}

function showSecret({ name, secret }) {
  const copy = () => navigator.clipboard.writeText(secret).then(() => tell("It is on the clipboard."));
  openDialog({
    title: `The token of ${name}`,
    body: () => [
      notice("warn", "Copy it now. It is shown only this once."),
      field("Secret", input({ secret }, "secret", { readonly: true, class: "mono", onfocus: ({ target }) => target.select() })),
      navigator.clipboard && h("", button("Copy", copy)),
    ],
  });
}
