import { can, downloadLink, parseExactly, path, savingOver, use } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { ago, counted, moment, readOptions, tableName, words } from "../kit/format.js";
import { area, field } from "../kit/forms.js";
import { openDialog, tell } from "../kit/overlays.js";
import { here, query, to } from "../kit/router.js";
import { Pager, badge, button, card, cell, empty, facts, linkButton, loaded, menu, pageHeader, table, tabs } from "../kit/widgets.js";
import { activityCharts } from "../parts/activity-charts.js";
import { definitionOf } from "../parts/definitions.js";
import { executionHistory } from "../parts/executions.js";
import { fieldAnalysis } from "../parts/field-analysis.js";
import { dropTable } from "../parts/undoing.js";

const EXPORTS = [
  ["CSV", {}],
  ["CSV, safe for spreadsheets", { spreadsheet: true }],
  ["JSON Lines", { format: "jsonl" }],
  ["Parquet", { format: "parquet" }],
];

export function datasetPage(name) {
  const ingest = (kind) => can("upload", name) && linkButton("Ingest a file", `${to`ingest`}?dataset=${encodeURIComponent(name)}`, { kind, picture: "upload" });
  const nothingYet = (title) => empty("table", title, "Send it a file, and the rows show here.", ingest());
  const history = executionHistory(path`datasets/${name}/executions`, { isOfOne: true, nothingYet: () => nothingYet("No file has been sent yet") });
  const [analysis, rowPager] = [fieldAnalysis(), new Pager()];

  function rows({ schema, loads }) {
    const columns = [...schema.fields.map((each) => [each.name, (row) => cell(row[each.name]), "data"]), ["Load", (row) => row._load, "count"], ["Line", (row) => row._line, "count"]];
    const draw = (items) => (items.length ? table("Rows", columns, items) : nothingYet("The table is empty"));
    return card(null, h("", { key: loads }, rowPager.draw(path`datasets/${name}/rows`, { order: "stored", as_text: true }, {}, draw)));
  }

  return () => {
    // A dataset whose first file has not loaded has a history, and no definition.
    const isDefined = use(path`summaries`, { search: name, limit: 1000 }, { every: 3000 }).data?.items.some((each) => each.name === name);
    const resource = isDefined ? use(path`datasets/${name}`, {}, { every: 3000, parse: parseExactly }) : {};
    const dataset = resource.data;
    const mayRead = isDefined !== false && can("read", name);
    const [tab, bar] = tabs([["history", "History"], mayRead && ["rows", "Rows"], mayRead && ["fields", "Field analysis"], isDefined !== false && ["definition", "Definition"]]);
    const ofTable = (draw) => () => loaded(resource, () => (dataset.has_table ? draw(dataset) : card(null, nothingYet("Its table was dropped"))));
    const parts = {
      history: () => [activityCharts(name), history()],
      rows: ofTable(rows),
      fields: ofTable(() => (dataset.rows ? analysis(dataset) : card(null, nothingYet("There are no rows to analyse")))),
      definition: () => loaded(resource, definition),
    };
    const exports = EXPORTS.map(([label, asked]) => [label, downloadLink(path`datasets/${name}/export`, asked)]);
    return [
      pageHeader(name, {
        trail: [["Datasets", to`datasets`]],
        status: dataset?.late && badge("late"),
        note: dataset ? [tableName(dataset.table), dataset.rows != null && ` · ${counted(dataset.rows, "row")}`, dataset.last_loaded_at && [" · last loaded ", ago(dataset.last_loaded_at)]] : isDefined === false ? "It has no definition." : "\u00a0",
        actions: [
          ingest("primary"),
          dataset?.has_table && mayRead && menu("Export", exports, { id: "export", picture: "download", showLabel: true }),
          dataset &&
            can("administer", name) &&
            menu("More", [dataset.has_table && ["Drop table", () => dropTable(dataset)], ["Delete dataset", () => dropTable(dataset, { isForGood: true })]], { id: "more", showLabel: true }),
        ],
      }),
      bar,
      h(".stack", { key: tab }, parts[tab]()),
    ];
  };
}

function definition(dataset) {
  const maySee = can("read", dataset.name) || can("execute", dataset.name);
  const versions = maySee && use(path`datasets/${dataset.name}/versions`, { limit: 100 }, { parse: parseExactly });
  const earlier = versions?.data?.items.find((each) => String(each.version) === query().version && each.version !== dataset.version);
  const shown = earlier?.definition ?? definitionOf(dataset);
  const { schema, read, rules = [], filters = [], ...rest } = shown;
  const listed = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const limits = (each) => Object.entries(each.constraints ?? {}).map(([name, value]) => h("span.kind", value === true ? name : `${name} ${listed(value)}`));
  const settings = [
    ...readOptions(read).map(([name, value]) => [`Pinned: ${name.toLowerCase()}`, value]),
    ...rules.map((rule) => ["Rule", h("code", rule.check ?? rule)]),
    ...filters.map((each) => [each.keep ? "Keep" : "Exclude", h("code", each.keep ?? each.exclude)]),
    ...Object.entries(rest).map(([name, value]) => [words(name), listed(value)]),
  ];
  const versionLink = (each) => h("a", { href: here({ version: each.version }), "aria-current": each.version === (earlier ?? dataset).version ? "true" : null }, `Version ${each.version}`);
  const origin = (each) => (each.execution ? h("a", { href: to`executions/${each.execution}` }, "A file") : "Declared");
  return [
    card(
      [`Fields in version ${(earlier ?? dataset).version}`, !earlier && can("administer", dataset.name) && button("Edit the definition", () => edit(dataset))],
      table(
        "Fields",
        [
          ["Name", (each) => [h("span.strong", each.name), " ", schema.primaryKey?.includes(each.name) && h("span.kind", "key")]],
          ["Type", (each) => each.type],
          ["Header", (each) => each.title],
          ["Constraints", (each) => h(".spaced", limits(each))],
        ],
        schema.fields,
      ),
    ),
    settings.length > 0 && card("Rules and settings", facts(settings)),
    versions && card("Versions", loaded(versions, ({ items }) => table("Versions", [["Version", versionLink, "nowrap"], ["Since", (each) => moment(each.at), "nowrap"], ["From", origin]], items))),
  ];
}

function edit(dataset) {
  const [{ name }, save] = [dataset, savingOver(dataset.version)];
  const form = { text: JSON.stringify(definitionOf(dataset), null, 2) };
  openDialog({
    title: `The definition of ${name}`,
    isWide: true,
    body: () => field("JSON or YAML", area(form, "text", { rows: 22, required: true }), "With rows loaded it can gain fields, widen types and change rules. Rerun a file to judge it by the new version."),
    submit: async () => tell(`It is at version ${(await save("PUT", path`datasets/${name}`, { body: form.text })).version ?? "…"}.`),
  });
}
