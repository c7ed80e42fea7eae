// Actions that change or remove something. Each first says what it will do.

import { begin, call, can, downloadLink, path, send } from "../kit/api.js";
import { h, redraw } from "../kit/dom.js";
import { counted, tableName } from "../kit/format.js";
import { checkbox, field, input, tick } from "../kit/forms.js";
import { openDialog, tell } from "../kit/overlays.js";
import { go, to } from "../kit/router.js";
import { loaded, notice } from "../kit/widgets.js";

const SCOPE_KEY = "forebay.delete-scope";

export const isOpen = (execution) => ["running", "waiting"].includes(execution.status);
const isLive = (execution) => ["loaded", "dropped"].includes(execution.status);
const nameOf = (execution) => execution.filename ?? (execution.kind === "load" ? "this file" : `this ${execution.kind}`);

/** As the items of a menu. */
export function actionsOn(execution) {
  const mayExecute = can("execute", execution.dataset);
  const [isRun, hasEnded] = [execution.kind === "run", !isOpen(execution)];
  const hasBytes = execution.upload?.content && !execution.erasure;
  return [
    mayExecute && !hasEnded && ["Terminate", () => terminate(execution)],
    mayExecute && (isLive(execution) || (isRun && hasEnded)) && !execution.job?.forget && ["Roll back", () => rollBack(execution)],
    mayExecute && hasEnded && (isRun || hasBytes) && ["Rerun", () => rerun(execution)],
    mayExecute && ["Download the log", downloadLink(path`executions/${execution.id}/log`)],
    can("administer", execution.dataset) && hasEnded && ["Delete", () => remove(execution)],
  ].filter(Boolean);
}

export function confirmFirst(title, label, text, submit) {
  openDialog({ title, label, isDangerous: true, body: () => h("p", text), submit });
}

export function terminate(execution) {
  const effect =
    execution.kind === "run"
      ? "Its running operation is stopped and the rest are skipped. What has completed stays."
      : `Nothing of it is loaded, and ${tableName(execution.table)} stays as it is.`;
  confirmFirst(`Terminate ${nameOf(execution)}?`, "Terminate", effect, async () => {
    await call("POST", path`executions/${execution.id}/terminate`);
    tell("It was terminated.");
  });
}

function rerun(execution) {
  const place = `Its ${counted(execution.rows.good, "row")} in ${tableName(execution.table)} give way to the new result, which stays load ${execution.load_number}.`;
  const effect =
    execution.kind === "run"
      ? "The current version runs again, with the same parameters and records."
      : `The stored file is judged again by the current definition. ${isLive(execution) ? place : `Its good rows are loaded (${execution.mode}).`}`;
  openDialog({
    title: `Rerun ${nameOf(execution)}?`,
    label: "Rerun",
    body: () => h("p", effect),
    async submit() {
      const again = await begin("POST", path`executions/${execution.id}/rerun`);
      go(again.kind === "run" ? to`jobs/${again.id}` : to`executions/${again.id}`);
    },
  });
}

function rollBack(execution) {
  const url = path`executions/${execution.id}/rollback`;
  if (execution.kind === "run") {
    const effect = "Every load that it made is rolled back, last first. What it did outside the datasets stays.";
    return confirmFirst("Roll back this run?", "Roll back", effect, () => carryOut("POST", url, {}, "Its loads were rolled back."));
  }
  const rehearsal = rehearse("POST", url);
  openDialog({
    title: `Roll back ${nameOf(execution)}?`,
    label: "Roll back",
    isDangerous: true,
    isReady: () => Boolean(rehearsal.data),
    body: () => loaded(rehearsal, (job) => [h("p", changesOf(job)), execution.upload && h("p.muted", "The file is kept, so a rerun brings its rows back.")]),
    submit: () => carryOut("POST", url, {}, "It was rolled back."),
  });
}

