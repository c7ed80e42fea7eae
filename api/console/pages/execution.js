// One execution, live: its three steps and its details.

import { begin, can, path, use } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { bytes, counted, message, moment, number, readOptions, tableName, took, words } from "../kit/format.js";
import { icon } from "../kit/icons.js";
import { openDialog } from "../kit/overlays.js";
import { go, here, query, to } from "../kit/router.js";
import { badge, button, card, facts, figures, linkButton, loaded, menu, meter, notice, pageHeader, table } from "../kit/widgets.js";
import { connectionNote } from "../parts/connection.js";
import { titleOf } from "../parts/executions.js";
import { failures, records, rejectAdvice } from "../parts/rejects.js";
import { transfers } from "../parts/transfer.js";
import { actionsOn, isOpen, terminate } from "../parts/undoing.js";

const STEPS = [["acquisition", "upload"], ["validation", "shield"], ["load", "database"]];
const PARTS = [...STEPS.map(([name]) => name), "details"];
const HALOS = { green: /ing$/, red: /_failed$/, amber: /^waiting/ };

const link = (id) => id && h("a", { href: to`executions/${id}` }, id);
const fileOf = (execution) => ["File", titleOf(execution)];

export function executionPage(id) {
  const [drawFailures, drawRecords] = [failures(), records()];
  const parts = {
    acquisition,
    validation: (execution) => validation(execution, drawFailures),
    load,
    details: (execution) => details(execution, drawRecords),
  };
  return () => {
    // While it runs, the pause is the server's, which ends it for the outcome.
    const every = (data) => ({ running: 1, waiting: 1000 })[data?.status] ?? 3000;
    const resource = use(path`executions/${id}`, {}, { every, later: { wait: 0.25 } });
    const execution = resource.data;
    if (!execution) return [pageHeader("Execution", { trail: [["Activity", to`activity`]] }), loaded(resource)];
    if (execution.kind === "run") return void go(to`jobs/${id}`, { replace: true });
    const part = PARTS.includes(query().step) ? query().step : partOfNote(execution);
    const [before, after] = [-1, 1].map((shift) => PARTS[PARTS.indexOf(part) + shift]);
    const move = (label, target) => button(label, () => target && go(here({ step: target })), { "aria-disabled": !target });
    return [
      pageHeader(titleOf(execution), {
        trail: [["Datasets", to`datasets`], [execution.dataset, to`datasets/${execution.dataset}`]],
        status: h("span", { role: "status" }, badge(execution.status)),
        actions: menu("Actions", actionsOn(execution), { id: "actions", showLabel: true }),
      }),
      h(
        "nav.card.stepper",
        { "aria-label": "Steps" },
        h("ol", STEPS.map(([name, picture]) => step(execution, name, picture, part))),
        h(".actions", move("Back", before), move("Next", after), linkButton("Details", here({ step: "details" }), { "aria-current": part === "details" ? "step" : null })),
      ),
      verdict(execution),
      h(".stack", { key: part }, parts[part](execution)),
    ];
  };
}

/** Until the user chooses, the page follows the execution. */
function partOfNote({ kind, status, steps }) {
  if (kind !== "load") return "details";
  if (steps.acquisition !== "uploaded" || status === "duplicate") return "acquisition";
  return ["loaded", "load_failed"].includes(steps.load) ? "load" : "validation";
}

function step(execution, name, picture, part) {
  const status = execution.steps[name];
  const halo = Object.keys(HALOS).findLast((colour) => HALOS[colour].test(status));
  const isDone = /^(uploaded|validation_complete|loaded)$/.test(status);
  return h(
    "li",
    h(
      "a",
      { href: here({ step: name }), "aria-current": part === name ? "step" : null },
      h("span.orb", { "data-halo": halo ?? "none", class: isDone && "done" }, icon(picture)),
      h("span", h("span.strong", words(name)), h("span.muted", words(status))),
    ),
  );
}

