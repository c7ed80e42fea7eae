// Editors for sources, models, specifications and stages, and what they share with scenarios.

import { call, parseExactly, path, savingOver, use } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { area, checkbox, checkedName, commaList, draftOf, field, fromPairs, input, repeated, row, select, tick } from "../kit/forms.js";
import { openDialog, tell } from "../kit/overlays.js";
import { TYPES } from "./preview.js";
import { confirmFirst } from "./undoing.js";

export const recipesOf = (family, every) => use(path`${family}s`, { limit: 1000 }, { parse: parseExactly, every });

/** A text that offers the names of a family's recipes, and may hold a parameter instead. */
export function nameInput(values, key, family, props) {
  const names = family === "dataset" ? use(path`summaries`, { limit: 200 }) : use(path`${family}s`, { limit: 999 });
  const list = `${family}-names-${key}`;
  return [input(values, key, { list, ...props }), h("datalist", { id: list }, names.data?.items.map((each) => h("option", { value: each.name })))];
}

export const placeFields = (values, prefix = "") => [
  field(prefix ? `${prefix} source` : "Source", nameInput(values, "source", "source", { placeholder: "Forebay's own" })),
  field(prefix ? `${prefix} space` : "Space", input(values, "space", { placeholder: "The default" })),
];

/** Edits `holder.target`. */
export function targetFields(holder, state, { isOptional = false } = {}) {
  state.target ??= holder.target?.dataset ? "dataset" : holder.target || !isOptional ? "table" : "none";
  const kinds = [isOptional && ["none", "Nowhere: it runs statements"], ["table", "A table"], ["dataset", "A dataset"]].filter(Boolean);
  const kind = field("The rows go to", select(state, "target", kinds, { onchange: () => delete holder.target }));
  if (state.target === "none") return kind;
  const target = (holder.target ??= {});
  if (state.target === "dataset") {
    return row(kind, field("Target dataset", nameInput(target, "dataset", "dataset", { required: true })), field("Write mode", select(target, "mode", [["", "Its default"], "append", "overwrite", "upsert", "create"])));
  }
  return [
    row(kind, field("Target table", input(target, "table", { required: true })), field("Write mode", select(target, "mode", [["", "create"], "append", "overwrite"]))),
    row(placeFields(target, "Target")),
  ];
}

/** `body(draft, state)` draws the fields, and `finish` may change the draft as it is sent. */
export function editRecipe(family, view, { fresh, body, finish = (draft) => draft, saved, nameHint, name }) {
  const [draft, state] = [view ? draftOf(view.recipe) : fresh, { name: view?.name ?? name }];
  const save = savingOver(view?.version ?? 0);
  openDialog({
    title: view ? `The ${family} ${view.name}` : `New ${family}`,
    isWide: true,
    body: () => [
      row(!view && field("Name", input(state, "name", { required: true }), nameHint), field("Description", input(draft, "description"))),
      body(draft, state),
    ],
    async submit() {
      const answer = await save("PUT", path`${family}s/${checkedName(state.name)}`, { json: finish(draft, state) });
      tell(`Saved ${answer.name} as version ${answer.version}.`);
      saved?.(answer.name);
    },
  });
}

export function deleteRecipe(family, name, deleted) {
  const effect = { stage: "Its schedules go with it. Its dataset, rows and jobs stay.", scenario: "Its schedules go with it. Its jobs, and all that it has written, stay." };
  confirmFirst(`Delete the ${family} ${name}?`, "Delete", effect[family] ?? "Nothing that it has led to is changed. It is refused while something uses it.", async () => {
    await call("DELETE", path`${family}s/${name}`);
    deleted?.();
  });
}