function remove(execution) {
  const url = path`executions/${execution.id}`;
  const chosen = JSON.parse(localStorage.getItem(SCOPE_KEY) ?? '{"log": true}');
  const [hasRows, hasData] = [Boolean(execution.upload) && execution.kind !== "run", Boolean(execution.upload) || execution.kind === "run"];
  const rehearsals = {};
  const scopes = () => (chosen.everything && hasData ? ["everything"] : ["rows", "log"].filter((each) => chosen[each] && (hasRows || each === "log")));
  const rehearsal = () => (rehearsals[scopes()[0]] ??= rehearse("DELETE", url, { scope: scopes()[0] }));
  const isAll = () => scopes()[0] === "everything";
  const box = (name, isPossible) => checkbox(isAll() ? { [name]: true } : isPossible ? chosen : {}, name, { disabled: isAll() || !isPossible });
  const effects = (job) => [
    h("p", changesOf(job), scopes().join() !== "rows" && " It leaves the history."),
    isAll() && notice("warn", "Its bytes and rejects are erased for good. It can never be rerun."),
  ];
  openDialog({
    title: `Delete ${nameOf(execution)}?`,
    label: "Delete",
    isDangerous: true,
    isReady: () => scopes().length > 0 && Boolean(rehearsal().data),
    body: () => [
      tick("Its entry in the history", box("log", true)),
      tick("Its rows in the table", box("rows", hasRows)),
      tick("Everything, with the stored file", checkbox(hasData ? chosen : {}, "everything", { disabled: !hasData })),
      h(".effect", scopes().length ? loaded(rehearsal(), effects) : h("p.muted", "Choose what to delete.")),
    ],
    async submit() {
      localStorage.setItem(SCOPE_KEY, JSON.stringify(chosen));
      for (const scope of scopes()) await carryOut("DELETE", url, { scope }, "It was deleted.");
    },
  });
}

export function dropTable(dataset, { isForGood = false } = {}) {
  const { name, loads } = dataset;
  const url = isForGood ? path`datasets/${name}` : path`datasets/${name}/table`;
  const [rehearsal, typed] = [rehearse("DELETE", url), {}];
  const rest = isForGood
    ? "Its definition, stage and schedules go too. This cannot be rolled back, but its history and files stay."
    : "The definition and the history stay, and the next load makes the table again. Rolling the drop back restores the rows.";
  openDialog({
    title: isForGood ? `Delete the dataset ${name}?` : `Drop the table of ${name}?`,
    label: isForGood ? "Delete dataset" : "Drop table",
    isDangerous: true,
    isReady: () => Boolean(rehearsal.data) && typed.name === name,
    body: () => [
      loaded(rehearsal, (job) => h("p", `${tableName(job.table)} is dropped, with ${counted(job.rows.deleted, "row")} and any indexes and grants. ${rest}`)),
      field(`Type ${name} to confirm`, input(typed, "name")),
    ],
    async submit() {
      await carryOut("DELETE", url, { confirm: typed.name, if_loads: loads }, isForGood ? "The dataset was deleted." : "The table was dropped.");
      if (isForGood) go(to`datasets`);
    },
  });
}

/** A dry run, in the shape of a resource. */
function rehearse(method, url, query) {
  const rehearsal = {};
  call(method, url, { query: { ...query, dry_run: true, wait: 3600 } })
    .then((job) => (rehearsal.data = job), (error) => (rehearsal.error = error))
    .then(redraw);
  return rehearsal;
}

async function carryOut(method, url, query, done) {
  const response = await send(method, url, { query });
  tell(response.status === 202 ? "It has begun, and goes on in the background." : done);
}

function changesOf({ rows, table }) {
  const listed = ["deleted", "updated", "inserted"].filter((verb) => rows[verb]).map((verb) => `${counted(rows[verb], "row")} will be ${verb}`);
  return `In ${tableName(table)}, ${listed.join(" and ") || "no row will change"}.`;
}
