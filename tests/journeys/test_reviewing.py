"""A reviewer who is logged in to the app, in Chromium."""

import re

from playwright.sync_api import expect

from previewer.server.forges.slash import OWN_MARK
from tests.support.notes import log_in, save, shows

# Chromium may put off a new worker's taking over for minutes, so this reads what it has installed.
NEW_WORKERS_SCRIPT = """async () => {
  await (await navigator.serviceWorker.ready).update();
  return (await caches.match("/edit.js", { cacheName: "notes-three" }))?.text();
}"""


def test_a_login_and_two_open_tabs_outlast_a_push(world, open_pull, page):
    pull = open_pull({"version.txt": "two"})
    url = world.deployed(pull)["url"]
    log_in(page, url, "Robin")
    save(page, "first")
    tab = page.context.new_page()
    assert tab.goto(f"{url}/edit").from_service_worker
    shows(tab, "Robin", "two", ["seeded", "first"])

    pull.push({"version.txt": "three"})
    world.deployed(pull)
    # Both tabs still have the old commit's page, script and CSRF token.
    save(page, "second")
    save(tab, "third")

    script = world.wait_for("the new service worker", lambda: page.evaluate(NEW_WORKERS_SCRIPT), 60)
    assert "Script three" in script
    # A reload can wait for that too. A browser that is not being debugged stops an idle worker.
    debugger = page.context.new_cdp_session(page)
    debugger.send("ServiceWorker.enable")
    debugger.send("ServiceWorker.stopAllWorkers")
    for each in (page, tab):
        each.reload()
        shows(each, "Robin", "three", ["seeded", "first", "second", "third"])


def test_a_checkpoint_opens_as_a_link_and_a_bug_report_brings_its_machine(world, open_pull, page):
    pull = open_pull({"version.txt": "two"})
    url = world.deployed(pull)["url"]
    log_in(page, url, "Robin")
    save(page, "early")
    pull.push({"migrations/002_wipe.sql": "DELETE FROM notes;", "version.txt": "three"})
    world.deployed(pull)
    comment = world.comment(pull, "before this migration")

    world.github.site.visitor = "maintainer"
    page.goto(re.search(r"before this migration\]\((.*?)\)", comment)[1] + "?next=/edit")
    page.get_by_role("link", name="Continue with GitHub").click()
    shows(page, "Robin", "two", ["seeded", "early"])
    page.goto(f"{url}/.previewer/live?next=/edit")
    shows(page, "Robin", "three", [])

    save(page, "bug")
    page.goto(f"{url}/.previewer/?next=/edit")
    page.get_by_role("link", name="Report a bug").click()
    page.get_by_label("What went wrong?").fill("My notes are gone")
    page.get_by_role("button", name="Send the report").click()
    expect(page.get_by_role("status")).to_contain_text("The report is on the pull request.")
    (report,) = pull._beginning(f"{OWN_MARK} report")
    assert "My notes are gone" in report

    world.write(url, "later")
    page.goto(re.search(r"as it was\]\((.*?)\)", report)[1])
    shows(page, "Robin", "three", ["bug"])
    assert world.notes(url) == ["bug", "later"]
