// The schedules of one stage or scenario, and their editor.

import { call, can, path, refresh, use } from "../kit/api.js";
import { h, redraw } from "../kit/dom.js";
import { ago } from "../kit/format.js";
import { checkbox, checkedName, draftOf, field, fromPairs, input, pairsEditor, row, select, tick, toPairs } from "../kit/forms.js";
import { openDialog } from "../kit/overlays.js";
import { button, card, loaded, menu } from "../kit/widgets.js";
import { confirmFirst } from "./undoing.js";

const KINDS = [["cron", "Cron expression"], ["every", "Interval"]];
const TYPING_PAUSE = 350;

const urlOf = (family, owner, name) => path`${family}s/${owner}/schedules/${name}`;

/** `family` is "stage" or "scenario". */
export function schedulesCard(family, owner) {
  const mayChange = can("administer", family === "stage" ? owner : `${family}:${owner}`);

  function entry({ name, schedule, next_times: [next] }) {
    const isOn = schedule.enabled !== false;
    const toggle = () => call("PUT", urlOf(family, owner, name), { json: { ...schedule, enabled: !isOn } }).finally(refresh);
    const remove = () => confirmFirst(`Delete the schedule ${name}?`, "Delete", `${owner} will no longer run at its times. Its past jobs stay.`, () => call("DELETE", urlOf(family, owner, name)));
    return h(
      "li.line",
      h("input.switch", { type: "checkbox", role: "switch", checked: isOn, disabled: !mayChange, "aria-label": `The schedule ${name}`, onchange: toggle }),
      h(
        ".grow",
        h(".spaced", h("span.strong", name), h("code", schedule.cron ?? `every ${schedule.every}`), schedule.cron && h("span.muted", schedule.timezone ?? "UTC")),
        h(".muted", next ? ["Next ", ago(next), `, on ${written(next)}`] : isOn ? "It has no time left" : "Switched off"),
      ),
      mayChange && menu(`Actions on the schedule ${name}`, [["Edit", () => edit(family, owner, name, schedule)], ["Delete", remove]], { id: `schedule-${name}` }),
    );
  }

  return card(
    ["Schedules", mayChange && button("Add schedule", () => edit(family, owner), { picture: "plus" })],
    loaded(use(path`schedules`, {}, { every: 3000 }), ({ items }) => {
      const own = items.filter((each) => each[family] === owner);
      return own.length ? h("ul.feed", own.map(entry)) : h("p.calm", "It has none. Add one to run it by the clock.");
    }),
  );
}

/** As the clocks of the schedule's own zone show it. */
function written(iso) {
  const style = { weekday: "short", day: "numeric", month: "short", year: "numeric", timeZone: "UTC" };
  return `${new Date(`${iso.slice(0, 10)}T00:00Z`).toLocaleDateString("en-GB", style)} at ${iso.slice(11, 19)}`;
}

function edit(family, owner, name, current) {
  const draft = current ? draftOf(current) : { cron: "0 6 * * *", timezone: Intl.DateTimeFormat().resolvedOptions().timeZone };
  const form = { name, kind: draft.every ? "every" : "cron" };
  const parameters = toPairs(draft.parameters);
  const timing = () => ({ cron: null, every: null, [form.kind]: draft[form.kind], timezone: draft.timezone });
  let preview = {};

  function nextTimes() {
    const key = JSON.stringify(timing());
    if (key !== preview.key) {
      clearTimeout(preview.timer);
      const own = (preview = { key, data: preview.data });
      const ask = () => call("POST", path`schedules/preview`, { body: key }).then((data) => (own.data = data), (error) => (own.error = error)).then(redraw);
      if (draft[form.kind]) own.timer = setTimeout(ask, own.data ? TYPING_PAUSE : 0);
    }
    if (!draft[form.kind]) return h("p.muted", "Fill it in to see them.");
    if (preview.error) return h("p.bad-text", preview.error.message.replace("The body is not valid: ", "That is not valid: "));
    return loaded(preview, ({ items }) => (items.length ? h("ol.times", items.map((each) => h("li", written(each)))) : h("p.warn-text", "It would never fire.")));
  }

  openDialog({
    title: name ? `The schedule ${name}` : "New schedule",
    body: () => [
      row(!name && field("Name", input(form, "name", { required: true })), field("Kind", select(form, "kind", KINDS))),
      row(
        form.kind === "cron"
          ? field("Cron expression", input(draft, "cron", { required: true, class: "mono" }), "Five fields, or Quartz's six or seven, such as `0 0 18 LW * ?`.")
          : field("Every", input(draft, "every", { required: true, placeholder: "15m" }), "Such as `30s`, `15m`, `6h` or `1d`."),
        field("Time zone", input(draft, "timezone", { list: "zones", placeholder: "UTC" })),
      ),
      h("datalist", { id: "zones" }, Intl.supportedValuesOf("timeZone").map((zone) => h("option", { value: zone }))),
      h(".effect", { role: "status" }, h("h3", "Next times"), nextTimes()),
      field("After a time with no worker", select(draft, "missed", [["run_once", "Run once for the missed ticks"], ["skip", "Skip the missed ticks"]])),
      family === "stage"
        ? [tick("Also run all that depends on it", checkbox(draft, "downstream")), tick("Rebuild, taking everything", checkbox(draft, "rebuild"))]
        : pairsEditor("Parameters", "parameter", parameters),
    ],
    async submit() {
      const { items } = await call("GET", path`schedules`);
      const isTaken = items.some((each) => each[family] === owner && each.name === checkedName(form.name));
      if (isTaken && !name) throw new Error("That name is taken.");
      await call("PUT", urlOf(family, owner, checkedName(form.name)), { json: { ...draft, ...timing(), parameters: fromPairs(parameters) } });
    },
  });
}
