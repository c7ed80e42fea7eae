import { path, use } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { moment, took } from "../kit/format.js";
import { query, to } from "../kit/router.js";
import { badge, card, choices, empty, facts, linkButton, loaded, menu, notice, pageHeader, tabs } from "../kit/widgets.js";
import { executionHistory } from "../parts/executions.js";
import { activityLog, causeOf, jobTitle, operationList } from "../parts/jobs.js";
import { actionsOn } from "../parts/undoing.js";

const STATUSES = [["", "All"], ["running", "Running"], ["completed", "Completed"], ["completedWithError", "With error"]];

export function activityPage() {
  const executions = executionHistory(path`executions`, {
    nothingYet: () => empty("history", "Nothing has been sent yet", "Every file shows here, with what became of it.", linkButton("Ingest a file", to`ingest`)),
  });
  const jobs = activityLog(() => empty("history", "No jobs here", "Run a stage or a scenario, and it shows here with its operations.", linkButton("Go to the pipelines", to`pipelines`)));
  return () => {
    const [tab, bar] = tabs([["executions", "Executions"], ["jobs", "Jobs"]]);
    const { status = "" } = query();
    return [
      pageHeader("Activity"),
      bar,
      tab === "jobs" ? card(["Stages and scenarios", choices("Status", "status", STATUSES, status)], jobs({ status })) : executions(),
    ];
  };
}

export function jobPage(id) {
  const live = { every: (data) => (data?.status === "running" || !data ? 400 : 0) };
  return () => {
    const [job, execution] = [use(path`jobs/${id}`, {}, live), use(path`executions/${id}`, {}, live)];
    const { data } = job;
    const home = data && (data.stage ? [data.stage, `${to`pipelines`}?stage=${data.stage}`] : [data.scenario, to`scenarios/${data.scenario}`]);
    return [
      pageHeader(data ? jobTitle(data) : "Job", {
        trail: [["Activity", `${to`activity`}?tab=jobs`]],
        status: data && h("span", { role: "status" }, badge(data.status)),
        actions: execution.data && menu("Actions", actionsOn(execution.data), { id: "actions", showLabel: true }),
      }),
      loaded(job, () => [
        card(
          null,
          facts([
            [data.stage ? "Stage" : "Scenario", h("a", { href: home[1] }, home[0])],
            ["Version", data.version],
            ["Started", `${moment(data.started_at)}, ${causeOf(data)}`],
            ["Took", took(data)],
            ["Job", h("code", data.id)],
            ["Process", h("a", { href: `${to`activity`}?process_id=${encodeURIComponent(data.process_id)}` }, data.process_id)],
            data.parent && ["Part of", h("a", { href: to`jobs/${data.parent}` }, data.parent)],
            ...Object.entries(data.parameters).map(([name, value]) => [`\${${name}}`, value]),
          ]),
        ),
        data.error && data.operations.length > 0 && !data.operations.some((each) => each.error?.code === data.error.code) && notice("bad", data.error.message),
        card("Operations", h(".padded", operationList(data))),
      ]),
    ];
  };
}
