// The frame around every page, and which page an address leads to.

import { grantsWith, isAdministrator, resumeSession, session, signIn, signOut, sweep } from "./kit/api.js";
import { h, morph, redraw, start } from "./kit/dom.js";
import { icon } from "./kit/icons.js";
import { closeDialog, drawOverlays, showOverlays, tell } from "./kit/overlays.js";
import { go, segments, to } from "./kit/router.js";
import { button, empty, linkButton, notice, pageHeader } from "./kit/widgets.js";
import { accessPage } from "./pages/access.js";
import { activityPage, jobPage } from "./pages/activity.js";
import { datasetPage } from "./pages/dataset.js";
import { executionPage } from "./pages/execution.js";
import { ingestPage } from "./pages/ingest.js";
import { datasetsPage, overviewPage } from "./pages/overview.js";
import { pipelinesPage } from "./pages/pipelines.js";
import { scenarioPage } from "./pages/scenario.js";
import { scenariosPage } from "./pages/scenarios.js";
import { signInPage } from "./pages/sign-in.js";

// Each is called once on arrival, and returns the function that draws it. A star is its argument.
const PAGES = {
  "": overviewPage,
  ingest: ingestPage,
  datasets: datasetsPage,
  "datasets/*": datasetPage,
  "executions/*": executionPage,
  activity: activityPage,
  "jobs/*": jobPage,
  pipelines: pipelinesPage,
  scenarios: scenariosPage,
  "scenarios/*": scenarioPage,
  access: accessPage,
};
const SECTIONS = [
  ["", "Overview", "overview"],
  ["ingest", "Ingest", "upload", () => grantsWith("upload").length > 0],
  ["datasets", "Datasets", "table"],
  ["activity", "Activity", "history"],
  ["pipelines", "Pipelines", "pipeline"],
  ["scenarios", "Scenarios", "scenario"],
  ["access", "Access", "key", isAdministrator],
];
const SECTION_OF = { executions: "activity", jobs: "activity" };
const THEMES = { system: "light dark", light: "light", dark: "dark" };

const root = document.getElementById("app");
let current = {};
let isCutOff = false;
let signInFault = null;
let lastFocused = null;

function paint() {
  if (session.user === undefined) return;
  const key = session.user ? location.pathname : null;
  const hasMoved = key !== current.key;
  const isFirst = !current.draw;
  if (hasMoved) {
    closeDialog();
    current = { key, draw: session.user ? pageFor(segments()) : signInPage(signInFault) };
  }
  morph(root, [session.user ? frame(current.draw()) : current.draw(), drawOverlays()]);
  showOverlays();
  const standing = sweep();
  root.setAttribute("aria-busy", standing.isBusy);
  if (standing.isCutOff !== isCutOff) (isCutOff = standing.isCutOff), redraw();
  if (hasMoved && !isFirst) scrollTo(0, 0), root.querySelector("main").focus({ preventScroll: true });
  keepFocus();
}

/** If what had the focus is gone, it goes to the control of the same label, or else to the page. */
function keepFocus() {
  if (!lastFocused || document.activeElement !== document.body || root.querySelector("dialog[open]")) return;
  const label = lastFocused.getAttribute("aria-label");
  const heir = label && root.querySelector(`main button[aria-label="${CSS.escape(label)}"]`);
  (heir || root.querySelector("main")).focus({ preventScroll: true });
}

function pageFor([section = "", name, ...more]) {
  const page = !more.length && PAGES[name ? `${section}/*` : section];
  if (page) return page(name);
  return () => [pageHeader("Page not found"), empty("info", "There is no page at this address", "", linkButton("Go to the overview", to``))];
}

function frame(page) {
  const [section = ""] = segments();
  const link = ([name, label, picture, isOffered]) =>
    (isOffered?.() ?? true) &&
    h("a", { href: to`${name}`, "aria-current": name === (SECTION_OF[section] ?? section) ? "page" : null }, icon(picture), label);
  const skip = (event) => (event.preventDefault(), root.querySelector("main").focus());
  return h(
    ".frame",
    h("a.skip", { href: "#main", onclick: skip }, "Skip to the page"),
    h(
      "header.sidebar",
      h("a.brand", { href: to`` }, h("span.logo"), "Forebay"),
      h("nav", { "aria-label": "Main" }, SECTIONS.map(link)),
      h(
        ".account",
        h("span.name", { title: "Signed in as" }, session.user.name),
        button("", nextTheme, { kind: "quiet", picture: "theme", "aria-label": `Theme: ${theme()}`, title: `Theme: ${theme()}` }),
        button("", signOut, { kind: "quiet", picture: "leave", "aria-label": "Sign out", title: "Sign out" }),
      ),
    ),
    h(
      "main.stack",
      { id: "main", key: current.key, tabindex: -1 },
      isCutOff && notice("warn", "The server does not answer, so this page may be out of date. It keeps trying."),
      page,
    ),
  );
}

const theme = () => localStorage.getItem("forebay.theme") ?? "system";
const applyTheme = () => (document.documentElement.style.colorScheme = THEMES[theme()]);

function nextTheme() {
  const names = Object.keys(THEMES);
  localStorage.setItem("forebay.theme", names[(names.indexOf(theme()) + 1) % names.length]);
  applyTheme();
}

async function enter() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket) go(location.pathname, { replace: true });
  const fail = (error) => void (signInFault = error.message);
  if (ticket) await signIn({ "Forebay-Ticket": ticket }).catch(fail);
  if (!session.user) await resumeSession().catch(fail);
  session.user ??= null;
  redraw();
}

applyTheme();
addEventListener("hashchange", enter);
addEventListener("focusin", ({ target }) => target.closest("dialog, .menu") || (lastFocused = target));
// So that "just now" does not stand for ever.
setInterval(redraw, 30000);
start(paint, (error) => tell(error.message, "bad"));
enter();
