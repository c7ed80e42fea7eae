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

/**
 * `outcome` is how the rows fare, with any corrections. `correcting` is {corrections, schema, onchange},
 * if the types and the key can be changed.
 */
export function previewOf({ fields, sample }, outcome, correcting) {
  const { verdict, error, rows } = outcome;
  const format = readOptions(outcome.read).filter(([name]) => SUMMED_UP.includes(name));
  function controls(each) {
    const { corrections, schema, onchange } = correcting;
    const own = { type: corrections.typeOf(each), isKey: corrections.isInKey(each.name, schema) };
    const retype = () => (corrections.types.set(each.name, own.type), onchange());
    const rekey = () => (corrections.inKey.set(each.name, Boolean(own.isKey)), onchange());
    return h(
      ".line",
      select(own, "type", TYPES, { "aria-label": `Type of ${each.name}`, onchange: retype }),
      h("label.tick", checkbox(own, "isKey", { "aria-label": `${each.name} is in the key`, onchange: rekey }), "key"),
    );
  }
  const heading = (each) => h(".column", h("span.strong", { title: each.title }, each.name), correcting ? controls(each) : h("span.muted", each.type));
  return h(
    "",
    h(
      ".padded.stack.tight",
      notice(TONES[verdict], [h("strong", outcome.message), " ", error && message(error.message)]),
      outcome.warnings.map((each) => notice("info", each)),
      outcome.read && h("p.muted.spaced", h("span", `${counted(rows.read, "row")} checked, ${rows.bad + rows.ugly} rejected`), format.map(([name, value]) => h("span", `${name} `, h("code", value)))),
      correcting && fields.length > 0 && h("p.muted", "Correct any type, and tick the columns that identify a row. Any change fixes all types as shown here, though later rows may not fit them."),
    ),
    fields.length > 0 && table("First rows", fields.map((each, at) => [heading(each), (row) => cell(row[at]), "data"]), sample),
    outcome.rejects.length > 0 && [h("h3.padded", "Rows that would be rejected"), failureTable(outcome.rejects)],
  );
}

/** What the dataset has `pinned` is not offered. */
export function readingControls(read, pinned = {}, onchange, isNeeded) {
  const control = ([name, label, options]) =>
    !(name in pinned) &&
    field(label, options ? select(read, name, [["", "Detect"], ...options], { onchange }) : input(read, name, { placeholder: "Detect", onchange }));
  return h("details.more", { key: isNeeded, open: isNeeded }, h("summary", "Is it misread? Say how it is written"), h(".filters", CHOICES.map(control)));
}
