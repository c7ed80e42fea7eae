// Rows and rejects over time, for all datasets or one.

import { path, use } from "../kit/api.js";
import { bars } from "../kit/charts.js";
import { h } from "../kit/dom.js";
import { number } from "../kit/format.js";
import { query } from "../kit/router.js";
import { card, choices, loaded } from "../kit/widgets.js";

const HOUR = 3600000;
const SPANS = { "24h": [24, 1, "24 hours"], "14d": [14, 24, "14 days"], "60d": [60, 24, "60 days"] };

export function activityCharts(dataset) {
  const span = Object.hasOwn(SPANS, query().span) ? query().span : "14d";
  const [steps, hours] = SPANS[span];
  const now = new Date();
  const since = now.setHours(hours === 1 ? now.getHours() : 0, 0, 0, 0) - (steps - 1) * hours * HOUR;
  const style = hours === 1 ? { hour: "2-digit", minute: "2-digit" } : { day: "numeric", month: "short" };
  const activity = use(path`activity`, { since: new Date(since).toISOString(), step_hours: hours, dataset }, { every: 5000 });

  function chart(items, measure, tone) {
    const byStart = new Map(items.map((each) => [Date.parse(each.start), each[measure]]));
    const listed = Array.from({ length: steps }, (_, at) => since + at * hours * HOUR).map((start) => ({
      // An hour on, so that a change of the clocks does not name the day before.
      label: new Date(start + (hours === 1 ? 0 : HOUR)).toLocaleString("en-GB", style),
      value: byStart.get(start) ?? 0,
    }));
    const total = listed.reduce((sum, bar) => sum + bar.value, 0);
    return h("", h("p.total", h("strong", number(total)), ` ${total === 1 ? "row" : "rows"} ${measure}`), bars(`rows ${measure}`, listed, { tone }));
  }

  return card(
    ["Rows over time", choices("Span of time", "span", Object.entries(SPANS).map(([name, [, , text]]) => [name, text]), span)],
    loaded(activity, ({ items }) => h(".columns.padded", chart(items, "loaded"), chart(items, "rejected", "warn"))),
  );
}