function verdict(execution) {
  const { status, error, holds, duplicate_of, replaced_by } = execution;
  if (error) return notice(status === "terminated" ? "info" : "bad", error.message);
  if (duplicate_of) return notice("info", ["The same file is already loaded, by ", link(duplicate_of), ", so nothing changed."]);
  if (status === "rolled_back") return notice("info", ["Its rows are no longer in the table.", replaced_by && [" It was replaced by ", link(replaced_by), "."]]);
  if (status === "validated") return notice("info", "This was a dry run, so nothing changed.");
  if (status !== "waiting") return null;
  const reasons = holds.filter((hold) => hold.code !== "held_on_request").map((hold) => hold.message);
  const mayDecide = can("execute", execution.dataset);
  return notice(
    reasons.length ? "warn" : "info",
    [h("strong", "Validation is complete, and nothing is loaded yet. "), message(reasons.join(" ")), ` Approving it loads ${counted(execution.rows.good, "row")}.`],
    mayDecide && [button("Approve", () => approve(execution), { kind: "primary", picture: "check" }), button("Terminate", () => terminate(execution))],
  );
}

async function approve(execution, force) {
  try {
    await begin("POST", path`executions/${execution.id}/approve`, { query: { force } });
    go(here({ step: null }), { replace: true });
  } catch (error) {
    if (error.problem?.code !== "newer_data") throw error;
    const text = `Newer files have loaded since, and this ${execution.mode} would replace their data.`;
    openDialog({ title: "Approve it anyway?", label: "Approve", isDangerous: true, body: () => h("p", text), submit: () => approve(execution, true) });
  }
}

function acquisition(execution) {
  const { content, resumable } = execution.upload ?? {};
  const transfer = transfers.get(execution.id);
  const size = content?.size ?? resumable?.length ?? (transfer?.read === transfer?.file.size ? transfer?.packed : null);
  const sent = content?.size ?? Math.max(transfer?.sent ?? 0, resumable?.received ?? 0);
  const unpacked = execution.reading ? size : execution.bytes_read;
  const of = (done, total) => (total == null ? bytes(done) : `${bytes(done)} of ${bytes(total)}`);
  const checkpoint = (label, done, total, text) => {
    const isDone = total != null && done >= total;
    return h("li", { class: isDone && "done" }, icon(isDone ? "check" : "more"), h("span.strong", label), meter(label, isDone ? 1 : done, isDone ? 1 : total), h("span.muted", text));
  };
  const compressing = () =>
    transfer.packing === "compress"
      ? checkpoint("Compressing", transfer.read, transfer.file.size, `${of(transfer.read, transfer.file.size)}, to ${bytes(transfer.packed)}`)
      : checkpoint("Compressing", 1, 1, transfer.packing === "already" ? "Already compressed" : "Sent as it is");
  const isStranded = resumable && !content && isOpen(execution) && !transfer?.isActive && !transfer?.isSent;
  return [
    transfer?.error && isOpen(execution) && notice("bad", transfer.error),
    transfer?.hitch && transfer.isActive && notice("warn", `${transfer.hitch} The upload goes on by itself once it does.`),
    isStranded && notice("info", "If this upload was interrupted, choose the same file again in the same browser. It goes on from here.", linkButton("Choose it again", `${to`ingest`}?dataset=${execution.dataset}`)),
    card(
      ["Acquisition", transfer?.isActive && isOpen(execution) && button("Cancel the upload", () => transfer.cancel())],
      facts([fileOf(execution), ["Start time", moment(execution.started_at)], ["Sender", execution.request.sender], ["Source", execution.request.source], transfer?.isResumed && ["Resumed", "From an earlier try"]]),
      execution.upload &&
        h(
          "ol.checkpoints",
          transfer && compressing(),
          checkpoint("Sending", sent, size, of(sent, size)),
          !execution.duplicate_of && checkpoint("Unpacking", unpacked, size, of(unpacked, size)),
        ),
      transfer && h(".padded", connectionNote()),
    ),
  ];
}

function validation(execution, drawFailures) {
  const { results, rows, dataset } = execution;
  const analysis = `${to`datasets/${dataset}`}?tab=fields&execution=${execution.id}`;
  const size = execution.upload?.content?.size;
  return [
    card(
      ["Validation", can("read", dataset) && (execution.status === "loaded" ? h("a", { href: analysis }, "Field analysis") : isOpen(execution) && h("span.muted", "Field analysis follows the load"))],
      facts([fileOf(execution), ["Start time", moment(execution.attempted_at)]]),
      figures([["Total rows", results.total], ["Processed", results.processed], ["Passed", results.passed], ["Failed", rows.bad + rows.ugly, "warn-text"]]),
      execution.status === "running" && size && h(".padded", meter("Validated so far", execution.bytes_read, size)),
    ),
    h(".stack.tight", execution.warnings.map((each) => notice("info", each))),
    rejectAdvice(execution),
    results.failed > 0 && !execution.erasure && h(".stack", { key: `${execution.attempt} ${execution.status === "running"}` }, drawFailures(execution)),
  ];
}

