// The jobs of stages and scenarios, and their operations.

import { path } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { ago, counted, message, took, words } from "../kit/format.js";
import { icon } from "../kit/icons.js";
import { to } from "../kit/router.js";
import { Pager, badge, cell, notice, table } from "../kit/widgets.js";

const TYPE_LABELS = { sql: "SQL", inputs: "Input tables", rollback: "Roll back" };
const CAUSES = { load: "after a load", job: "by another job" };

export const typeLabel = (type) => TYPE_LABELS[type] ?? words(type);
export const jobTitle = (job) => `${job.undoes ? "Rollback of " : job.rebuild ? "Rebuild of " : ""}${job.stage ?? job.scenario}`;
export const jobLink = (job) => h("a.strong", { href: to`jobs/${job.id}` }, jobTitle(job));
export const causeOf = (job) => (job.schedule ? `by the schedule ${job.schedule}` : (CAUSES[job.cause] ?? `by ${job.by}`));

/** Returns the function that draws it. Each job opens into its operations. */
export function activityLog(nothingYet) {
  const pager = new Pager(20);
  const entry = (job) =>
    h(
      "details.entry",
      { key: job.id },
      h("summary", icon("chevron"), h("span.strong", jobTitle(job)), badge(job.status), h("span.muted.grow", ago(job.started_at), ` ${causeOf(job)}`), h("span.muted", took(job))),
      h(".inside.stack.tight", operationList(job), h("a", { href: to`jobs/${job.id}` }, `Open the job ${job.id}`)),
    );
  return (chosen) => pager.draw(path`jobs`, chosen, { every: 1000 }, (jobs) => h("", jobs.length ? jobs.map(entry) : nothingYet()));
}

export function operationList(job) {
  if (!job.operations.length) return job.error ? notice("bad", job.error.message) : h("p.muted", job.status === "running" ? "It is being planned." : "It had nothing to do.");
  return h("ol.steps", job.operations.map((each) => h("li", h(".line", h("span.kind", typeLabel(each.type)), h("span.strong.grow.clip", each.title), badge(each.status)), outcomeOf(each))));
}

export function outcomeOf(operation) {
  const { rows, note, error, executions, job, sample, tries } = operation;
  const said = [rows != null && counted(rows, "row"), operation.finished_at && took(operation), tries > 1 && `try ${tries}`].filter(Boolean);
  const links = [
    ...executions.slice(0, 5).map((id, at) => h("a", { href: to`executions/${id}` }, executions.length > 1 ? `Execution ${at + 1}` : "Its execution")),
    job && h("a", { href: to`jobs/${job}` }, "Its job"),
  ];
  return h(
    ".stack.tight",
    said.length + links.length > 1 && h("p.muted.spaced", h("span", said.join(" · ")), note && h("span", message(note)), links),
    error && notice("bad", error.message),
    sample?.length > 0 && h(".framed", table("First rows", Object.keys(sample[0]).map((name) => [name, (row) => cell(row[name]), "data"]), sample)),
  );
}
