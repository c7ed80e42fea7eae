// Each field's nulls, range, commonest values and histogram.

import { path, use } from "../kit/api.js";
import { bars } from "../kit/charts.js";
import { h } from "../kit/dom.js";
import { counted, number } from "../kit/format.js";
import { here, query } from "../kit/router.js";
import { button, cell, facts, linkButton, loaded, notice } from "../kit/widgets.js";

const SAMPLE = 10000;
const AT_ONCE = 3;
const PAGE = 24;
const SCALED = ["integer", "number", "year", "date", "time", "datetime", "duration"];

/** Returns the function that draws it. Fields are asked for a few at a time, so the first show at once. */
export function fieldAnalysis() {
  let shown = PAGE;
  return (dataset) => {
    const { execution, exact } = query();
    const url = execution ? path`executions/${execution}/analysis` : path`datasets/${dataset.name}/analysis`;
    const { fields } = dataset.schema;
    let awaited = 0;
    const resources = fields.slice(0, shown).map((each) => {
      const resource = awaited < AT_ONCE ? use(url, { field: each.name, sample: exact ? null : SAMPLE }) : {};
      awaited += resource.data === undefined && !resource.error;
      return resource;
    });
    const [{ data: first }] = resources;
    return h(
      ".stack",
      first &&
        (first.sampled || execution) &&
        notice(
          "info",
          `${first.sampled ? "Estimated from a sample of" : "Of the"} ${counted(first.rows, "row")}${execution ? ` of load ${first.load_number}` : ""}.`,
          first.sampled && linkButton("Analyse every row", here({ exact: "yes" })),
          execution && linkButton("Analyse the whole dataset", here({ execution: null, exact: null })),
        ),
      h(
        ".tiles",
        resources.map((resource, at) =>
          h("section.card", h("header", h("h2.clip", fields[at].name), h("span.kind", fields[at].type)), loaded(resource, ({ rows, fields: [found] }) => findings(found, rows))),
        ),
      ),
      fields.length > shown && h("", button(`Show ${Math.min(PAGE, fields.length - shown)} more fields`, () => (shown += PAGE))),
    );
  };
}

function findings(found, rows) {
  const { histogram, commonest } = found;
  const unit = SCALED.includes(found.type) ? "" : " characters";
  const listed = Array.from({ length: 10 }, (_, at) => {
    const bucket = histogram.find((each) => each.bucket === at + 1);
    return { label: bucket ? `${bucket.low} to ${bucket.high}${unit}` : "Between", value: bucket?.count ?? 0 };
  });
  const share = (count) => `${((100 * count) / (rows || 1)).toFixed(1)}%`;
  return [
    histogram.length > 0 && h(".padded", bars(`Histogram of ${found.name}`, listed, { isSmall: true, ends: [histogram[0].low + unit, histogram.at(-1).high + unit] })),
    facts([
      ["Null", `${number(found.nulls)} (${share(found.nulls)})`],
      ["Distinct", number(found.distinct)],
      ["Least", cell(found.min)],
      ["Greatest", cell(found.max)],
    ]),
    commonest[0]?.count > 1 &&
      h("ul.commonest", { "aria-label": "Commonest values" }, commonest.slice(0, 5).map((each) => h("li", { style: { "--share": share(each.count) } }, h("span.clip", each.value), h("span.muted", number(each.count))))),
  ];
}
