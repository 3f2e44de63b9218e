"""Every route, page and comment of a private preview, asked as each kind of caller.

The routes come from the router and the comments from their folder, so a new one is asked too.
"""

import re
from contextlib import AsyncExitStack, closing
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from jinja2 import FileSystemLoader

import previewer
from previewer.admin.demo.github_state import MAINTAINER
from previewer.server.bug_reports import posts
from previewer.server.bug_reports.posts import BugReportPosts
from previewer.server.gateway.listener import listen
from previewer.server.model import Phase, SlashCommand, now
from previewer.server.pulls import comment
from previewer.server.pulls.replies import Replies
from previewer.server.pulls.reporter import Reporter
from tests.service.web.planted_server import Server
from tests.support import records
from tests.support.actions import Actions
from tests.support.github import FullGitHub

# Each is planted where a guest or a visitor can put text. Those who may open the preview see it.
PLANTED = {
    *("page", "log", "error", "notice", "blocked", "command", "report", "path", "table", "merge"),
    *("trial", "broken", "baselog", "baseerror", "toured", "problem", "text", "picture"),
}
# Each way to be private on a public repository.
CAUSES = ("secrets", "own_secrets", "dump", "default_branch", "commit")
OUTSIDERS = (
    "anonymous",
    "a reader",
    "a reader's limited token",
    "a token for other previews",
    "another preview's share link",
    "another repository's job",
)
# What the action prints in a job's log, which anyone can read.
PRINTED = (
    "/previews/{preview}",
    "/bases/{builder}",
    "/deploys/{id}",
    "/deploys/{id}/log",
    "/commands/{id}",
)


def planted_in(text):
    return set(re.findall(r"planted-([a-z]+)", text))


@pytest.fixture(scope="module")
def actions():
    with Actions() as actions:
        yield actions


@pytest.fixture(params=CAUSES)
async def server(request, tmp_path, store, actions):
    async def debug_page(_):
        return web.Response(text="planted-page")

    async with AsyncExitStack() as stack:
        github = stack.enter_context(FullGitHub(tmp_path / "github"))
        server = Server(tmp_path, store, github, actions, request.param)
        stack.enter_context(closing(server.outside.loop))
        await (guest := web.ServerRunner(web.Server(debug_page))).setup()
        stack.push_async_callback(guest.cleanup)
        await web.TCPSite(guest, "127.0.0.1", 0).start()
        server.node.port = guest.addresses[0][1]
        await stack.enter_async_context(listen(server.settings, server.app, server.gateway))
        server.client = await stack.enter_async_context(
            aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        )
        yield server


def is_plain_read(method, host, path):
    """The guest has no shell, so its output and its dump are left to the end-to-end tests."""
    return method == "GET" and "/output" not in path and "/export" not in path


async def test_only_those_who_may_open_it_are_told_what_it_holds(server):
    requests = list(server.requests())
    assert len(requests) > 100
    expected = {each for each in PLANTED if "builder" in server.names or "base" not in each}
    for who in ("a writer", "the admin"):
        headers = server.headers_of(who)
        reads = [each for each in requests if is_plain_read(*each)]
        answers = [await server.read(*each, headers) for each in reads]
        assert planted_in(" ".join(answers)) == expected, who

    job = server.headers_of("its repository's job")
    for path in (each for template in PRINTED for each in server.paths_of(f"/api/v1{template}")):
        assert not planted_in(await server.read("GET", "ci.example.test", path, job)), path
    assert planted_in(await server.read("GET", "shop.previews.example.test", "/", job)) == {"page"}

    for who in OUTSIDERS:
        headers = server.headers_of(who)
        # Logging out comes last, or the pages after it would be asked with no login.
        for each in sorted(requests, key=lambda request: request[2] == "/logout"):
            assert not planted_in(await server.read(*each, headers)), (who, each)


@pytest.mark.parametrize("server", ["secrets"], indirect=True)
async def test_the_same_requests_find_it_all_once_the_default_branch_opens_it(server):
    project = records.project('preview.access = "public"')
    server.store.default_branches.update(server.preview.origin, project=project)
    headers = server.headers_of("a reader")
    reads = [each for each in server.requests() if is_plain_read(*each)]
    found = planted_in(" ".join([await server.read(*each, headers) for each in reads]))
    assert found >= PLANTED - {"broken", "path"}
    assert "value" not in found


STATES = (
    {},
    {"settled": False},
    {"settled": True, "error": None},
    {"restored": "saved"},
    {"phase": Phase.BROKEN, "fault": "planted-error"},
    {"refusal": "It is a draft."},
    {"refusal": None, "provenance": "fork"},
    {"provenance": "team", "phase": Phase.EXPIRED, "release": None, "waiting_since": now()},
    {"closed_at": now()},
    {"removed_at": now()},
)


def post_every_comment(server):
    """Take the preview through each of its states, and return all that GitHub is sent."""
    settings, store, forge = server.settings, server.store, server.parts.forge
    id, posted = server.preview.pull_request_id, []
    server.github.on_request = lambda request: posted.append(request.body.decode())
    store.slash_commands.add(
        SlashCommand(
            repository_id=id.partition("#")[0],
            number=server.pull.number,
            pull_request_id=id,
            author=MAINTAINER,
            lines=["/preview deploy"],
            stage="obeyed",
            command_ids=[server.command.id],
        )
    )
    Replies(settings, store, forge).sync(id)
    BugReportPosts(settings=settings, store=store, forge=forge).sync(id)
    reporter = Reporter(settings, store, forge, server.outside.logs, server.parts.link_paths)
    for state in STATES:
        of_pull = {key: state[key] for key in ("refusal", "provenance") if key in state}
        if of_pull:
            store.pull_requests.update(id, **of_pull)
        records.update(
            store, server.preview.id, **{k: v for k, v in state.items() if k not in of_pull}
        )
        if state.get("release", True) is None:
            records.update(store, server.preview.id, restricted=server.cause == "commit")
        reporter.sync(id)
    return " ".join(posted)


async def test_no_comment_or_check_has_what_it_holds(server, monkeypatch):
    used, get_source = set(), FileSystemLoader.get_source

    def noting(*arguments):
        used.add(Path((found := get_source(*arguments))[1]))
        return found

    monkeypatch.setattr(FileSystemLoader, "get_source", noting)
    for module in (comment, posts):
        module._templates.cache.clear()
    posted = post_every_comment(server)
    assert not planted_in(posted)
    assert "This preview is private" in posted and "previewer share acme/shop#1" in posted
    assert ("in the default branch's" in posted) is (
        "secrets" in server.cause or server.cause == "dump"
    )
    # The others are for a public preview, or for none.
    unused = set(Path(previewer.__file__).parent.glob("server/**/*.md.j2")) - used
    assert {f"{each.parent.name}/{each.name}" for each in unused} == {
        "templates/_comparison.md.j2",
        "templates/_steps.md.j2",
        "templates/absent.md.j2",
        "bug_reports/comment.md.j2",
    }


@pytest.mark.parametrize("server", [None], indirect=True)
async def test_a_public_previews_comments_have_the_details(server):
    found = planted_in(post_every_comment(server))
    assert found >= {"log", "error", "notice", "blocked", "command", "report", "table", "trial"}
    assert found >= {"toured", "problem"}
