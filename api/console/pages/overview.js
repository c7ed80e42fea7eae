import { grantsWith, path, use } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { ago, counted, message, number } from "../kit/format.js";
import { input } from "../kit/forms.js";
import { to } from "../kit/router.js";
import { Pager, badge, card, empty, linkButton, loaded, meter, pageHeader, table } from "../kit/widgets.js";
import { activityCharts } from "../parts/activity-charts.js";
import { executionLink, executionTable } from "../parts/executions.js";
import { jobLink } from "../parts/jobs.js";

const LIVE = { every: 2000 };
const SHOWN = 8;

const ingestButton = () => grantsWith("upload").length > 0 && linkButton("Ingest a file", to`ingest`, { kind: "primary", picture: "upload" });

const noDatasets = () =>
  empty("table", "No datasets yet", "Drop in a CSV, JSON, Excel or Parquet file. Forebay works out its columns and makes the table.", ingestButton());

export function overviewPage() {
  return () => {
    const datasets = use(path`summaries`, { limit: SHOWN }, LIVE);
    const recent = use(path`executions`, { limit: SHOWN }, LIVE);
    if (datasets.data?.items.length === 0 && recent.data?.items.length === 0) return [pageHeader("Overview"), card(null, noDatasets())];
    return [
      pageHeader("Overview", { actions: ingestButton() }),
      h(".columns", card("Needs a person", loaded(use(path`status`, {}, LIVE), concerns)), card("Running", running())),
      activityCharts(),
      card(["Datasets", h("a", { href: to`datasets` }, "All datasets")], loaded(datasets, ({ items }) => (items.length ? datasetTable(items) : noDatasets()))),
      card(["Recent executions", h("a", { href: to`activity` }, "All activity")], loaded(recent, ({ items }) => executionTable(items))),
    ];
  };
}

export function datasetsPage() {
  const [pager, asked] = [new Pager(), {}];
  const nothingFound = () => empty("table", "No dataset has that in its name", "Try fewer letters.");
  return () => [
    pageHeader("Datasets", { actions: [input(asked, "search", { type: "search", maxlength: 63, placeholder: "Search by name", "aria-label": "Search by name" }), ingestButton()] }),
    card(null, pager.draw(path`summaries`, asked, LIVE, (items) => (items.length ? datasetTable(items) : asked.search ? nothingFound() : noDatasets()))),
  ];
}

function datasetTable(items) {
  const result = ({ last_result: last }) =>
    last
      ? h("a.plain", { href: to`executions/${last.execution}` }, badge(last.status), last.rejected > 0 && h("span.muted", ` ${number(last.rejected)} rejected`))
      : h("span.muted", "No file yet");
  const freshness = (each) => [ago(each.last_loaded_at), " ", each.late && badge("late")];
  return table(
    "Datasets",
    [
      ["Dataset", (each) => h("a.strong", { href: to`datasets/${each.name}` }, each.name)],
      ["Rows", (each) => number(each.rows), "count"],
      ["Last loaded", freshness, "nowrap"],
      ["Last result", result, "nowrap"],
    ],
    items,
  );
}

const item = (status, link, detail) => h("li", h(".line", link, status), h("p.muted.clamp", detail));
const list = (items, calm) => (items.length ? h("ul.feed", { tabindex: 0 }, items) : h("p.calm", calm));
const datasetLink = (name) => h("a", { href: to`datasets/${name}` }, name);

function concerns({ waiting, failed, failed_jobs, late, stale, behind_log, health }) {
  const items = [
    health?.unowned_partitions > 0 && item(badge("failed", "No worker"), h("span", "The service"), message("Nothing loads until `forebay worker` runs.")),
    ...Object.entries(behind_log).map(([name, error]) => item(badge("failed", "Behind its log"), datasetLink(name), message(error.message))),
    ...waiting.map((each) => item(badge("waiting"), executionLink(each), [`${each.dataset}: `, message(each.holds[0].message)])),
    ...failed.map((each) => item(badge("failed"), executionLink(each), [`${each.dataset}: `, message(each.error.message)])),
    ...failed_jobs.map((job) => item(badge("failed", "Job failed"), jobLink(job), message(job.error.message))),
    ...late.map((each) => item(badge("late"), datasetLink(each.dataset), ["A file was due ", ago(each.due_at), "."])),
    ...stale.map((name) => item(badge("stale"), h("a", { href: `${to`pipelines`}?stage=${name}` }, name), "Rows that it was built on were taken back. Run it.")),
  ];
  return list(items.filter(Boolean), "Nothing waits for approval, and nothing has failed.");
}

function running() {
  const [files, jobs] = [path`executions`, path`jobs`].map((url) => use(url, { status: "running" }, { every: 1000 }));
  const progress = (each) => [
    `${each.dataset}: ${counted(each.rows.read, "row")} read`,
    each.upload?.content && meter("Read so far", each.bytes_read, each.upload.content.size),
  ];
  const done = (job) => `${job.operations.filter((each) => each.finished_at).length} of ${counted(job.operations.length, "operation")} finished`;
  return loaded(files, ({ items }) =>
    list(
      [
        ...items.map((each) => h("li", h(".line", executionLink(each), badge("running")), h(".muted", progress(each)))),
        ...(jobs.data?.items ?? []).map((job) => item(badge("running"), jobLink(job), done(job))),
      ],
      "Nothing is running.",
    ),
  );
}
