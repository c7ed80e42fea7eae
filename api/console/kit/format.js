// Numbers, sizes and times in words.

import { h } from "./dom.js";

const LOCALE = "en-GB";
const whole = new Intl.NumberFormat(LOCALE);
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat(LOCALE, { numeric: "auto", style: "short" });
const exact = new Intl.DateTimeFormat(LOCALE, { dateStyle: "medium", timeStyle: "medium" });
const UNITS = [["year", 31557600], ["month", 2629800], ["day", 86400], ["hour", 3600], ["minute", 60]];

export const number = (value) => (value == null ? "–" : whole.format(value));
export const compact = (value) => brief.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
export const moment = (iso) => (iso ? exact.format(new Date(iso)) : "–");
export const tableName = (quoted) => quoted.replace(/"((?:[^"]|"")*)"/g, "$1");

export function bytes(count) {
  const power = Math.min(Math.floor(Math.log10(count || 1) / 3), 4);
  return power ? `${(count / 1000 ** power).toFixed(1)} ${"kMGT"[power - 1]}B` : counted(count, "byte");
}

export function ago(iso) {
  if (!iso) return "–";
  const seconds = (new Date(iso) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  const text = unit ? relative.format(Math.round(seconds / size), unit) : seconds > 1 ? "in a moment" : "just now";
  return h("time", { datetime: iso, title: moment(iso) }, text);
}

export function took({ started_at, finished_at }) {
  if (!started_at || !finished_at) return "–";
  const seconds = (new Date(finished_at) - new Date(started_at)) / 1000;
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  return seconds < 100 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

/** The server's messages put names and commands between backticks. */
export const message = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));

const CHARACTERS = { "\t": "tab", " ": "space", "": "none" };

export const readOptions = (read) =>
  Object.entries(read ?? {}).map(([name, value]) => [
    words(name),
    typeof value === "boolean" ? (value ? "yes" : "no") : (CHARACTERS[value] ?? String(value)),
  ]);
