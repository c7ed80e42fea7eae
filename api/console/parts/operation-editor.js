// The form for each type of a scenario's operations.

import { h } from "../kit/dom.js";
import { checkbox, commaList, draftOf, field, fromPairs, input, json, lineList, pairsEditor, row, select, tick, toPairs } from "../kit/forms.js";
import { openDialog } from "../kit/overlays.js";
import { typeLabel } from "./jobs.js";
import { nameInput, placeFields, sqlField, targetFields } from "./recipes.js";

const REQUIRED = { required: true };
const ORIGINS = [["table", "A table or a dataset"], ["sql", "A query"], ["input", "An input table"]];

function rowsFields(draft, state) {
  state.origin ??= ORIGINS.map(([name]) => name).find((name) => draft[name]) ?? "table";
  const onchange = () => ORIGINS.forEach(([name]) => delete draft[name]);
  const kind = field("The rows come from", select(state, "origin", ORIGINS, { onchange }));
  if (state.origin === "input") return row(kind, field("Input table", select(draft, "input", [["", "Choose one"], ...state.inputs], REQUIRED)));
  return [state.origin === "sql" ? [kind, sqlField(draft)] : row(kind, field("Table", input(draft, "table", REQUIRED))), row(placeFields(draft))];
}

const flag = (draft, name, label) => tick(label, checkbox(draft, name));
const tableFields = (draft) => row(field("Table", input(draft, "table", REQUIRED)), placeFields(draft));
const recipeField = (draft, family) => field(typeLabel(family), nameInput(draft, family, family, REQUIRED));

const FORMS = {
  sql: (draft) => [sqlField(draft), row(placeFields(draft))],
  load: (draft, state) => [
    rowsFields(draft, state),
    row(recipeField(draft, "dataset"), field("Write mode", select(draft, "mode", [["", "Its default"], "append", "overwrite", "upsert", "create"]))),
    flag(draft, "force", "Load even if the same rows have loaded before"),
  ],
  check: (draft, state) => [
    rowsFields(draft, state),
    field("Rules", lineList(draft, "rules", { placeholder: "amount >= 0" }), "SQL conditions, one to a line."),
    row(field("Required columns", commaList(draft, "required")), field("Unique key", commaList(draft, "unique"))),
    row(field("Fewest rows", input(draft, "min_rows")), field("Most rows", input(draft, "max_rows"))),
  ],
  specification: (draft) => recipeField(draft, "specification"),
  run_stage: (draft) => [recipeField(draft, "stage"), flag(draft, "rebuild", "Rebuild, taking everything"), flag(draft, "downstream", "Also run all that depends on it")],
  create_table: (draft) => [tableFields(draft), recipeField(draft, "model"), flag(draft, "if_missing", "Only if it is missing")],
  copy_table: (draft, state) => [rowsFields(draft, state), targetFields(draft, state)],
  drop_table: (draft) => [tableFields(draft), flag(draft, "if_exists", "Only if it exists")],
  export: (draft, state) => [
    rowsFields(draft, state),
    row(field("To the source", nameInput(draft, "to", "source", REQUIRED)), field("File", input(draft, "file", { ...REQUIRED, placeholder: "out/${forebay.date}.csv" })), field("Format", select(draft, "format", [["", "By its name"], "csv", "jsonl"]))),
  ],
  rollback: (draft) => row(field("The latest load of the dataset", nameInput(draft, "dataset", "dataset")), field("Or the execution", input(draft, "execution"))),
  run_scenario: (draft, state) => [
    recipeField(draft, "scenario"),
    pairsEditor("Parameters", "parameter", state.parameters),
    field("Data", json(draft, "data", { placeholder: '[{"name": "lines", "input": "basket"}]' }), "For each of its input tables: a `name`, and `data`, `table` or `input`."),
  ],
};

/** `save` is given the operation. */
export function editOperation(scenario, current, save) {
  let draft = current ? draftOf(current) : { type: "sql" };
  const freshState = () => ({ inputs: (scenario.inputs ?? []).map((each) => each.name), parameters: toPairs(draft.parameters) });
  let state = freshState();

  function retype() {
    const { type, id, description, continue_on_error } = draft;
    draft = { type, id, description, continue_on_error };
    state = freshState();
  }

  openDialog({
    title: current ? `Operation ${current.id}` : "New operation",
    isWide: true,
    body: () => [
      row(field("Type", select(draft, "type", Object.keys(FORMS).map((type) => [type, typeLabel(type)]), { onchange: retype })), field("Description", input(draft, "description"))),
      h(".stack", { key: draft }, FORMS[draft.type](draft, state)),
      flag(draft, "continue_on_error", "Go on with the next operation if this one fails"),
    ],
    submit: () => save(draft.type === "run_scenario" ? { ...draft, parameters: fromPairs(state.parameters) } : draft),
  });
}
