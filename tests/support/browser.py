"""The system's Chromium, driven by Playwright, and axe-core to check what it shows."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import expect, sync_playwright

from previewer.server.shells.npm import NpmFiles, Package

PATIENCE_MS = 120_000
ARGUMENTS = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.test 127.0.0.1",
    "--ignore-certificate-errors",
]
AXE = Package(
    "axe-core@4.14.1",
    "sha512-FHfa+lmNjQZfJz1q8wKqIDwC6DExcHt/pkjNQb09a3NPjCKg2rhu5qb2S4r76ASyFNNtuFooJpZe37OgudVGtQ==",
)


@contextmanager
def chromium():
    """Yields a function that opens a page in a new profile."""
    expect.set_options(timeout=PATIENCE_MS)
    program = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=ARGUMENTS)

        def new_page(**options):
            context = browser.new_context(**options)
            context.set_default_timeout(PATIENCE_MS)
            return context.new_page()

        with closing(browser):
            yield new_page


def check_usable(page, folder, name):
    """At both widths and in both themes. A screenshot of each is left in the folder."""
    page.evaluate(NpmFiles(folder).read(AXE, "axe.min.js").decode() + "; null")
    for width, theme in ((390, "dark"), (1200, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=theme)
        page.screenshot(path=folder / f"{name}-{width}.png", full_page=True)
        found = page.evaluate("axe.run().then((result) => result.violations)")
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
