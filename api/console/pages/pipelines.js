// The stages as a graph, and the one that is chosen.

import { begin, can, grantsWith, path } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { ago, words } from "../kit/format.js";
import { checkbox, tick } from "../kit/forms.js";
import { openDialog } from "../kit/overlays.js";
import { go, here, query, to } from "../kit/router.js";
import { badge, button, card, empty, facts, linkButton, loaded, menu, notice, pageHeader } from "../kit/widgets.js";
import { activityLog } from "../parts/jobs.js";
import { deleteRecipe, editStage, recipesOf } from "../parts/recipes.js";
import { schedulesCard } from "../parts/schedules.js";

const NODE = { width: 206, height: 112, across: 44, down: 20, margin: 20 };

const inputsOf = ({ recipe }) => recipe?.inputs ?? (recipe?.input ? [recipe.input] : []);
const choose = (name) => go(here({ stage: name }), { replace: true });

export function pipelinesPage() {
  const log = activityLog(() => h("p.calm", "It has not run yet."));
  return () => {
    const stages = recipesOf("stage", 1000);
    const add = grantsWith("administer").length > 0 && button("New stage", () => editStage(null, choose), { kind: "primary", picture: "plus" });
    const advice = "A stage pulls files into a dataset, or fills one from others with SQL. Make one here, or apply a folder of YAML with forebay apply.";
    return [
      pageHeader("Pipelines", { actions: stages.data?.items.length > 0 && add }),
      loaded(stages, ({ items }) => {
        if (!items.length) return card(null, add ? empty("pipeline", "No stages yet", advice, add) : empty("pipeline", "No stages that your token may see", "It takes the read or execute role."));
        const nodes = laidOut(items);
        const chosen = nodes.get(query().stage) ?? nodes.values().next().value;
        return [graph(nodes, chosen), h(".stack", { key: chosen.name }, panel(chosen, log))];
      }),
    ];
  };
}

/** Each stage stands one column past its furthest input, as near to its inputs' row as there is room. */
function laidOut(stages) {
  const byName = new Map(stages.map((each) => [each.name, each]));
  const [nodes, taken] = [new Map(), new Set()];
  function place(name) {
    if (nodes.has(name)) return nodes.get(name);
    const stage = byName.get(name) ?? { name };
    const inputs = inputsOf(stage).map(place);
    if (nodes.has(name)) return nodes.get(name); // placing its last input has placed it
    const column = Math.max(-1, ...inputs.map((each) => each.column)) + 1;
    let row = inputs.length ? Math.min(...inputs.map((each) => each.row)) : Math.max(-1, ...[...nodes.values()].map((each) => each.row)) + 1;
    while (taken.has(`${column} ${row}`)) row += 1;
    taken.add(`${column} ${row}`);
    const [x, y] = [NODE.margin + column * (NODE.width + NODE.across), NODE.margin + row * (NODE.height + NODE.down)];
    nodes.set(name, { ...stage, inputs, column, row, x, y });
    stages.filter((other) => inputsOf(other).includes(name) && inputsOf(other).every((each) => nodes.has(each))).forEach((other) => place(other.name));
    return nodes.get(name);
  }
  stages.forEach((each) => place(each.name));
  return nodes;
}

/** A chain's job is also that of its first stage, which goes by its own step. */
function statusOf({ latest_job: job, name }) {
  const own = job?.operations.find((each) => each.title === name && !each.job);
  return own && own.status !== "pending" ? own.status : job?.status;
}

