// Rejected rows: by cause, by fault, and as they stand in the file.

import { can, downloadLink, path, send, use } from "../kit/api.js";
import { h } from "../kit/dom.js";
import { counted, message, number, words } from "../kit/format.js";
import { go, to } from "../kit/router.js";
import { Pager, button, card, cell, linkButton, loaded, notice, table } from "../kit/widgets.js";
import { decoderOf, pasted } from "./pasting.js";

const MOST_TO_CORRECT = 2000;
const SHOWN_CHARACTERS = 20000;

const lineOf = (reject) => `${reject.member ? `${reject.member}, ` : ""}${number(reject.line)}`;
const liveWhile = (execution) => ({ every: execution.status === "running" ? 1000 : 0 });

export function failureTable(rejects) {
  const each = (draw) => (reject) => reject.errors.map((error) => h("", draw(error)));
  return table(
    "Failures",
    [
      ["Row", lineOf, "count"],
      ["Field", each((error) => error.field ?? h("span.muted", "whole row")), "nowrap"],
      ["Message", each((error) => error.message), "fill"],
    ],
    rejects,
  );
}

/** Returns the function that draws the causes, and the failures of the one that is chosen. */
export function failures() {
  const pager = new Pager(50);
  let chosen = null;
  return (execution) => {
    const isChosen = (cause) => chosen?.code === cause.code && chosen.field === cause.field;
    const choose = (cause) => button(words(cause.code), () => (chosen = isChosen(cause) ? null : cause), { kind: "link", "aria-pressed": isChosen(cause) });
    const causes = ({ items }) =>
      table(
        "Causes",
        [
          ["Rows", (cause) => number(cause.count), "count"],
          ["Field", (cause) => cause.field ?? h("span.muted", "whole row"), "nowrap"],
          ["Cause", choose, "nowrap"],
          ["First", (cause) => `Row ${number(cause.first_line)}: ${cause.example}`, "fill"],
        ],
        items,
      );
    const only = chosen ? { kind: chosen.kind, field: chosen.field, code: chosen.code } : {};
    return [
      card("Causes", loaded(use(path`executions/${execution.id}/causes`, {}, liveWhile(execution)), causes)),
      card(
        ["Failures", chosen && button("Show all causes", () => (chosen = null), { kind: "link" })],
        pager.draw(path`executions/${execution.id}/rejects`, only, liveWhile(execution), failureTable),
      ),
    ];
  };
}

/** Returns the function that draws the bad records whole, and the ugly ones field by field. */
export function records() {
  const [badPager, uglyPager] = [new Pager(50), new Pager(50)];
  const location = (reject) => [h("", `Line ${lineOf(reject)}`), h(".muted", { title: reject.id }, `byte ${number(reject.offset)}`)];
  const whole = (reject) => [
    h("pre", reject.record.slice(0, SHOWN_CHARACTERS), (reject.truncated || reject.record.length > SHOWN_CHARACTERS) && "…"),
    h(".muted", reject.errors.map((error) => error.message).join("; ")),
  ];
  function byField(rejects, known) {
    const names = new Set([...known, ...rejects.flatMap((each) => [...Object.keys(each.values ?? {}), ...each.errors.map((error) => error.field)])]);
    const draw = (name) => (reject) => {
      const faults = reject.errors.filter((error) => error.field === name);
      const value = name === null ? "" : cell(Object.hasOwn(reject.values ?? {}, name) ? reject.values[name] : null);
      return faults.length ? [name !== null && h("mark", value), faults.map((error) => h(".fault", error.message))] : value;
    };
    return table("Ugly records", [["Location", location, "nowrap"], ...[...names].map((name) => [name ?? "Whole row", draw(name), "data"])], rejects);
  }
  return (execution, fieldNames) => {
    const list = (kind, pager, draw) =>
      execution.rows[kind] && !execution.erasure
        ? pager.draw(path`executions/${execution.id}/rejects`, { kind }, liveWhile(execution), draw)
        : h("p.calm", execution.rows[kind] ? "They have been erased." : "There are none.");
    const title = (text, count, meaning) => [`${text} (${number(count)})`, h("span.muted", meaning)];
    return [
      card(title("Bad records", execution.rows.bad, "Their structure is broken"), list("bad", badPager, (items) => table("Bad records", [["Location", location, "nowrap"], ["Record", whole, "fill"]], items))),
      card(title("Ugly records", execution.rows.ugly, "A field breaks its type or a rule"), list("ugly", uglyPager, (items) => byField(items, fieldNames))),
    ];
  };
}

export function rejectAdvice(execution) {
  const [count, { read } = {}] = [execution.results.failed, execution.reading?.sources[0]];
  if (!count || execution.status === "running" || execution.erasure) return null;
  async function correct() {
    const content = await (await send("GET", path`executions/${execution.id}/rejected-rows`)).arrayBuffer();
    pasted.draft = {
      text: decoderOf(read?.encoding).decode(content),
      dataset: execution.dataset,
      name: `Corrected rows of ${execution.id}.txt`,
      mode: execution.mode === "upsert" ? "upsert" : "append", // whatever the dataset's default is
    };
    go(`${to`ingest`}?dataset=${encodeURIComponent(execution.dataset)}`);
  }
  const isLoaded = execution.status === "loaded";
  const mayCorrect = isLoaded && count <= MOST_TO_CORRECT && can("upload", execution.dataset) && decoderOf(read?.encoding) !== null;
  return notice(
    "warn",
    message(`${counted(count, "row")} ${count === 1 ? "was" : "were"} rejected. ${isLoaded ? "The others are loaded. " : ""}The error file has each one with its reason.`),
    mayCorrect && button("Correct and send again", correct, { kind: "primary" }),
    linkButton("Error file", downloadLink(path`executions/${execution.id}/error-file`), { picture: "download", download: "" }),
    linkButton("Rejected rows", downloadLink(path`executions/${execution.id}/rejected-rows`), { picture: "download", download: "" }),
  );
}
