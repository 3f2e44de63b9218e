"""Wherever a reviewer's link cannot lead to the app, it says why, and what to do next."""

import html
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.cli import NOTES_TOML
from tests.support.visitor import visitor
from tests.support.world import running_world

WAITING = "being deployed"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ends")
    with running_world(folder, {"node.socket": str(folder / "none")}, app=True) as world:
        yield world


def open_pull(world, private=True, options=""):
    repo = world.repository()
    repo.private = private
    repo.push("main", {"previewer.toml": f'{NOTES_TOML}[preview]\nopen = "/admin/"\n{options}'})
    pull = world.open({"a": "1"}, repo)
    return pull, world.until(pull, state="waiting")


def test_every_link_leads_to_open_before_the_first_deploy_has_ended(world):
    pull, preview = open_pull(world)
    link = f"{preview['url']}/admin/"
    world.comment(pull, f"<{link}>")
    assert f'href="{link}"' in visitor(world, "maintainer").get("/").text
    assert str(visitor(world).get(world.cli.json("share", preview["name"])["url"]).url) == link


def test_a_login_keeps_a_long_link_and_its_fragment_in_each_of_two_tabs(world):
    url, world.github.site.visitor = open_pull(world)[1]["url"], "maintainer"
    links = [f"{url}/a?q={'%20/' * 500}#part-2", f"{url}/b#other"]
    with chromium() as new_page:
        context = new_page().context
        tabs = [context.new_page() for _ in links]
        for tab, link in zip(tabs, links, strict=True):
            tab.goto(link)
        for tab, link in zip(tabs, links, strict=True):
            tab.get_by_role("link", name="Continue with GitHub").click()
            expect(tab.get_by_role("heading")).to_contain_text(WAITING)
            assert tab.url == link


def test_logins_that_overlap_each_end_at_their_own_link(world):
    client, world.github.site.visitor = visitor(world), "maintainer"
    begun = [client.get(f"/login/github?next=/?{n}", follow_redirects=False) for n in "12"]
    ends = [client.get(each.headers["Location"]).url.query for each in begun]
    assert ends == [b"1", b"2"]


@pytest.mark.parametrize("answer", ["error=access_denied", "code=refused"])
def test_after_a_login_that_fails_try_again_goes_on_to_the_link(world, answer):
    link = f"{open_pull(world)[1]['url']}/a?b=c"
    client, world.github.site.visitor = visitor(world), "maintainer"

    def follow(response, label, **options):
        return client.get(
            html.unescape(re.search(f'href="(.*?)">{label}', response.text)[1]), **options
        )

    to_github = follow(client.get(link), "Continue with GitHub", follow_redirects=False)
    state = re.search(r"state=(\w+)", to_github.headers["Location"])[1]
    failed = client.get(f"/login/callback?{answer}&state={state}")
    assert failed.is_error and "client_secret" not in failed.text
    assert str(follow(failed, "Try again").url) == link


def test_a_share_link_that_was_revoked_or_outlived_its_preview_says_so(world):
    pull, preview = open_pull(world)
    links = [world.cli.json("share", preview["name"]) for _ in range(2)]
    guests = [visitor(world) for _ in links]
    for guest, link in zip(guests, links, strict=True):
        assert WAITING in guest.get(link["url"]).text
    world.cli("token", "rm", links[0]["id"])
    assert "Ask for a new link" in guests[0].get(preview["url"]).text
    pull.say("/preview destroy")
    world.wait_for("it to go", lambda: not world.preview(pull), 30)
    pull.say("/preview deploy")
    world.until(pull, state="waiting")
    for url in (preview["url"], links[1]["url"]):
        assert "Ask for a new link" in guests[1].get(url).text


@pytest.mark.parametrize("private", [False, True])
def test_a_draft_and_a_closed_pull_request_are_named_and_linked_for_those_who_may_see_them(
    world, private
):
    pull, preview = open_pull(world, private, 'access = "public"')

    def page_with(text):
        def look():
            page = visitor(world).get(preview["url"]).text
            return text in page and page

        return world.wait_for(text, look, 30)

    page_with(WAITING)
    assert (
        pull.repo.full_name in visitor(world).get(f"{preview['url']}/.previewer/").text
    ) != private
    pull.set_draft(True)
    assert ("Mark it ready for review" in page_with("not being built")) != private
    pull.close()
    assert (f"{pull.repo.full_name}/pull/1" in page_with("was closed")) != private


def test_the_report_form_takes_a_login_or_a_share_link(world):
    preview = open_pull(world)[1]
    form, guest = f"/report/{preview['name']}", visitor(world)
    assert guest.get(form).url.path == "/login"
    assert visitor(world, "stranger").get(form).status_code == 403
    guest.get(world.cli.json("share", preview["name"])["url"])
    data = {"id": "0" * 8, "text": '"><b>mine'}
    assert guest.post(form, data=data, headers={"Origin": preview["url"]}).status_code == 403
    refused = guest.post(form, data=data, headers={"Origin": world.server.url}).text
    assert "is not serving now" in refused and "&lt;b&gt;mine" in refused
