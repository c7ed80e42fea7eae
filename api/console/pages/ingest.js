// Choosing a file, looking at its first rows, and starting it.

import { call, can, path, session, use } from "../kit/api.js";
import { h, redraw } from "../kit/dom.js";
import { bytes, readOptions } from "../kit/format.js";
import { area, checkbox, field, input, row, select, tick } from "../kit/forms.js";
import { icon } from "../kit/icons.js";
import { go, query, to } from "../kit/router.js";
import { button, card, facts, loaded, notice, pageHeader } from "../kit/widgets.js";
import { connectionNote, isLocal } from "../parts/connection.js";
import { correctedFields, previewOf, readingControls } from "../parts/preview.js";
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

/** Text that another page hands over, such as rejected rows to correct. */
export const handover = {};

export function ingestPage() {
  const form = { dataset: query().dataset, text: handover.text, compress: !isLocal };
  const handedMode = handover.mode;
  let [pastedName, isPasting] = [handover.name, "text" in handover];
  for (const key of Object.keys(handover)) delete handover[key];
  // The file, the dataset that it was last checked against, and how that went.
  let chosen = null;
  let [isDragging, isStarting, refusal] = [false, false, null];

  async function choose(file) {
    refusal = null;
    if (!file) return;
    if (file.size > session.user.max_upload_bytes) {
      refusal = `${file.name} is ${bytes(file.size)}, and the limit is ${bytes(session.user.max_upload_bytes)}. Nothing was sent. Compress it or split it.`;
      return;
    }
    const isNamed = Boolean(form.dataset);
    form.dataset ??= datasetNameOf(file.name);
    chosen = { file, isNamed, read: {}, isCompressed: await isCompressed(file) };
    await check();
  }

  async function check() {
    if (!chosen) return;
    const [own, name] = [chosen, form.dataset?.trim()];
    const preview = (own.preview = {});
    Object.assign(own, { name, corrections: {}, dataset: null });
    if (pastedName) form.mode = handedMode;
    else delete form.mode;
    redraw();
    try {
      if (!name) throw new Error("Name the dataset that the rows go to.");
      const dataset = await datasetNamed(name);
      const look = (body) => call("POST", path`preview`, { query: { dataset: name, filename: own.file.name, ...own.read }, body });
      // The head is enough, unless the format keeps its index at the end as a zip does.
      let found = await look(own.file.slice(0, HEAD_BYTES));
      if (found.bytes_read >= HEAD_BYTES && own.file.size > HEAD_BYTES) found = await look(own.file);
      if (own.preview === preview) own.dataset = dataset;
      preview.data = found;
    } catch (error) {
      preview.error = error;
    }
  }

  const isFirst = () => !chosen.dataset || (chosen.dataset.inferred && chosen.dataset.rows === 0);

  async function start() {
    if (isStarting || !chosen.preview.data) return;
    const { file, name, read, corrections } = chosen;
    [isStarting, refusal] = [true, null];
    try {
      const schema = isFirst() && correctedFields(chosen.preview.data, corrections);
      if (schema) await call("PUT", path`datasets/${name}`, { json: { schema } });
      const options = { dataset: name, mode: form.mode, hold: isFirst() && can("execute", name), ...read };
      const packing = chosen.isCompressed ? "already" : form.compress && file.size ? "compress" : "skip";
      go(to`executions/${await new Transfer(file, options, packing).start()}`);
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
        button("Paste text", () => (isPasting = true)),
      ),
    );
  }

  function pasteBox() {
    const asFile = () => new File([form.text ?? ""], pastedName ?? "pasted.txt");
    return h(
      ".stack.padded",
      field(pastedName ? "Correct the rejected rows" : "Rows, with their header", area(form, "text", { rows: 12, wrap: "off", autofocus: true })),
      h(".actions", button("Preview", () => form.text && choose(asFile()), { kind: "primary", "aria-disabled": !form.text }), button("Choose a file instead", () => ([isPasting, pastedName] = [false]))),
    );
  }

  function destination() {
    const names = use(path`summaries`, { limit: 200 }).data?.items.map((each) => each.name).filter((name) => can("upload", name));
    const dataset = chosen?.dataset;
    const modes = dataset?.allowed_modes ?? Object.keys(MODES).filter((mode) => mode !== "upsert" || dataset?.schema.primaryKey);
    const usual = dataset?.default_mode ?? (modes.includes("append") ? "append" : modes[0]);
    const hint = chosen?.preview?.data ? (dataset ? "It exists." : "It is new, and this file decides its columns.") : "Leave it empty to name it after the file.";
    const pinned = readOptions(dataset?.read);
    return [
      h(
        ".padded",
        row(
          field("Dataset", input(form, "dataset", { list: "datasets", onchange: check }), hint),
          chosen && field("Write mode", select(form, "mode", [usual, ...modes.filter((mode) => mode !== usual)].map((mode) => [mode, MODES[mode]]))),
        ),
        h("datalist", { id: "datasets" }, names?.map((name) => h("option", { value: name }))),
      ),
      pinned.length > 0 && h(".pinned", h("h3", icon("lock"), "Format options that the dataset pins"), facts(pinned)),
    ];
  }

  return () => [
    pageHeader("Ingest a file", { note: "Nothing is stored until you have seen a preview and pressed Start." }),
    !chosen && refusal && notice("bad", refusal),
    chosen
      ? h(".card.line.padded", icon("file"), h("span.strong.clip", chosen.file.name), h("span.muted.grow", bytes(chosen.file.size)))
      : card(null, isPasting ? pasteBox() : dropZone()),
    card(null, destination()),
    chosen?.preview && [
      card(
        "Preview",
        loaded(chosen.preview, (preview) => previewOf(preview, isFirst() && can("administer", chosen.name) && chosen.corrections)),
        readingControls(chosen.read, chosen.dataset?.read, check),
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
  return items.some((each) => each.name === name) ? call("GET", path`datasets/${name}`) : null;
}

function datasetNameOf(filename) {
  const stem = filename.replace(/(\.([A-Za-z][A-Za-z0-9]{0,6}|7z)){1,2}$/, "").normalize("NFKC").toLowerCase();
  const letters = [...(stem.match(/[\p{L}\p{N}]+/gu)?.join("_") ?? "file")];
  while (new Blob(letters).size > MAX_NAME_BYTES) letters.pop();
  return letters.join("");
}
