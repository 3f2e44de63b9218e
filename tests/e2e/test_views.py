"""Views and bug reports, as a visitor meets them in Chromium."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from previewer.admin.demo.git import files_in
from previewer.common.config.mirrors import mirror_urls
from previewer.server.forges.slash import OWN_MARK
from previewer.server.model import is_scratch
from tests.support.browser import chromium
from tests.support.cli import NOTES

BOARD = files_in(NOTES.with_name("board"))
TOML = (NOTES.with_name("board") / "previewer.toml").read_text()
WIPE = {"migrations/002_wipe.sql": "DELETE FROM posts;", "version.txt": "two"}
HTML = {"Accept": "text/html"}


@pytest.fixture
def new_page():
    with chromium() as new_page:
        yield new_page


def open_board(world, files=None):
    pull = world.open(BOARD | (files or {}), world.repository({"README": ""}))
    return pull, world.deployed(pull)


def submit(page, field, text):
    page.get_by_label(field).fill(text)
    page.get_by_label(field).press("Enter")


def shows(page, heading, version):
    expect(page.get_by_role("heading")).to_have_text(heading)
    expect(page.locator("#script")).to_have_text(f"script {version}")
    expect(page.locator("#api")).to_have_text(f"api {version}")
    expect(page.locator("#socket")).to_have_text(f"socket {version}")


def banner(page):
    return page.get_by_role("complementary", name="previewer")


def views(host):
    return [each for each in host.node.machines() if is_scratch(each.id)]


def test_a_checkpoint_opens_as_it_was_and_nothing_of_it_stays(world, host, new_page):
    pull, preview = open_board(world)
    page, url = new_page(), preview["url"]
    page.goto(url)
    submit(page, "Name", "Robin")
    expect(page.get_by_role("heading")).to_contain_text("Robin")
    submit(page, "Post", "hello")
    shows(page, "Robin sees: hello", "one")
    pull.push(WIPE)
    checkpoint = world.deployed(pull)["deploy"]["checkpoint"]
    comment = world.comment(pull, "before this migration")
    link = re.search(r"before this migration\]\((.*?)\)", comment)[1]
    assert link == f"{url}/.previewer/at/{checkpoint}"
    # The app's script is cached for a day, so the new commit's needs another browser.
    (page := new_page()).goto(url)
    submit(page, "Name", "Sam")
    shows(page, "Sam sees: nothing", "two")

    def cookies():
        held = page.context.cookies(url)
        return {each["name"]: each["value"] for each in held if "previewer" not in each["name"]}

    before, world.github.site.visitor = cookies(), "maintainer"
    page.goto(link)
    page.get_by_role("link", name="Continue with GitHub").click()
    shows(page, "Nobody sees: hello", "one")
    expect(banner(page)).to_contain_text(checkpoint)
    expect(banner(page)).to_have_css("position", "fixed")
    page.get_by_role("link", name="Other page").click()
    page.reload()
    page.go_back()
    shows(page, "Nobody sees: hello", "one")

    submit(page, "Name", "Ghost")
    expect(page.get_by_role("heading")).to_contain_text("Ghost")
    submit(page, "Post", "scribble")
    shows(page, "Ghost sees: hello scribble", "one")
    fetched = "url => fetch(`/fetch/${url}`).then((response) => response.text())"
    assert page.evaluate(fetched, f"{url}/version") == "one"
    assert "unreachable" in page.evaluate(fetched, next(iter(mirror_urls())))

    guest = new_page()
    guest.goto(world.cli.json("checkpoint", "link", preview["name"], checkpoint)["url"])
    shows(guest, "Nobody sees: hello", "one")

    (tab := page.context.new_page()).goto(url)
    submit(tab, "Post", "real")
    shows(tab, "Sam sees: real", "two")
    expect(banner(tab)).to_have_count(0)
    page.reload()
    shows(page, "Ghost sees: hello scribble", "one")
    banner(page).get_by_role("link", name="Leave the view").click()
    shows(page, "Sam sees: real", "two")
    assert cookies() == before

    world.cli("checkpoint", "rm", preview["name"], checkpoint, "--yes")
    assert guest.reload().status == 410
    world.wait_for("the views to end", lambda: not views(host), 30)


def test_reads_go_on_during_a_deploy_and_forms_are_told_what_became_of_them(world, host, new_page):
    pull, preview = open_board(world)
    page, url = new_page(), preview["url"]
    page.goto(url)
    submit(page, "Name", "Robin")
    expect(page.get_by_role("heading")).to_contain_text("Robin")

    def post(body):
        return world.server.request("POST", f"{url}/post", HTML, data={"body": body})

    with ThreadPoolExecutor(4) as threads:
        cut = threads.submit(post, "slow")
        world.wait_for("the post", lambda: "slow" in world.server.request("GET", url).text)
        waiting = TOML.replace("[steps]", '[steps]\nwait = "sleep 6"')
        pull.push({"previewer.toml": waiting, "version.txt": "two"})
        world.until(pull, state="deploying")
        assert world.server.request("GET", f"{url}/version", HTML).text == "one"
        world.in_step(pull, "wait")
        held = threads.submit(post, "held")
        confirmed = threads.submit(world.server.request, "GET", f"{url}/confirm", HTML)
        first_visit = threads.submit(world.server.request, "GET", f"{url}/other", HTML)
        assert page.reload().headers["x-previewer-view"] == "deploy"
        expect(page.get_by_role("heading")).to_contain_text("Robin sees: slow")
        while (answer := world.server.request("GET", f"{url}/version", HTML)).text != "two":
            assert (answer.status_code, answer.text) == (200, "one")
        assert "may have been saved" in cut.result().text and held.result().status_code == 303
        assert confirmed.result().status_code == 303
        assert first_visit.result().headers["Set-Cookie"] == "seen=two"
    posts = re.search("sees: (.*?)<", world.server.request("GET", url).text)[1]
    assert sorted(posts.split()) == ["confirmed", "held", "slow"]
    world.wait_for("the view to end", lambda: not views(host), 30)


def test_the_waiting_page_moves_on_with_its_fragment_across_a_restart(world, new_page):
    toml = TOML.replace("[steps]", '[steps]\nwait = "sleep 5"') + 'open = "/docs#install"'
    pull = world.open(BOARD | {"previewer.toml": toml}, world.repository({"README": ""}))
    link = re.search(r"<(http.*?)>", world.comment(pull, "deploying"))[1]
    assert link.endswith("/docs#install") and world.preview(pull)["link"] == link
    (page := new_page()).goto(link)
    expect(page.get_by_role("heading")).to_contain_text("being deployed")
    world.server.stop()
    page.wait_for_timeout(2500)
    world.server.start()
    expect(page.get_by_role("heading")).to_have_text("Nobody sees: nothing")
    assert page.url == link


def test_a_reviewer_compares_with_the_default_branch_and_reports_a_bug(world, host, new_page):
    repo = world.repository(BOARD)
    repo.private = True
    repo.push("main", {})
    world.bases(repo)
    pull = world.open({"version.txt": "two"}, repo)
    preview, page = world.deployed(pull), new_page()
    name, url = preview["name"], preview["url"]
    page.goto(world.cli.json("share", name)["url"])
    submit(page, "Name", "Robin")
    expect(page.get_by_role("heading")).to_contain_text("Robin")
    submit(page, "Post", "bug")
    shows(page, "Robin sees: bug", "two")

    page.goto(f"{url}/.previewer/?next=/other")
    expect(page.get_by_text("Any name logs in.")).to_be_visible()
    page.get_by_role("link", name="on the default branch").click()
    shows(page, "Nobody sees: nothing", "one")
    assert page.url.endswith("/other")
    snapshots = {each.id for each in host.node.snapshots()}
    host.node.stop(views(host)[0].id)
    world.wait_for("the view to end", lambda: not views(host), 30)
    page.reload()
    page.get_by_role("link", name="Start again").click()
    shows(page, "Nobody sees: nothing", "one")
    assert {each.id for each in host.node.snapshots()} <= snapshots
    banner(page).get_by_role("link", name="Leave the view").click()
    shows(page, "Robin sees: bug", "two")

    page.goto(f"{url}/.previewer/?next=/other%3Ftoken=hush")
    page.get_by_role("link", name="Report a bug").click()
    page.get_by_label("What went wrong?").fill("@maintainer <b>it</b> broke ``` /preview destroy")
    page.get_by_role("button", name="Send the report").dblclick()
    expect(page.get_by_role("status")).to_contain_text("The report is on the pull request.")
    (report,) = pull._beginning(f"{OWN_MARK} report")
    assert "`/other?…`" in report and pull.head_sha[:7] in report
    assert "key=" not in report and "hush" not in report
    assert page.goto(f"{url}/.previewer/at/report").status == 403

    world.github.site.visitor = "maintainer"
    page.get_by_role("link", name="Log in").click()
    page.get_by_role("link", name="Continue with GitHub").click()
    page.goto(re.search(r"as it was\]\((.*?)\)", report)[1])
    shows(page, "Robin sees: bug", "two")
    assert page.url.endswith("/other?token=hush")
    copy = world.cli.json(*shlex.split(re.search("previewer (clone .*)", report)[1]))
    token = {"X-Previewer-Token": world.server.environment["PREVIEWER_TOKEN"]}
    assert "sees: bug" in world.server.request("GET", copy["url"], token).text

    pull.close()
    world.until(pull, state="expired", data_in="closed")
    banner(page).get_by_role("link", name="Leave the view").click()
    expect(page.get_by_text("Its data waits until")).to_be_visible()
    page.goto(re.search(r"as it was\]\((.*?)\)", report)[1])
    shows(page, "Robin sees: bug", "two")
