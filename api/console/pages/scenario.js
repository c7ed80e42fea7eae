// One scenario: editing its operations, and running one or all.

import { begin, call, can, parseExactly, path, refresh, savingOver, use } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { area, checkbox, field, fromPairs, input, pairsEditor, repeated, toPairs } from "../kit/forms.js";
import { openDialog } from "../kit/overlays.js";
import { go, to } from "../kit/router.js";
import { badge, button, card, empty, facts, loaded, menu, notice, pageHeader } from "../kit/widgets.js";
import { activityLog, outcomeOf, typeLabel } from "../parts/jobs.js";
import { editOperation } from "../parts/operation-editor.js";
import { deleteRecipe, editRecipe, nameInput } from "../parts/recipes.js";
import { schedulesCard } from "../parts/schedules.js";
import { confirmFirst } from "../parts/undoing.js";

export function scenarioPage(name) {
  const url = path`scenarios/${name}`;
  const [mayRun, mayChange] = ["execute", "administer"].map((role) => can(role, `scenario:${name}`));
  const log = activityLog(() => h("p.calm", "It has not run yet."));
  // What was typed for the last run, and the latest job of each operation that was run by itself.
  const typed = { parameters: {}, data: {} };
  const trials = new Map();

  function run(view, operation) {
    const { parameters: defaults = {}, inputs = [] } = view.recipe;
    const used = [...JSON.stringify(view.recipe).matchAll(/(?<!\$)\$\{((?!forebay\.)[\w.-]+)\}/g)].map(([, each]) => each);
    const names = [...new Set([...Object.keys(defaults), ...used])];
    const others = [];
    const placeholder = '[{"column": "value"}]';
    openDialog({
      title: operation ? `Run operation ${operation.id}` : `Run ${name}`,
      label: "Run",
      isWide: inputs.length > 0,
      body: () => [
        h("p.muted", operation ? "It takes effect just as it would in the whole scenario." : "It runs as a job, and you can leave this page."),
        names.map((each) => field(each, input(typed.parameters, each, { placeholder: defaults[each], required: !operation && defaults[each] == null }))),
        !names.length && view.recipe.operations?.some((each) => each.specification) && pairsEditor("Parameters", "parameter", others),
        inputs.map((each) => field(`Records for ${each.name}`, area(typed.data, each.name, { placeholder }), `A JSON list that fits the model ${each.model}.`)),
      ],
      async submit() {
        const given = Object.fromEntries(Object.entries(typed.parameters).filter(([key]) => names.includes(key)));
        const data = inputs.filter((each) => typed.data[each.name]?.trim()).map((each) => ({ name: each.name, data: recordsIn(typed.data[each.name], each.name) }));
        const json = { parameters: { ...given, ...fromPairs(others) }, data };
        const job = await begin("POST", operation ? path`scenarios/${name}/operations/${operation.id}/run` : `${url}/run`, { json });
        if (operation) trials.set(operation.id, job.id);
        else go(to`jobs/${job.id}`);
      },
    });
  }

  function operations(view) {
    const { operations: all = [] } = view.recipe;
    const pinned = { if_version: view.version };
    const add = (place) => editOperation(view.recipe, null, (json) => call("POST", `${url}/operations`, { query: place, json }));
    const move = (at, other) => call("PUT", url, { query: pinned, json: { ...view.recipe, operations: all.with(at, all[other]).with(other, all[at]) } }).finally(refresh);

    function entry(operation, at) {
      const own = path`scenarios/${name}/operations/${operation.id}`;
      function edit() {
        const save = savingOver(view.version);
        editOperation(view.recipe, operation, (json) => save("PUT", own, { json }));
      }
      const effect = `"${view.titles[at]}" leaves the scenario, which becomes version ${view.version + 1}.`;
      const changes = [
        ["Edit", edit],
        ["Insert before", () => add({ before: operation.id })],
        ["Insert after", () => add({ after: operation.id })],
        at > 0 && ["Move up", () => move(at, at - 1)],
        at < all.length - 1 && ["Move down", () => move(at, at + 1)],
        ["Delete", () => confirmFirst(`Delete operation ${operation.id}?`, "Delete", effect, () => call("DELETE", own, { query: pinned }))],
      ];
      return h(
        "li",
        { key: operation.id },
        h(
          ".line",
          h("span.kind", typeLabel(operation.type)),
          h(".grow.clip", h("span.strong", view.titles[at]), h(".muted.clip", operation.description)),
          mayRun && button("Run", () => run(view, operation), { picture: "play", "aria-label": `Run operation ${operation.id}` }),
          mayChange && menu(`Actions on operation ${operation.id}`, changes, { id: `operation-${operation.id}` }),
        ),
        trials.has(operation.id) && trial(trials.get(operation.id)),
      );
    }

    const adding = mayChange && button("Add operation", () => add({}), { picture: "plus" });
    return all.length
      ? card(["Operations", adding], h("ol.steps.padded", all.map(entry)))
      : card("Operations", empty("scenario", "No operations yet", "Add SQL, a check, a load or an export. They run in order.", adding));
  }

  return () => {
    const resource = use(url, {}, { parse: parseExactly, every: 5000 });
    const view = resource.data;
    return [
      pageHeader(name, {
        trail: [["Scenarios", to`scenarios`]],
        note: view ? [view.recipe.description && `${view.recipe.description} · `, `Version ${view.version}, runs as ${view.author}`] : "\u00a0",
        actions: view && [
          mayRun && button("Run all", () => run(view), { kind: "primary", picture: "play" }),
          mayChange && menu("More", [["Delete the scenario", () => deleteRecipe("scenario", name, () => go(to`scenarios`))]], { id: "more", showLabel: true }),
        ],
      }),
      loaded(resource, () => [
        operations(view),
        h(".columns", card(["Parameters and input tables", mayChange && button("Edit", () => editSettings(view))], settings(view.recipe)), schedulesCard("scenario", name)),
        card("Activity log", log({ scenario: name })),
      ]),
    ];
  };
}

