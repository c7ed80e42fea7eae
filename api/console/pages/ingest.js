// Choosing a file, looking at its first rows, and starting it.

import { call, can, grantsWith, may, parseExactly, path, send, session, use } from "../kit/api.js";
import { h, redraw } from "../kit/dom.js";
import { bytes, readOptions } from "../kit/format.js";
import { area, checkbox, field, input, row, select, tick } from "../kit/forms.js";
import { icon } from "../kit/icons.js";
import { go, query, to } from "../kit/router.js";
import { button, card, empty, facts, loaded, notice, pageHeader } from "../kit/widgets.js";
import { connectionNote, isLocal } from "../parts/connection.js";
import { Corrections, definitionOf } from "../parts/definitions.js";
import { fileOf, pasted } from "../parts/pasting.js";
import { previewOf, readingControls } from "../parts/preview.js";
import { Transfer, isCompressed } from "../parts/transfer.js";

const FILTERS = [
  ["", "All files"],
  [".csv,.tsv,.tab,.psv,.txt,.dat,.prn,.fwf,.json,.jsonl,.ndjson", "Text files"],
  [".zip,.zipx,.gz,.tgz,.bz2,.xz,.zst,.tar,.7z,.rar,.pkg,.sit,.sitx", "Archives"],
];
const MODES = {
  append: "Append: add its rows",
  overwrite: "Overwrite: replace all rows",
  upsert: "Upsert: update by key, add the rest",
  create: "Create: only if there are no rows yet",
};
const HEAD_BYTES = 4 << 20;
const MAX_NAME_BYTES = 63;

