"""Reviews of an app whose pages are full of things that change by themselves."""

import re

from playwright.sync_api import expect

from tests.support.browser import check_usable, chromium
from tests.support.cli import NOTES

ORDERS = NOTES.with_name("orders")
APP, STYLE = ((ORDERS / name).read_text() for name in ("app.py", "style.css"))


def with_base(world):
    repo = world.repository(ORDERS)
    repo.push("main", {})
    assert not world.bases(repo)["error"]
    return repo


def review_of(world, pull):
    review = world.cli.json("changes", world.deployed(pull)["name"])
    assert (review["status"], review["sha_after"]) == ("finished", pull.head_sha), review
    return review, {(each["path"], each["login"]): each for each in review["pages"]}


def changes(pages):
    return {key: each["change"] for key, each in pages.items() if each["change"] != "same"}


def test_nothing_is_listed_until_a_push_changes_what_people_see(world, tmp_path):
    repo = with_base(world)
    pull = world.open({"app.py": f"# A comment.\n{APP}"}, repo)
    parted_at = repo.bare.resolve("refs/heads/main")
    review, pages = review_of(world, pull)
    assert changes(pages) == {}
    visited = {path for path, login in pages if login}
    assert visited == {"/", "/app", "/about", "/orders", "/orders/1", "/orders/2", "/orders/3"}
    world.comment(pull, "Of 12 pages visited, none changed.")

    # What the default branch gains afterwards is not this pull request's doing.
    repo.push("main", {"app.py": APP.replace("We are open", "We are shut")})
    world.bases(repo)
    edited = (
        APP.replace("on Mondays", "on Fridays")
        .replace("SELECT item FROM", "SELECT items FROM")
        .replace('{"name": "Admin"}', '{"name": "Boss"}')
        .replace('path == "/login"', 'path == "/help"')
        .replace("<p id=me></p>", "<p id=me></p><a href=/help></a>")
    )
    pull.push({"app.py": edited})
    review, pages = review_of(world, pull)
    assert review["sha_before"] == parted_at
    assert changes(pages) == {
        **{(f"/orders/{number}", "admin"): "broken" for number in (1, 2, 3)},
        ("/login", None): "removed",
        ("/", None): "changed",
        ("/", "admin"): "changed",
        ("/app", "admin"): "changed",
        ("/help", None): "added",
        ("/help", "admin"): "added",
    }
    assert pages["/", None]["diff"] == [
        "- Free delivery on Mondays.",
        "+ Free delivery on Fridays.",
    ]
    assert pages["/app", "admin"]["diff"] == ["- Hello, Admin", "+ Hello, Boss"]
    comment = world.comment(pull, "3 broke, 1 vanished, 3 changed, 2 appeared")
    first = re.search(r"^- (.*?): \[`(.*?)`\]\((.*?)\)", comment, re.M)
    assert first.groups()[:2] == ("❌ Broke", "/orders/1")

    with chromium() as new_page:
        (page := new_page()).goto(first[3])
        expect(page.locator("body")).to_contain_text("no such column: items")
        page.goto(review["url"])
        check_usable(page, tmp_path, "changes")
        card = page.locator("section", has_text="Hello, Boss")
        for width, pixels in (("Phone", 390), ("Desktop", 1280)):
            page.get_by_label(width).check()
            (picture := card.locator("img:visible").last).scroll_into_view_if_needed()
            expect(picture).to_have_js_property("naturalWidth", pixels)
        for link, name in (
            ("Open on the default branch", "Admin"),
            ("Open on the preview", "Boss"),
        ):
            page.goto(review["url"])
            card.get_by_role("link", name=link).click()
            expect(page.locator("#me")).to_have_text(f"Hello, {name}")

    # The tours have touched neither the preview's data nor its sessions.
    name = world.preview(pull)["name"]
    assert world.cli.shell(name, "sqlite3 data.db 'SELECT count(*) FROM sessions'").strip() == "2"


def test_a_colour_is_seen_and_the_old_code_is_tried_behind_its_login(world):
    repo = with_base(world)
    small = (
        (ORDERS / "previewer.toml").read_text().replace('["/app"]', '["/orders"]\nmax_pages = 4')
    )
    files = {
        "previewer.toml": small,
        "style.css": STYLE.replace("#224488", "#226688"),
        "migrations/002.sql": "ALTER TABLE orders RENAME made TO placed;",
        "app.py": APP.replace("item, made FROM", "item, placed FROM"),
    }
    pull = world.open(files, repo)
    review, pages = review_of(world, pull)
    assert changes(pages) == dict.fromkeys(
        [("/", None), ("/", "admin"), ("/orders", "admin")], "changed"
    )
    assert not any(each["diff"] for each in pages.values())
    assert "reached its limit" in " ".join(review["not_covered"])
    name = world.preview(pull)["name"]
    (broken,) = world.cli.json("diff", name)["old_code"]["paths"]
    assert broken["url"].endswith("/orders as admin") and broken["after"] == 500


def test_the_browser_reaches_an_app_whose_urls_are_https(world):
    with world.reconfigured({"url": "https://ci.example.test"}):
        small = (ORDERS / "previewer.toml").read_text().replace('["/app"]', "[]\nmax_pages = 2")
        small += '[preview]\nopen = "/orders/1"\n'
        files = {"previewer.toml": small, "app.py": APP.replace("<p>One", "<p>A single")}
        _, pages = review_of(world, world.open(files, with_base(world)))
    assert changes(pages) == {("/orders/1", "admin"): "changed"}
    assert pages["/orders/1", "admin"]["url"].startswith("https://")
