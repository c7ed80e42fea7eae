// The lists of scenarios, and of what they are built from.

import { can, grantsWith, isAdministrator } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { ago } from "../kit/format.js";
import { go, to } from "../kit/router.js";
import { badge, button, card, empty, loaded, menu, pageHeader, table, tabs } from "../kit/widgets.js";
import { deleteRecipe, editModel, editRecipe, editSource, editSpecification, recipesOf } from "../parts/recipes.js";

const newScenario = () => editRecipe("scenario", null, { fresh: { kind: "scenario" }, body: () => null, saved: (name) => go(to`scenarios/${name}`) });

const FAMILIES = {
  scenario: {
    edit: newScenario,
    advice: "A scenario is a sequence of operations, such as SQL, checks, loads and exports, that runs as one job.",
    columns: [
      ["Operations", ({ titles }) => titles.length, "count"],
      ["Latest job", ({ latest_job: job }) => (job ? h("a.plain", { href: to`jobs/${job.id}` }, badge(job.status), " ", h("span.muted", ago(job.started_at))) : h("span.muted", "Not run yet")), "nowrap"],
    ],
  },
  source: {
    edit: editSource,
    advice: "A source is a landing folder, a place in S3 or on an SFTP server, or another PostgreSQL database. Administrators define them.",
    columns: [["Location", ({ recipe }) => h("code", recipe.url ?? `landing: ${recipe.landing}`)], ["Credentials", (each) => (each.has_credentials ? "Stored" : "None")]],
  },
  specification: {
    edit: editSpecification,
    advice: "A specification is named SQL with its own source and target, for any scenario to run.",
    columns: [["SQL", ({ recipe }) => h("code.value", recipe.sql), "data"], ["Target", ({ recipe }) => recipe.target?.dataset ?? recipe.target?.table ?? "–"]],
  },
  model: {
    edit: editModel,
    advice: "A model names the columns and types that the records for an input table must have.",
    columns: [["Columns", ({ recipe }) => h("span.value", recipe.columns.map((each) => each.name).join(", ")), "data"]],
  },
};

export function scenariosPage() {
  return () => {
    const [family, bar] = tabs([["scenario", "Scenarios"], ["source", "Sources"], ["specification", "Specifications"], ["model", "Models"]]);
    const { edit, advice, columns } = FAMILIES[family];
    const mayAdd = isAdministrator() || (family !== "source" && grantsWith("administer").some((grant) => grant.datasets.includes(":")));
    const add = mayAdd && button(`New ${family}`, () => edit(null), { kind: "primary", picture: "plus" });
    const mayChange = ({ name }) => (family === "source" ? isAdministrator() : can("administer", `${family}:${name}`));
    const nameOf = (each) => [
      family === "scenario" ? h("a.strong", { href: to`scenarios/${each.name}` }, each.name) : h("span.strong", each.name),
      h(".muted", each.recipe.description),
    ];
    const tools = (each) =>
      mayChange(each) &&
      menu(`Actions on ${each.name}`, [family !== "scenario" && ["Edit", () => edit(each)], ["Delete", () => deleteRecipe(family, each.name)]], { id: `menu-${each.name}` });
    const recipes = recipesOf(family, 3000);
    const all = [["Name", nameOf], ...columns, ["Version", (each) => each.version, "count"], ["Author", (each) => each.author], ["Actions", tools, "tools"]];
    return [
      pageHeader("Scenarios", { actions: recipes.data?.items.length > 0 && add }),
      bar,
      card(null, loaded(recipes, ({ items }) => (items.length ? table(`The ${family}s`, all, items) : empty("scenario", `No ${family}s yet`, advice, add)))),
    ];
  };
}
