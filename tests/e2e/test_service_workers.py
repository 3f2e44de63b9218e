"""An app whose service worker fetches its pages, which Chromium then sends as for a script."""

import pytest

from previewer.admin.demo.git import files_in
from tests.support.browser import chromium
from tests.support.cli import NOTES
from tests.support.notes import log_in


@pytest.fixture
def page():
    with chromium() as new_page:
        yield new_page()


def test_a_view_has_its_banner(world, page):
    preview = world.deployed(world.open({"version.txt": "two"}))
    log_in(page, preview["url"], "Robin")
    world.cli("checkpoint", "save", preview["name"], "early")
    page.goto(world.cli.json("checkpoint", "link", preview["name"], "early")["url"] + "&next=/edit")
    assert page.get_by_role("complementary", name="previewer").count() == 1


def test_a_link_on_another_site_opens_a_private_preview_but_a_frame_does_not(world, page):
    repo = world.repository({"README": ""})
    repo.private = True
    preview = world.deployed(world.open(files_in(NOTES), repo))
    page.goto(world.cli.json("share", preview["name"])["url"])
    log_in(page, preview["url"], "Robin")

    page.goto(f"{world.server.url}/healthz")
    page.set_content(f'<a href="{preview["url"]}/edit">The preview</a>')
    with page.expect_navigation() as navigation:
        page.get_by_role("link").click()
    assert navigation.value.status == 200

    sibling = world.deployed(world.open({"version.txt": "two"}))
    page.goto(sibling["url"])
    with page.expect_event("requestfailed") as refused:
        page.set_content(f'<iframe src="{preview["url"]}/edit"></iframe>')
    assert "BLOCKED_BY_RESPONSE" in refused.value.failure