function load(execution) {
  const { rows, dataset } = execution;
  const written = (count) => (execution.load_number ? count : 0);
  const lines = (text) => text.split("\n").filter(Boolean).map((line) => line.match(/^(\S+)\s+(\S+)\s*(.*)/s).slice(1));
  const log = () => use(path`executions/${execution.id}/log`, {}, { parse: lines, every: isOpen(execution) ? 500 : 3000 });
  const columns = [["Time", ([time]) => moment(time), "nowrap"], ["Event", ([, name]) => words(name.replace(".", " ")), "nowrap"], ["Detail", ([, , text]) => message(text), "fill"]];
  return [
    rejectAdvice(execution),
    card(
      ["Load", execution.status === "loaded" && can("read", dataset) && h("a", { href: `${to`datasets/${dataset}`}?tab=rows` }, "See the rows")],
      facts([fileOf(execution), ["Start time", moment(execution.attempted_at)], ["Table", tableName(execution.table)], ["Write mode", execution.mode]]),
      figures([
        ["Rows read", rows.read],
        ["Filtered", rows.filtered],
        ["Loaded", written(rows.inserted)],
        ["Updated", written(rows.updated)],
        ...["unchanged", "superseded", "deleted"].filter((name) => written(rows[name])).map((name) => [words(name), rows[name]]),
      ]),
    ),
    can("execute", dataset) && card("Log", loaded(log(), (entries) => table("Log", columns, entries))),
  ];
}

function details(execution, drawRecords) {
  const { request, rows, upload, reading, dataset: name } = execution;
  // A first file that has not loaded has left no definition to ask for.
  const dataset = use(path`summaries`, { search: name, limit: 1000 }).data?.items.some((each) => each.name === name) && use(path`datasets/${name}`).data;
  const process = request.process_id && h("a", { href: `${to`activity`}?process_id=${encodeURIComponent(request.process_id)}` }, request.process_id);
  const counts = ["read", "good", "bad", "ugly", "filtered", "inserted", "updated", "unchanged", "superseded", "deleted"];
  return [
    h(
      ".columns.properties",
      card(
        "General information",
        facts([
          ["Execution", h("code", execution.id)],
          ["Status", badge(execution.status)],
          ["Started", moment(execution.started_at)],
          ["Took", took(execution)],
          ["Process", process],
          ["Job", request.jobs && h("a", { href: to`jobs/${request.jobs.at(-1)}` }, request.jobs.at(-1))],
          ["Rerun of", link(request.rerun_of)],
          ["Erasure", execution.erasure],
          ...execution.actions.map((action) => [words(action.what), `${action.by}, ${moment(action.at)}`]),
        ]),
      ),
      card(
        "Load properties",
        facts([
          ["Write mode", execution.mode],
          ["Load number", execution.load_number],
          ...counts.filter((each, at) => rows[each] || at < 4).map((each) => [`Rows ${each}`, number(rows[each])]),
          ["Replaced", execution.undone.length > 0 && link(execution.undone[0])],
        ]),
      ),
      card(
        "Source properties",
        facts([
          fileOf(execution),
          ["Source", request.source],
          ["Size", upload?.content && bytes(upload.content.size)],
          ["SHA-256", upload?.content && h("code", upload.content.sha256)],
          ["Members", reading?.sources[0]?.member && reading.sources.map((each) => each.member).slice(0, 20).join(", ")],
          ...readOptions(reading?.sources[0]?.read),
        ]),
      ),
      card(
        "Dataset properties",
        facts([
          ["Dataset", h("a", { href: to`datasets/${name}` }, name)],
          ["Table", tableName(execution.table)],
          ["Judged by version", execution.definition_version || null],
          dataset && ["Current version", dataset.version],
          dataset && ["Fields", dataset.schema.fields.length],
          dataset && ["Key", dataset.schema.primaryKey?.join(", ") ?? "None"],
        ]),
      ),
    ),
    execution.kind === "load" && drawRecords(execution, dataset ? dataset.schema.fields.map((each) => each.name) : []),
  ];
}
