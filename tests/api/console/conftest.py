"""Chromium, signed in to the real stack. A test fails on any error that a page logs."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

AXE = Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"

expect.set_options(timeout=30_000)


class Console:
    def __init__(self, page, server):
        self.page, self.server = page, server
        self.errors, self._allowed = [], []
        self.dialog = page.get_by_role("dialog")
        page.on("console", lambda said: said.type == "error" and self.errors.append(said.text))
        page.on("pageerror", lambda error: self.errors.append(error.stack))

    def sign_in(self, server=None):
        ticket = (server or self.server).http.post("/v1/session/tickets").json()["path"]
        self.page.goto(self.server.url + ticket)
        expect(self.page.get_by_role("navigation", name="Main")).to_be_visible()
        return self

    def open(self, path):
        self.page.goto(f"{self.server.url}/console/{path}")
        self.settle()

    def settle(self):
        self.page.wait_for_selector("#app[aria-busy=false] main")

    def allow(self, pattern):
        """A browser logs each refused request, and the test is about to cause one."""
        self._allowed.append(pattern)

    def unexpected(self):
        return [e for e in self.errors if not any(re.search(each, e) for each in self._allowed)]

    def press(self, name, within=None, role="button"):
        (within or self.page).get_by_role(role, name=name, exact=True).first.click()

    def follow(self, name):
        self.press(name, self.page.get_by_role("main"), "link")

    def fill(self, **values):
        """In the dialog, by the start of each label."""
        for label, value in values.items():
            control = self.dialog.get_by_label(re.compile(f"^{label.replace('_', ' ')}")).first
            is_select = control.evaluate("each => each.tagName") == "SELECT"
            control.select_option(value) if is_select else control.fill(value)

    def confirm(self, label):
        self.press(label, self.dialog)
        expect(self.dialog).to_be_hidden()

    def see(self, text, within=None):
        expect(
            (within or self.page.get_by_role("main"))
            .get_by_text(text)
            .locator("visible=true")
            .first
        ).to_be_visible()

    def has_status(self, words):
        expect(self.page.locator(".page-header [role=status]")).to_have_text(words)

    def figures(self):
        return dict(
            each.split("\n") for each in self.page.locator(".figures > div").all_inner_texts()
        )

    def halos(self):
        return [each.get_attribute("data-halo") for each in self.page.locator(".orb").all()]

    def choose(self, name, content):
        self.page.set_input_files(
            "[type=file]", {"name": name, "mimeType": "text/csv", "buffer": content}
        )

    def download(self, name):
        with self.page.expect_download() as started:
            self.press(name, role="link")
        return Path(started.value.path()).read_text()

    def audit(self):
        """By axe, light and dark; and nothing may spill over a narrow screen."""
        self.settle()
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        for scheme, width, rules in (
            ("light", 1280, {}),
            ("dark", 360, {"runOnly": ["color-contrast"]}),
        ):
            self.page.emulate_media(color_scheme=scheme)
            self.page.set_viewport_size({"width": width, "height": 800})
            options = {"preload": False, "resultTypes": ["violations"], **rules}
            found = self.page.evaluate(
                "options => axe.run(options).then(r => r.violations)", options
            )
            serious = [each for each in found if each["impact"] in ("serious", "critical")]
            assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width
        self.page.emulate_media(color_scheme="light")
        self.page.set_viewport_size({"width": 1280, "height": 800})


@pytest.fixture(scope="module")
def browser(server):
    if not ((chromium := shutil.which("chromium")) and AXE.exists()):
        pytest.skip("needs chromium, and `npm install` in tests/")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Gives a browser of its own for a server, not signed in."""
    consoles = []

    def visit(server):
        consoles.append(Console(browser.new_page(reduced_motion="reduce"), server))
        return consoles[-1]

    yield visit
    errors = [error for each in consoles for error in each.unexpected()]
    for each in consoles:
        each.page.context.close()
    assert errors == []


@pytest.fixture
def console(visit, server):
    return visit(server).sign_in()