export const editSource = (view) =>
  editRecipe("source", view, {
    fresh: { kind: "source" },
    body(draft, state) {
      state.where ??= draft.url ? "url" : "landing";
      state.credentials ??= [];
      const kinds = [["landing", "A folder in the landing directory"], ["url", "S3, SFTP or PostgreSQL"]];
      const secret = (pair, label) => [
        input(pair, "name", label("Name")),
        /^(private|host)_key$/.test(pair.name) ? area(pair, "value", { ...label("Value"), rows: 3 }) : input(pair, "value", { ...label("Value"), type: "password", autocomplete: "new-password" }),
      ];
      const advice = "S3 takes key, secret and endpoint_url. SFTP takes host_key, and password or private_key. PostgreSQL takes password.";
      return [
        row(field("Kind", select(state, "where", kinds)), field("Settle time", input(draft, "settle", { placeholder: "5s" }), "How long a file must have stayed unchanged.")),
        state.where === "landing"
          ? field("Folder or glob", input(draft, "landing", { required: true, placeholder: "orders/*.csv" }))
          : [
              field("URL", input(draft, "url", { required: true, placeholder: "s3://bucket/folder/*.csv" })),
              repeated("Credentials", "credential", state.credentials, secret),
              h("small.muted", advice, view?.has_credentials && " Its stored credentials are never shown. They stay unless you enter a new set."),
            ],
      ];
    },
    finish: ({ landing, url, ...draft }, { where, credentials }) =>
      where === "landing" ? { ...draft, landing, credentials: {} } : { ...draft, url, credentials: credentials.length ? fromPairs(credentials) : null },
  });

export const editModel = (view) =>
  editRecipe("model", view, {
    fresh: { kind: "model", columns: [{}] },
    body: (draft) =>
      repeated("Columns", "column", draft.columns, (column, label) => [
        input(column, "name", { ...label("Name"), required: true }),
        select(column, "type", TYPES, { "aria-label": label("Type")["aria-label"] }),
        h("label.tick", checkbox((column.constraints ??= {}), "required"), "required"),
      ]),
  });

export const editSpecification = (view) =>
  editRecipe("specification", view, {
    fresh: { kind: "specification" },
    body: (draft, state) => [sqlField(draft), row(placeFields(draft)), targetFields(draft, state, { isOptional: true })],
  });

export const sqlField = (values) =>
  field("SQL", area(values, "sql", { required: true }), 'Write `${name}` for a parameter\'s value, and `"${name}"` for a table\'s or a column\'s name.');

const STAGE_KINDS = [["analysis", "Analysis: SQL over datasets"], ["view", "View: a selection of one dataset"], ["store", "Store: files from a source"]];
const STAGE_FIELDS = { store: ["source", "files"], analysis: ["sql", "inputs", "incremental", "mode", "on_load"], view: ["input", "columns", "where", "incremental", "on_load"] };

export const editStage = (view, saved, name) =>
  editRecipe("stage", view, {
    name,
    saved,
    fresh: { kind: name ? "store" : "analysis" },
    nameHint: "That of the dataset that it fills.",
    body: (draft) => [
      field("Kind", select(draft, "kind", STAGE_KINDS)),
      h(".stack", { key: draft.kind }, stageFields(draft)),
      draft.kind !== "store" && [
        tick("Incremental", checkbox(draft, "incremental"), "Take only the input's new rows, and add the result."),
        tick("Run whenever an input loads", checkbox(draft, "on_load")),
      ],
    ],
    finish(draft) {
      const kept = ["kind", "description", ...STAGE_FIELDS[draft.kind]].filter((key) => key !== "mode" || draft.incremental);
      return { ...(draft.kind === "analysis" && { inputs: [] }), ...Object.fromEntries(Object.entries(draft).filter(([key]) => kept.includes(key))) };
    },
  });

function stageFields(draft) {
  if (draft.kind === "store") {
    return row(field("Source", nameInput(draft, "source", "source", { required: true }), "Sources are defined under Scenarios."), field("Only these files", input(draft, "files", { placeholder: "*" })));
  }
  if (draft.kind === "view") {
    return [
      row(field("Input", nameInput(draft, "input", "dataset", { required: true })), field("Columns", commaList(draft, "columns", { placeholder: "All" }))),
      field("Where", area(draft, "where", { rows: 2, placeholder: "amount > 100" })),
    ];
  }
  return [
    field("Inputs", commaList(draft, "inputs", { placeholder: "orders, customers" }), "The datasets that the SQL reads."),
    field("SQL", area(draft, "sql", { required: true })),
    draft.incremental && field("Write the new result by", select(draft, "mode", ["append", "upsert"])),
  ];
}