function graph(nodes, chosen) {
  const all = [...nodes.values()];
  const [width, height] = [["x", "width"], ["y", "height"]].map(([at, size]) => Math.max(...all.map((each) => each[at])) + NODE[size] + NODE.margin);
  function edge(from, node) {
    const [x1, y1, x2, y2] = [from.x + NODE.width, from.y + NODE.height / 2, node.x - 2, node.y + NODE.height / 2];
    const bend = NODE.across / 2;
    // One that skips columns runs in the gap under the stages between.
    const lane = y1 + (NODE.height + NODE.down) / 2;
    const way = node.column - from.column > 1 ? `C${x1 + bend} ${y1} ${x1 + bend} ${lane} ${x1 + 2 * bend} ${lane}H${x2 - 2 * bend}C${x2 - bend} ${lane}` : `C${x1 + bend} ${y1}`;
    return h("path", { class: node.stale && "stale", d: `M${x1} ${y1}${way} ${x2 - bend} ${y2} ${x2} ${y2}m-6-5l6 5-6 5` });
  }
  return h(
    ".card.scroller.canvas",
    { tabindex: 0, role: "group", "aria-label": "The graph of stages" },
    h(
      ".graph",
      { style: { width: `${width}px`, height: `${height}px` } },
      h("svg", { width, height, "aria-hidden": true }, all.flatMap((node) => node.inputs.map((from) => edge(from, node)))),
      all.map((node) => nodeOf(node, node === chosen)),
    ),
  );
}

function nodeOf(node, isChosen) {
  const { name, recipe, x, y } = node;
  const status = statusOf(node);
  const style = { left: `${x}px`, top: `${y}px`, width: `${NODE.width}px`, height: `${NODE.height}px` };
  const after = node.inputs.length ? `, after ${node.inputs.map((each) => each.name).join(" and ")}` : "";
  return h(
    ".node",
    { key: name, style, class: isChosen && "chosen", role: "group", "aria-label": `${name}${after}` },
    h(".line", h("a.strong.grow.clip", { href: here({ stage: name }), title: name, "aria-current": isChosen ? "true" : null }, name), h("span.kind", recipe?.kind ?? "dataset")),
    h(".line", status ? badge(status, status === "completedWithError" ? "Failed" : undefined) : h("span.muted", "Not run yet"), node.stale ? badge("stale") : status && h("span.muted.clip", ago(node.latest_job.started_at))),
    h(
      ".actions",
      can("execute", name) && [button("Run", () => run(name, false), { kind: "link" }), button("Rebuild", () => run(name, true), { kind: "link" })],
      linkButton("Executions", to`datasets/${name}`, { kind: "link" }),
    ),
  );
}

function run(name, isRebuild) {
  const form = { downstream: !isRebuild };
  const effect = isRebuild
    ? "It takes everything again. A store's files replace their earlier loads, and any other stage overwrites its dataset. Files that were rolled back or erased stay out."
    : "A store takes its new files, an incremental stage its new rows, and any other stage overwrites its dataset.";
  openDialog({
    title: `${isRebuild ? "Rebuild" : "Run"} ${name}`,
    label: isRebuild ? "Rebuild" : "Run",
    body: () => [h("p", effect), tick(`Then ${isRebuild ? "rebuild" : "run"} all that depends on it`, checkbox(form, "downstream"))],
    async submit() {
      await begin("POST", path`stages/${name}/${isRebuild ? "rebuild" : "run"}`, { query: { downstream: Boolean(form.downstream) } });
      choose(name);
    },
  });
}

function panel(node, log) {
  const { name, recipe, version, author } = node;
  const mayChange = can("administer", name);
  const tools = recipe
    ? [button("Edit", () => editStage(node)), menu(`Actions on ${name}`, [["Delete the stage", () => deleteRecipe("stage", name)]], { id: "stage-menu" })]
    : button("Pull from a source", () => editStage(null, choose, name));
  const { kind, sql, description, ...rest } = recipe ?? {};
  const told = (value) => (value === true ? "Yes" : [value].flat().join(", "));
  return [
    node.stale && notice("warn", "Rows that it was built on have been taken back. The next run corrects it."),
    h(
      ".columns",
      card(
        [name, mayChange && tools],
        recipe
          ? facts([["Description", description], ["Kind", words(kind)], ...Object.entries(rest).map(([key, value]) => [words(key), told(value)]), ["Version", `${version}, by ${author}`]])
          : h("p.calm", "A dataset that files are sent to. Running it runs what depends on it."),
        sql && h("pre.sql", { tabindex: 0 }, sql),
      ),
      schedulesCard("stage", name),
    ),
    card("Jobs", log({ stage: name })),
  ];
}
