"""A private preview and the dashboard, in Chromium."""

from playwright.sync_api import expect

from previewer.admin.demo.git import files_in
from tests.support.browser import chromium
from tests.support.cli import NOTES

VOTES = files_in(NOTES.with_name("votes"))
CONNECTS = """url => new Promise((resolve) => {
  const socket = new WebSocket(url.replace("http", "ws"));
  socket.onopen = () => resolve(true);
  socket.onerror = () => resolve(false);
})"""
POST = """([url, body]) => fetch(url, {
  method: "POST", body: new URLSearchParams(body), mode: "no-cors", credentials: "include",
}).then(() => {}, () => {})"""


def log_in(world, page, url, login):
    world.github.site.visitor = login
    page.goto(url)
    page.get_by_role("link", name="Continue with GitHub").click()


def test_from_the_comments_link_to_a_restore_and_no_way_in_for_a_stranger(world):
    repo = world.repository({"README": ""})
    repo.private = True
    pull, public = world.open(VOTES, repo), world.open({"a": "1"})
    url = world.link(pull)
    with chromium() as new_page:
        page = new_page()
        log_in(world, page, url, "maintainer")
        # It may begin on the waiting page, which moves on by itself.
        expect(page.get_by_role("status")).to_have_text("0 votes")
        name = world.deployed(pull)["name"]
        assert page.evaluate(CONNECTS, url)
        assert "previewer-" not in page.evaluate("fetch('/headers').then((r) => r.text())")

        board = page.context.new_page()
        board.goto(world.server.url)
        board.get_by_role("link", name=name, exact=True).click()
        expect(board.get_by_label("The deploy's log")).to_contain_text("is serving")
        board.get_by_role("button", name="Checkpoint").press("Enter")
        board.keyboard.type("clean\n")
        expect(board.get_by_role("status")).to_contain_text("done")
        page.get_by_role("button").click()
        expect(page.get_by_role("status")).to_have_text("1 votes")
        board.get_by_role("button", name="Restore clean").click()
        board.get_by_role("dialog").get_by_role("button", name="Restore").click()
        expect(board.get_by_role("status")).to_contain_text("Restore clean: done")

        page.goto(world.deployed(public)["url"])
        page.evaluate(POST, [f"{url}/votes", {}])
        page.evaluate(POST, [f"{world.server.url}/previews/{name}", {"kind": "destroy"}])
        assert not page.evaluate(CONNECTS, url)
        page.goto(url)
        expect(page.get_by_role("status")).to_have_text("0 votes")

        board.get_by_role("button", name="Sleep").click()
        world.until(name, state="asleep")
        stranger = new_page()
        log_in(world, stranger, url, "stranger")
        expect(stranger.get_by_role("heading")).to_contain_text("stranger may not open")
        for each in (*world.preview(name)["urls"].values(), f"{world.server.url}/previews/{name}"):
            assert stranger.goto(each).status in (403, 404)
        for method in ("GET", "POST", "OPTIONS"):
            assert world.server.request(method, url).status_code == 401
        assert world.preview(name)["state"] == "asleep"
