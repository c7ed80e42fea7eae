// Requests to the API, and the answers that the page on show depends on.

import { redraw, redrawSoon } from "./dom.js";

const CSRF_KEY = "forebay.csrf";

export class ApiError extends Error {
  constructor(status, problem) {
    super(problem?.detail ?? (status ? `The server answered ${status}.` : "The server does not answer."));
    this.status = status;
    this.problem = problem ?? {};
  }
}

/** Who is signed in: undefined until that is known, and null for nobody. */
export const session = { user: undefined };

export const csrfHeader = () => ({ "X-CSRF-Token": localStorage.getItem(CSRF_KEY) ?? "" });

/** path`datasets/${name}` */
export function path(parts, ...values) {
  return `/v1/${String.raw(parts, ...values.map(encodeURIComponent))}`;
}

export function withQuery(url, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${url}?${new URLSearchParams(given)}` : url;
}

export const downloadLink = (url, query) => withQuery(url, { ...query, csrf: localStorage.getItem(CSRF_KEY) });

export async function send(method, url, { query, json, body, headers, signal } = {}) {
  let response;
  try {
    response = await fetch(withQuery(url, query), {
      method,
      signal,
      cache: "no-store",
      headers: { ...csrfHeader(), ...headers },
      body: json === undefined ? body : JSON.stringify(json),
    });
  } catch (error) {
    throw error.name === "AbortError" ? error : new ApiError(0);
  }
  if (response.ok) return response;
  if (response.status === 401 && session.user) forgetSession();
  throw new ApiError(response.status, await response.json().catch(() => null));
}

export const call = async (...request) => (await send(...request)).json();

/** Starts work, and answers with its execution or job however that has gone. */
export async function begin(method, url, options = {}) {
  const answer = await call(method, url, { ...options, query: { wait: 0, ...options.query } }).catch((error) => {
    const outcome = error.problem?.job ?? error.problem?.execution;
    if (outcome && (outcome.error?.code === error.problem.code || error.problem.code === "waiting_for_approval")) return outcome;
    throw error;
  });
  refresh();
  return answer;
}

/** Gives `call` for an editor of that version. After a conflict, a second try goes through. */
export function savingOver(version) {
  return (method, url, options) =>
    call(method, url, { ...options, query: { if_version: version } }).catch((error) => {
      if (error.problem?.code !== "version_differs") throw error;
      if (!version) throw new Error("That name is taken.");
      version = null;
      throw new Error("Someone has changed it since you began. Cancel to see their version, or save again to replace it with yours.");
    });
}

/** For documents that are sent back: a number that JavaScript would round stays as written. */
export function parseExactly(text) {
  const keep = (_, value, { source } = {}) =>
    typeof value === "number" && source && String(value) !== source && JSON.rawJSON ? JSON.rawJSON(source) : value;
  return JSON.parse(text, keep);
}

export async function signIn(headers) {
  session.user = await call("POST", path`session`, { headers });
  localStorage.setItem(CSRF_KEY, session.user.csrf);
}

export async function resumeSession() {
  if (!localStorage.getItem(CSRF_KEY)) return forgetSession();
  try {
    session.user = await call("GET", path`session`);
  } catch (error) {
    if (error.status !== 401) throw error;
    forgetSession();
  }
}

export async function signOut() {
  await call("DELETE", path`session`);
  localStorage.removeItem(CSRF_KEY);
  location.reload(); // so that no draft is left for the next user
}

// Another tab has signed in or out, and the cookie is shared.
addEventListener("storage", ({ key }) => key === CSRF_KEY && location.reload());

function forgetSession() {
  localStorage.removeItem(CSRF_KEY);
  session.user = null;
  redraw();
}

const covers = ({ datasets: pattern }, subject) =>
  pattern.includes(":") === subject.includes(":") &&
  new RegExp(`^${pattern.replace(/[^\w*\u0080-\uffff]/g, "\\$&").replaceAll("*", ".*")}$`).test(subject);

/** Only to hide what would be refused. The server decides. */
export const can = (role, subject) => isAdministrator() || grantsWith(role).some((grant) => covers(grant, subject));

/** The same for what an upload may do beyond appending. */
export const may = (power, dataset) =>
  can("administer", dataset) || session.user.grants.some((grant) => grant.may?.includes(power) && covers(grant, dataset));

export const grantsWith = (role) =>
  session.user.grants.filter((grant) => grant.roles.includes(role) || grant.roles.includes("administer"));

export const isAdministrator = () => grantsWith("administer").some((grant) => grant.datasets === "*");

const resources = new Map();

/**
 * Called while a page is drawn: gives {data, error} as they stand, and draws again on news.
 * `every` is the milliseconds between looks, or a function of the data that gives them.
 * `later` is added to the query after the first look.
 */
export function use(url, query, { every = 0, later, parse = JSON.parse } = {}) {
  const key = withQuery(url, query);
  if (!resources.has(key)) resources.set(key, new Resource(key, parse));
  return Object.assign(resources.get(key), { every, laterUrl: withQuery(url, { ...query, ...later }), isUsed: true });
}

export function refresh() {
  for (const resource of resources.values()) resource.load();
}

/** After each drawing. Returns whether anything is still awaited, and whether the server is away. */
export function sweep() {
  for (const [key, resource] of resources) {
    if (!resource.isUsed) resources.get(key).stop(), resources.delete(key);
    resource.isUsed = false;
  }
  const all = [...resources.values()];
  return { isBusy: all.some((each) => each.data === undefined && !each.error), isCutOff: all.some((each) => each.isCutOff) };
}

class Resource {
  constructor(url, parse) {
    Object.assign(this, { url, parse });
    this.load();
  }

  stop() {
    clearTimeout(this.timer);
    this.request?.abort();
  }

  async load(url = this.url) {
    this.stop();
    const { signal } = (this.request = new AbortController());
    try {
      const text = await (await send("GET", url, { signal })).text();
      if (text !== this.text || this.error || this.isCutOff) redrawSoon();
      if (text !== this.text) Object.assign(this, { text, data: this.parse(text) });
      this.error = this.isCutOff = undefined;
    } catch (error) {
      if (signal.aborted) return;
      this.isCutOff = !error.status || error.status > 500;
      // What is on show stays while the server is away.
      if (!this.isCutOff || this.data === undefined) Object.assign(this, { error, data: undefined, text: undefined });
      redraw();
    }
    const usual = typeof this.every === "function" ? this.every(this.data) : this.every;
    const pause = this.isCutOff ? 2000 : usual;
    if (pause) this.timer = setTimeout(() => this.poll(), pause);
  }

  poll() {
    if (document.hidden) this.timer = setTimeout(() => this.poll(), 500);
    else this.load(this.laterUrl);
  }
}
