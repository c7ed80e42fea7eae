// Lists of executions, and their filters.

import { h } from "../kit/dom.js";
import { ago, number, took, words } from "../kit/format.js";
import { field, input, select } from "../kit/forms.js";
import { go, here, query, to } from "../kit/router.js";
import { Pager, badge, button, card, empty, menu, table } from "../kit/widgets.js";
import { actionsOn } from "./undoing.js";

const STATUSES = ["running", "waiting", "loaded", "duplicate", "validated", "failed", "terminated", "rolled_back"];
const FILTERS = ["status", "filename", "sender", "process_id", "source", "since", "until"];
const JOB_TITLES = { run: "Run", drop: "Drop of the table", adopt: "Adoption of the table" };

export const titleOf = (each) => each.filename ?? (each.kind === "load" ? (each.request.jobs ? "Rows from a scenario" : "Unnamed file") : (JOB_TITLES[each.kind] ?? words(each.kind)));

export const executionLink = (each) =>
  h("a.strong", { href: each.kind === "run" ? to`jobs/${each.id}` : to`executions/${each.id}` }, titleOf(each));

export function executionTable(items, { isOfOne = false } = {}) {
  const count = (each, value) => (each.kind === "run" ? "–" : number(value));
  const datasetLink = ({ dataset }) => (dataset.includes(":") ? dataset : h("a", { href: to`datasets/${dataset}` }, dataset));
  return table(
    "Executions",
    [
      ["File", executionLink, "wrap"],
      isOfOne ? ["Load", (each) => each.load_number ?? "–", "count"] : ["Dataset", datasetLink],
      ["Status", (each) => badge(each.status)],
      ["Read", (each) => count(each, each.rows.read), "count"],
      ["Rejected", (each) => h("span", { class: each.results.failed ? "warn-text" : null }, count(each, each.results.failed)), "count"],
      ["Started", (each) => ago(each.started_at), "nowrap"],
      ["Took", took, "count"],
      ["By", (each) => each.actions[0].by],
      ["Actions", (each) => menu(`Actions on ${titleOf(each)}`, actionsOn(each), { id: `menu-${each.id}` }), "tools"],
    ],
    items,
  );
}

/** The filters are in the address. Returns the function that draws the list. */
export function executionHistory(url, { isOfOne, nothingYet }) {
  const pager = new Pager();
  let [form, formIsOf] = [];
  return () => {
    const chosen = Object.fromEntries(FILTERS.map((name) => [name, query()[name]]).filter(([, value]) => value));
    if (formIsOf !== JSON.stringify(chosen)) [form, formIsOf] = [{ ...chosen }, JSON.stringify(chosen)];
    const apply = (values) => go(here(Object.fromEntries(FILTERS.map((name) => [name, values[name]?.trim()]))), { replace: true });
    const onchange = () => apply(form);
    const isFiltered = Object.keys(chosen).length > 0;
    const midnight = (day, later) => day && new Date(new Date(`${day}T00:00`).setHours(24 * later)).toJSON();
    const asked = { ...chosen, since: midnight(chosen.since, 0), until: midnight(chosen.until, 1) };
    if (chosen.filename && !/[*?]/.test(chosen.filename)) asked.filename = `*${chosen.filename}*`;
    const nothingFound = () => empty("history", "No execution matches", "Loosen a filter, or clear them all.", button("Clear the filters", () => apply({})));
    return card(
      null,
      h(
        ".filters",
        field("Status", select(form, "status", [["", "Any"], ...STATUSES.map((each) => [each, badge(each).textContent])], { onchange })),
        field("File name", input(form, "filename", { onchange })),
        field("Sender", input(form, "sender", { onchange })),
        field("Process id", input(form, "process_id", { onchange })),
        field("Source", input(form, "source", { onchange })),
        field("From", input(form, "since", { type: "date", onchange })),
        field("To", input(form, "until", { type: "date", onchange })),
      ),
      pager.draw(url, asked, { every: 2000 }, (items) => (items.length ? executionTable(items, { isOfOne }) : isFiltered ? nothingFound() : nothingYet())),
    );
  };
}