function recordsIn(text, table) {
  try {
    return parseExactly(text);
  } catch (error) {
    throw new Error(`The records for ${table} are not JSON: ${error.message}.`);
  }
}

function trial(id) {
  const job = use(path`jobs/${id}`, {}, { every: (data) => (data?.finished_at ? 0 : 200) });
  return h(
    ".effect.stack.tight",
    { role: "status" },
    loaded(job, ({ status, operations, error }) => {
      const shown = operations.find((each) => each.error) ?? operations.at(-1);
      return [h("", badge(status)), shown ? outcomeOf(shown) : error && notice("bad", error.message)];
    }),
  );
}

function settings({ parameters = {}, inputs = [] }) {
  const listed = [
    ...Object.entries(parameters).map(([name, value]) => [`\${${name}}`, value === null ? "Given by each run" : h("code", JSON.stringify(value))]),
    ...inputs.map((each) => [each.name, `${each.temporary ? "Temporary" : "Persistent"} table of the model ${each.model}`]),
  ];
  return listed.length ? facts(listed) : h("p.calm", "It takes none.");
}

function editSettings(view) {
  const pairs = toPairs(view.recipe.parameters);
  editRecipe("scenario", view, {
    body: (draft) => [
      pairsEditor("Parameters", "parameter", pairs, { placeholder: "Default, if it has one" }),
      repeated("Input tables", "input table", (draft.inputs ??= []), (each, label) => [
        input(each, "name", { ...label("Name"), required: true }),
        nameInput(each, "model", "model", { ...label("Model"), required: true }),
        ["Source", "Space", "Table"].map((what) => input(each, what.toLowerCase(), label(what))),
        h("label.tick", checkbox(each, "temporary"), "temporary"),
      ], () => ({ temporary: true })),
    ],
    finish: (draft) => ({ ...draft, parameters: fromPairs(pairs, null) }),
  });
}
