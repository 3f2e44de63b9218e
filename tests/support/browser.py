"""The system's Chromium, driven by Playwright."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000


@contextmanager
def chromium():
    """Yields a function that opens a page in a new profile."""
    expect.set_options(timeout=PATIENCE_MS)
    program = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])

        def new_page(**options):
            context = browser.new_context(**options)
            context.set_default_timeout(PATIENCE_MS)
            return context.new_page()

        with closing(browser):
            yield new_page
