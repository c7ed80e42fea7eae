"""Chromium, signed in to the console."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def signed_in(client):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(reduced_motion="reduce")
        page.set_default_timeout(120_000)
        page.goto(client.console_link())
        page.get_by_role("navigation", name="Main").wait_for()
        yield page
        browser.close()
