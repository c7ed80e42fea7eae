// A file's first rows, and the corrections that can be made before it is sent.

import { h } from "../kit/dom.js";
import { counted, message, readOptions } from "../kit/format.js";
import { checkbox, field, input, select } from "../kit/forms.js";
import { cell, notice, table } from "../kit/widgets.js";
import { failureTable } from "./rejects.js";

export const TYPES = ["string", "integer", "number", "boolean", "date", "time", "datetime", "year", "duration", "json"];
const TONES = { no_major_issues: "good", type_undetermined: "warn", analysis_error: "bad" };
const SUMMED_UP = ["Format", "Encoding", "Delimiter", "Sheet"];
const CHOICES = [
  ["delimiter", "Delimiter", [[",", "Comma"], [";", "Semicolon"], ["tab", "Tab"], ["|", "Bar"], ["none", "None"]]],
  ["header", "Header row", [["true", "Yes"], ["false", "No"]]],
  ["decimal", "Decimal mark", [[".", "Point"], [",", "Comma"]]],
  ["date_order", "Date order", [["dmy", "Day, month, year"], ["mdy", "Month, day, year"], ["ymd", "Year, month, day"]]],
  ["encoding", "Encoding"],
  ["sheet", "Sheet"],
];

/** With `corrections`, an object to keep them in, the types and the key can be changed. */
export function previewOf(preview, corrections) {
  const { verdict, error, rows, fields, sample } = preview;
  const format = readOptions(preview.read).filter(([name]) => SUMMED_UP.includes(name));
  const heading = (each) => {
    const own = corrections && (corrections[each.name] ??= { type: each.type });
    return h(
      ".column",
      h("span.strong", { title: each.title }, each.name),
      own
        ? h(".line", select(own, "type", TYPES, { "aria-label": `Type of ${each.name}` }), h("label.tick", checkbox(own, "isKey", { "aria-label": `${each.name} is in the key` }), "key"))
        : h("span.muted", each.type),
    );
  };
  return h(
    "",
    h(
      ".padded.stack.tight",
      notice(TONES[verdict], [h("strong", preview.message), " ", error && message(error.message)]),
      preview.warnings.map((each) => notice("info", each)),
      preview.read && h("p.muted.spaced", h("span", `${counted(rows.read, "row")} checked, ${rows.bad + rows.ugly} rejected`), format.map(([name, value]) => h("span", `${name} `, h("code", value)))),
      corrections && fields.length > 0 && h("p.muted", "Correct any type, and tick the columns that identify a row. If you change nothing, the whole file decides the types."),
    ),
    fields.length > 0 && table("First rows", fields.map((each, at) => [heading(each), (row) => cell(row[at]), "data"]), sample),
    preview.rejects.length > 0 && [h("h3.padded", "Rows that would be rejected"), failureTable(preview.rejects)],
  );
}

/** A Table Schema, or null if nothing was corrected. */
export function correctedFields(preview, corrections) {
  const own = (each) => corrections[each.name] ?? each;
  const primaryKey = preview.fields.filter((each) => own(each).isKey).map((each) => each.name);
  const fields = preview.fields.map((each) => (own(each).type === each.type ? each : { name: each.name, title: each.title, type: own(each).type }));
  return primaryKey.length || fields.some((each, at) => each !== preview.fields[at]) ? { fields, primaryKey } : null;
}

/** What the dataset has `pinned` is not offered. */
export function readingControls(read, pinned = {}, onchange) {
  const control = ([name, label, options]) =>
    !(name in pinned) &&
    field(label, options ? select(read, name, [["", "Detect"], ...options], { onchange }) : input(read, name, { placeholder: "Detect", onchange }));
  return h("details.more", h("summary", "Is it misread? Say how it is written"), h(".filters", CHOICES.map(control)));
}