export function ingestPage() {
  const form = { dataset: query().dataset, compress: !isLocal };
  if (pasted.draft?.dataset !== form.dataset) pasted.draft = null;
  // The file, the dataset that it was last checked against, and how that went.
  let chosen = null;
  let [isDragging, isStarting, refusal] = [false, false, null];

  async function choose(file, draft) {
    refusal = null;
    if (!file) return;
    if (file.size > session.user.max_upload_bytes) {
      refusal = `${file.name} is ${bytes(file.size)}, and the limit is ${bytes(session.user.max_upload_bytes)}. Nothing was sent. Compress it or split it.`;
      return;
    }
    const isNamed = Boolean(form.dataset);
    form.dataset ??= datasetNameOf(file.name);
    form.mode = draft?.mode;
    chosen = { file, draft, isNamed, read: {}, corrections: new Corrections(), isCompressed: await isCompressed(file) };
    await check();
  }

  async function look({ file, name, read }, schema) {
    const ask = (body) => call("POST", path`preview`, { query: { dataset: name, filename: file.name, schema, ...read }, body });
    // The head is enough, unless the format keeps its index at the end as a zip does.
    const found = await ask(file.slice(0, HEAD_BYTES));
    return found.bytes_read >= HEAD_BYTES && file.size > HEAD_BYTES ? ask(file) : found;
  }

  async function check() {
    if (!chosen) return;
    const [own, name] = [chosen, form.dataset?.trim()];
    const preview = (own.preview = {});
    Object.assign(own, { name, dataset: null, trial: null });
    redraw();
    try {
      if (!name) throw new Error("Name the dataset that the rows go to.");
      const dataset = await datasetNamed(name);
      if (own.preview !== preview) return;
      if (!dataset && can("upload", name) && !may("create", name)) throw new Error(`There is no dataset ${name}, and your token may not make one.`);
      if (own.draft) own.file = fileOf(own.draft, dataset?.read?.encoding ?? own.read.encoding);
      own.dataset = dataset;
      preview.data = await look(own);
      if (own.preview === preview) await tryCorrections();
    } catch (error) {
      preview.error = error;
    }
  }

  const isOpen = () => !chosen.dataset || (chosen.dataset.inferred && chosen.dataset.rows === 0);
  const isFirst = () => isOpen() || chosen.dataset.loads === 0;
  const mayCorrect = () => isFirst() && can("administer", chosen.name);
  const declared = () => (isOpen() ? undefined : chosen.dataset.schema);
  const corrected = () => chosen.preview.data && mayCorrect() && chosen.corrections.applyTo(declared()?.fields ?? chosen.preview.data.fields, declared());

  async function tryCorrections() {
    const [schema, trial] = [corrected(), (chosen.trial = {})];
    const failed = ({ message }) => ({ ...chosen?.preview.data, warnings: [`The corrections could not be tried. ${message}`] });
    if (schema) trial.data = await look(chosen, JSON.stringify(schema)).catch(failed);
  }

  /** The modes on offer, with the one that will be used first. */
  function modes() {
    const { dataset, name } = chosen;
    const hasKey = (corrected() || dataset?.schema)?.primaryKey?.length > 0;
    const isOffered = (mode) => (mode !== "upsert" || hasKey) && (!["overwrite", "upsert"].includes(mode) || may(mode, name ?? ""));
    const offered = (dataset?.allowed_modes ?? Object.keys(MODES)).filter(isOffered);
    return [...new Set([form.mode, dataset?.default_mode, "append", ...offered])].filter((mode) => offered.includes(mode));
  }

  async function start() {
    if (isStarting || !chosen.preview.data) return;
    const { file, name, read, dataset } = chosen;
    [isStarting, refusal] = [true, null];
    try {
      const options = { dataset: name, mode: modes()[0], hold: isFirst() && can("execute", name), ...read };
      const schema = corrected();
      if (schema) {
        const json = { ...(dataset && definitionOf(dataset)), schema };
        chosen.dataset = await call("PUT", path`datasets/${name}`, { query: { if_version: dataset?.version ?? 0 }, json });
      }
      const packing = chosen.isCompressed ? "already" : form.compress && file.size ? "compress" : "skip";
      const id = await new Transfer(file, options, packing).start();
      pasted.draft = null;
      go(to`executions/${id}`);
    } catch (error) {
      refusal = error.message;
    }
    isStarting = false;
  }

  function cancel() {
    if (!chosen.isNamed) delete form.dataset;
    chosen = refusal = null;
  }

  function dropZone() {
    const drag = (isOver) => (event) => (event.preventDefault(), (isDragging = isOver));
    function ondrop(event) {
      drag(false)(event);
      const { files } = event.dataTransfer;
      if (files.length > 1) refusal = "Drop one file at a time, or put them in one archive.";
      else return choose(files[0]);
    }
    return h(
      ".drop",
      { class: isDragging && "over", ondragover: drag(true), ondragleave: drag(false), ondrop },
      icon("upload"),
      h("p.lead", "Drop a file here"),
      h("p.muted", `CSV, fixed width, JSON, Excel or Parquet; plain, compressed or archived. Up to ${bytes(session.user.max_upload_bytes)}.`),
      h(
        ".actions",
        h("label.button.primary", "Choose a file", h("input.unseen", { type: "file", accept: form.filter, onchange: ({ target }) => choose(target.files[0]).finally(() => (target.value = "")) })),
        select(form, "filter", FILTERS, { "aria-label": "Files to show in the chooser" }),
        button("Paste text", () => (pasted.draft = { dataset: query().dataset })),
      ),
    );
  }

  function pasteBox(draft) {
    return h(
      ".stack.padded",
      field(draft.name ? "Correct the rejected rows" : "Rows, with their header", area(draft, "text", { rows: 12, wrap: "off", autofocus: true })),
      h(
        ".actions",
        button("Preview", () => draft.text && choose(fileOf(draft), draft), { kind: "primary", "aria-disabled": !draft.text }),
        button("Choose a file instead", () => (pasted.draft = null)),
      ),
    );
  }

  function modeControl() {
    const [offered, shown] = [modes(), { mode: modes()[0] }];
    return select(shown, "mode", Object.entries(MODES).filter(([mode]) => offered.includes(mode)), { onchange: () => (form.mode = shown.mode) });
  }

  function destination() {
    const names = use(path`summaries`, { limit: 200 }).data?.items.map((each) => each.name).filter((name) => can("upload", name));
    const dataset = chosen?.dataset;
    const hint = chosen?.preview?.data ? (dataset ? "It exists." : "It is new, and this file decides its columns.") : "Leave it empty to name it after the file.";
    const pinned = readOptions(dataset?.read);
    return [
      h(
        ".padded",
        row(
          field("Dataset", input(form, "dataset", { list: "datasets", onchange: check }), hint),
          chosen && field("Write mode", modeControl()),
        ),
        h("datalist", { id: "datasets" }, names?.map((name) => h("option", { value: name }))),
      ),
      pinned.length > 0 && h(".pinned", h("h3", icon("lock"), "Format options that the dataset pins"), facts(pinned)),
    ];
  }

  function preview(found) {
    const correcting = mayCorrect() && { corrections: chosen.corrections, schema: declared(), onchange: tryCorrections };
    return previewOf(found, chosen.trial?.data ?? found, correcting);
  }

  // Once it has, the controls stay open.
  const asksForAnOption = () => (chosen.hasAsked ||= /`\w+` option/.test(JSON.stringify([chosen.preview.data?.warnings, chosen.preview.data?.error])));

  if (!grantsWith("upload").length) return () => [pageHeader("Ingest a file"), card(null, empty("lock", "Your token may not send files", "Ask an administrator for the upload role."))];
  return () => [
    pageHeader("Ingest a file", { note: "Nothing is stored until you have seen a preview and pressed Start." }),
    !chosen && refusal && notice("bad", refusal),
    chosen
      ? h(".card.line.padded", icon("file"), h("span.strong.clip", chosen.file.name), h("span.muted.grow", bytes(chosen.file.size)))
      : card(null, pasted.draft ? pasteBox(pasted.draft) : dropZone()),
    card(null, destination()),
    chosen?.preview && [
      card(
        "Preview",
        loaded(chosen.preview, preview),
        readingControls(chosen.read, chosen.dataset?.read, check, asksForAnOption()),
      ),
      refusal && notice("bad", refusal),
      h(
        ".launch",
        button("Start", start, { kind: "primary", picture: "play", "aria-disabled": isStarting || !chosen.preview.data }),
        button("Cancel", cancel),
        !chosen.isCompressed && tick("Compress while sending", checkbox(form, "compress")),
        connectionNote(),
      ),
    ],
  ];
}

/** Asked by way of the list, as a dataset that is not there yet is no fault. */
async function datasetNamed(name) {
  const { items } = await call("GET", path`summaries`, { query: { search: name, limit: 1000 } });
  return items.some((each) => each.name === name) ? parseExactly(await (await send("GET", path`datasets/${name}`)).text()) : null;
}

function datasetNameOf(filename) {
  const stem = filename.replace(/(\.([A-Za-z][A-Za-z0-9]{0,6}|7z)){1,2}$/, "").normalize("NFKC").toLowerCase();
  const letters = [...(stem.match(/[\p{L}\p{N}]+/gu)?.join("_") ?? "file")];
  while (new Blob(letters).size > MAX_NAME_BYTES) letters.pop();
  return letters.join("");
}
