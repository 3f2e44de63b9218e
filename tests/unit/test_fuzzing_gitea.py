"""Whatever Gitea, or a proxy in front of it, sends as a webhook or as an answer."""

import json
import re
from contextlib import suppress
from unittest.mock import patch

import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from previewer.common.config.gitea import GiteaSettings
from previewer.common.errors import Invalid, PreviewerError
from previewer.server.forges.events import JSON, BranchEvent, CommentEvent
from previewer.server.forges.gitea.api import Api
from previewer.server.forges.gitea.events import webhooks
from previewer.server.forges.gitea.reader import GiteaReader
from previewer.server.forges.oauth import OAuthLogin
from tests.support.fuzzing import fewer_examples, must_reach, nearly, reached

URL = "https://gitea.example.test"
SETTINGS = GiteaSettings(url=URL, token="token", repositories=("acme/shop",))
TIME, SHA = "2026-01-02T03:04:05+01:00", "a" * 40
WORDS = ("a/../b", "../..", "a/b\n", "é/²", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00Z")
USER = {"id": 2, "login": "ann"}
REPO = {
    "id": 1,
    "full_name": "acme/shop",
    "default_branch": "main",
    "private": True,
    "created_at": TIME,
}
COMMENT = {"id": 3, "body": "/preview reset", "user": USER, "created_at": TIME, "updated_at": TIME}


def payloads(number):
    said = {"action": "created", "is_pull": True, "issue": {"number": number}, "comment": COMMENT}
    return {
        "pull_request": {"action": "opened", "number": number, "sender": USER},
        "issue_comment": said,
        "push": {"ref": f"refs/heads/{number}"},
        "delete": {"ref": str(number), "ref_type": "branch"},
        "repository": {"repository": REPO | {"id": number}},
    }


@pytest.mark.parametrize("name", payloads(1))
@must_reach
@fewer_examples(2)
@given(st.data())
def test_a_webhook_leads_only_to_its_own_repository_on_the_operators_host(name, data):
    sound = st.integers(1, 9999).map(lambda number: {"repository": REPO} | payloads(number)[name])
    payload = data.draw(nearly(sound, WORDS))
    try:
        event = webhooks(SETTINGS).parse(name, JSON, json.dumps(payload).encode())
    except Invalid:
        return
    if event:
        repository = event.repository
        assert re.fullmatch(rf"{int(payload['repository']['id'])}\.\d+", repository.id)
        assert httpx.URL(repository.clone_url).host == "gitea.example.test"
        assert httpx.URL(repository.clone_url).path == f"/{repository.full_name}.git"
        subject = event.comment if isinstance(event, CommentEvent) else event
        number = None if isinstance(event, BranchEvent) else subject.number
        assert number is None or 0 < number < 2**31
    reached(event)


def answers(number):
    """Return the answer to each path, by the path's end."""
    head = {"sha": SHA, "label": "topic", "repo": {"id": 1}}
    pull = {"number": number, "state": "open", "head": head, "base": {"ref": "main"}}
    pull |= {"labels": [{"name": "a"}], "updated_at": TIME, "user": USER}
    team = {"id": 4, "name": "a", "permission": "none", "units_map": {"repo.code": "write"}}
    return {
        "/repositories/1": REPO,
        "/pulls": [pull],
        "/pulls/1": pull,
        "/head": [{"ref": "refs/pull/1/head", "object": {"sha": SHA}}],
        "/comments": [COMMENT],
        "/files": [{"filename": "a", "previous_filename": "b"}],
        "/permission": {"permission": "read", "user": USER},
        "/teams": [team],
    }


def reader_with(answer):
    return GiteaReader(
        SETTINGS, Api(URL, None, httpx.Client(transport=httpx.MockTransport(answer)))
    )


REPOSITORY = reader_with(lambda _: httpx.Response(200, json=REPO)).repository("acme/shop")


@must_reach
@given(nearly(st.integers(1, 9999).map(answers), WORDS))
def test_the_apis_answers_give_only_what_they_state(stated):
    def answer(request):
        paths = stated if isinstance(stated, dict) else {}
        found = (each for end, each in paths.items() if request.url.path.endswith(end))
        return httpx.Response(200, json=next(found, None))

    gitea = reader_with(answer)
    with suppress(PreviewerError):
        for pull in (gitea.pull_request(REPOSITORY, 1), *gitea.open_pull_requests(REPOSITORY)):
            assert re.fullmatch("([0-9a-f]{40})?", pull.head_sha) and 0 < pull.number < 2**31
            assert pull.repository.id == REPOSITORY.id
        if gitea.pull_request(REPOSITORY, 1).provenance == "team":
            assert stated["/pulls/1"]["head"]["repo"]["id"] == 1
        assert all(0 <= each.id < 2**63 for each in gitea.comments(REPOSITORY, 1))
        assert all(gitea.changed_files(REPOSITORY, 1))
        if gitea.can_write(REPOSITORY, "ann"):
            assert stated["/teams"][0]["units_map"]["repo.code"] == "write"
        reached()


@given(
    st.sampled_from([200, 204, 301, 307, 401, 403, 404, 409, 423, 429, 502]),
    nearly(st.sampled_from([b"[]", b'{"message": "a"}', b"<html>"])),
    st.sampled_from(["Location", "Link", "Content-Encoding", "Set-Cookie"]),
    nearly(
        st.sampled_from([b"/a", b"https://[::1]:1/a", b'</a>; rel="last"', b"gzip", b"a=b"]),
        (b"//", b":", b"xn--", b"\xff"),
    ),
)
@example(307, b"", "Location", b"https::1]:E")
@example(307, b"", "Location", b"//xn--")
def test_any_response_is_a_list_or_an_error(status, body, header, value):
    def answer(request):
        if "limit" not in request.url.params:
            return httpx.Response(200, content=b"[]")
        return httpx.Response(status, headers={header: value}, stream=httpx.ByteStream(body))

    with suppress(PreviewerError):
        assert reader_with(answer)._api.all_pages("/a", list[str]) == []
        assert status < 400


@must_reach
@fewer_examples(2)
@given(nearly(st.integers().map(lambda number: {"access_token": f"t{number}"}), ("a\n", "é")))
@example(None)
@example(["access_token"])
def test_a_logins_answer_gives_a_token_that_fits_a_header_or_an_error(grant):
    secret = SETTINGS.model_copy(update={"client_id": "a", "client_secret": SETTINGS.token})
    answer = httpx.Response(200, content=json.dumps(grant))
    with (
        patch("httpx.post", lambda *_, **__: answer),
        patch("ssl.create_default_context", lambda: None),
        suppress(PreviewerError),
    ):
        token = OAuthLogin(secret, lambda token: token).login_for(URL, "code", "verifier")
        assert token == grant["access_token"] and re.fullmatch("[!-~]+", token)
        reached()


@pytest.mark.parametrize("name", ["../..", "acme/..", "./shop", "acme/.github", "a.b/...", "é/_"])
def test_only_a_name_that_would_leave_its_place_in_a_url_is_refused(name):
    body = json.dumps({"repository": REPO | {"full_name": name}}).encode()
    if {".", ".."} & {*name.split("/")}:
        with pytest.raises(Invalid, match="full_name"):
            webhooks(SETTINGS).parse("repository", JSON, body)
    else:
        assert webhooks(SETTINGS).parse("repository", JSON, body).repository.full_name == name
