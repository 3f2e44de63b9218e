import base64
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from previewer.admin.demo.github_http import Request, Response
from previewer.common.config.github import GitHubSettings
from previewer.common.errors import Invalid, NotFound, Unauthorized, Unavailable
from previewer.server.forges.github import transport
from previewer.server.forges.github.reader import GitHubReader
from tests.support import openapi
from tests.support.github import FORBIDDEN, HTML, RATE_LIMITED, SERVER_ERROR, FullGitHub

as_app = pytest.mark.parametrize("github", ["app"], indirect=True)
with_token = pytest.mark.parametrize("github", ["token"], indirect=True)


def test_a_pull_request_is_read_live(client, repo, repository):
    sha = repo.push("bump", {"a": "1"})
    pull = repo.open_pull_request("bump", labels=["preview"], draft=True, author="dependabot[bot]")
    live = client.pull_request(repository, pull.number)
    assert (live.open, live.head_sha, live.labels) == (True, sha, {"preview"})
    assert (live.draft, live.bot, live.provenance) == (True, True, "bot")
    assert live.base_branch == "main"
    pull.close()
    assert not client.pull_request(repository, pull.number).open


@with_token
def test_an_unknown_installation_does_not_overwrite_a_stored_one(client, pull, repository):
    assert "installation_id" not in client.pull_request(repository, 1).repository.model_fields_set


@with_token
@pytest.mark.parametrize("deleted", [False, True])
def test_a_fork_is_a_fork_even_once_deleted(client, repo, repository, deleted):
    pull = repo.open_fork_pull_request({"a": "1"}, fork_deleted=deleted)
    assert client.pull_request(repository, pull.number).provenance == "fork"


def test_a_renamed_repository_is_followed(client, repo, pull, repository):
    repo.rename("acme/store")
    assert client.pull_request(repository, 1).repository.full_name == "acme/store"
    assert [each.number for each in client.open_pull_requests(repository)] == [1]


@with_token
def test_a_repository_that_took_the_name_is_not_mistaken_for_ours(github, client, repo, repository):
    repo.rename("acme/store")
    other = github.create_repository("acme/shop", {"a": "1"})
    other.open_pull_request("main").close()
    with pytest.raises(NotFound, match="different repository"):
        client.pull_request(repository, 1)


@with_token
def test_a_list_is_whole_or_an_error(github, client, repo, repository):
    github.page_size = 2
    for _ in range(5):
        repo.open_pull_request("main")
    assert [each.number for each in client.open_pull_requests(repository)] == [1, 2, 3, 4, 5]
    assert len(github.requests) == 3
    github.fail("&page=2")
    with pytest.raises(Unavailable):
        client.open_pull_requests(repository)


@with_token
def test_changed_files_has_every_page_and_both_sides_of_a_rename(github, client, pull, repository):
    github.page_size = 1
    pull.push({"README": None, "docs/é.md": "A shop\n" * 20})
    assert sorted(client.changed_files(repository, 1)) == ["README", "app.py", "docs/é.md"]


@with_token
def test_changed_files_is_unknown_when_github_cuts_the_list(client, pull, repository):
    pull.push({f"f{number}": "" for number in range(3001)})
    assert client.changed_files(repository, 1) is None


@with_token
def test_no_fault_reads_as_an_answer_or_is_retried(github, client, repository):
    faults = [
        SERVER_ERROR,
        HTML,
        replace(HTML, status=404),
        replace(HTML, status=403),
        replace(HTML, status=503),
        Response(200, b""),
        Response(200, b'[{"number": 1'),
        Response(200, {}),
        Response(200, [{"number": 1}]),
        Response(302, b"", {"Location": "/login"}),
        Response(500, [1]),
    ]
    for fault in faults:
        github.fail(response=fault)
        with pytest.raises(Unavailable):
            client.open_pull_requests(repository)
    assert len(github.requests) == len(faults)


@with_token
def test_a_slow_answer_is_given_up_on(github, client, repository, monkeypatch):
    monkeypatch.setattr(transport, "TIMEOUT_SECONDS", 1)
    github.fail(response=None, delay=30)
    with pytest.raises(Unavailable, match="did not answer"):
        client.open_pull_requests(repository)


@with_token
def test_a_rate_limit_says_how_long_to_wait(github, repository):
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 900)}
    for fault, seconds in [
        (RATE_LIMITED, 2),
        (replace(RATE_LIMITED, headers={}), 60),
        (Response(429, b""), 60),
        (Response(403, {"message": "API rate limit exceeded"}, spent), 900),
    ]:
        github.fail(response=fault)
        with pytest.raises(Unavailable) as caught:
            GitHubReader(github.settings()).pull_request(repository, 1)
        assert caught.value.retry_after == pytest.approx(seconds, rel=0.1)


def test_absence_and_refusal_are_told_apart(github, client, repository):
    with pytest.raises(NotFound):
        client.pull_request(repository, 9)
    github.fail("/pulls", FORBIDDEN)
    with pytest.raises(Unauthorized, match="pull_requests: read"):
        client.pull_request(repository, 9)


@with_token
def test_a_wrong_token_names_the_setting(github):
    with pytest.raises(Unauthorized, match=r"github\.token"):
        GitHubReader(GitHubSettings(**github.config() | {"token": "wrong"})).identity()


def test_named_repositories_skips_wildcards_and_missing_ones(github, client, repo):
    (found,) = client.named_repositories()
    assert (found.id, found.clone_url) == (str(repo.id), repo.clone_url)
    assert found.installation_id == (github.installation_id if github.app else None)
    assert client.identity() == github.user["login"]


def test_a_forks_file_is_found_without_git_and_a_folder_is_no_file(client, repo, repository):
    sha = repo.open_fork_pull_request({"a b/file": "1"}).head_sha
    found = [client.has_file(repository, sha, path) for path in ("a b/file", "a b", "other")]
    assert found == [True, False, False]


def test_the_git_token_fetches_a_forks_head(client, repo, repository, tmp_path):
    pull = repo.open_fork_pull_request({"a": "1"})

    def fetch(token):
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        git = ["git", "-C", tmp_path, "-c", f"http.extraHeader=Authorization: Basic {basic}"]
        env = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0"}
        command = [*git, "fetch", "-q", repo.clone_url, pull.ref]
        return subprocess.run(command, env=env, capture_output=True, timeout=60).returncode

    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert fetch("wrong") != 0
    assert fetch(client.git_token(repository)) == 0
    assert (tmp_path / ".git/FETCH_HEAD").read_text().startswith(pull.head_sha)


@as_app
def test_threads_share_one_installation_token_and_get_their_own_answers(
    github, client, repo, repository
):
    numbers = [repo.open_pull_request("main").number for _ in range(8)] * 4
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda number: client.pull_request(repository, number).number, numbers)
        assert list(answers) == numbers
    assert len(github.installation_tokens) == 1


@as_app
def test_a_token_near_its_end_is_replaced(github, client, repository):
    github.token_life = timedelta(minutes=1)
    assert client.git_token(repository) != client.git_token(repository)


@as_app
def test_an_app_that_is_installed_again_recovers(github, client, pull, repository):
    repository = client.pull_request(repository, 1).repository
    github.installation_id += 1
    github.installation_tokens.clear()
    with pytest.raises(Unavailable):
        client.pull_request(repository, 1)
    assert client.pull_request(repository, 1).repository.installation_id == github.installation_id


@as_app
def test_a_key_saved_on_windows_works_and_a_broken_one_is_named(github):
    settings = github.settings()
    key = Path(settings.private_key_file)
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n"))
    assert GitHubReader(settings).identity() == github.user["login"]
    key.write_bytes(b"not a key")
    with pytest.raises(Invalid, match="private_key_file"):
        GitHubReader(settings).identity()


def test_a_server_that_is_down_is_unavailable(tmp_path):
    with FullGitHub(tmp_path) as github:
        client = GitHubReader(github.settings())
    with pytest.raises(Unavailable):
        client.identity()


def test_requests_outside_githubs_description_are_caught():
    def faults(method, path, query, body=b""):
        return openapi.violations(Request(method, f"/repos/a/b{path}", query, {}, body))

    assert not faults("GET", "/pulls", {"state": "open", "page": "2"})
    assert not faults("GET", "/contents/a/b.toml", {"ref": "main"})
    assert not faults("GET", "/issues/comments", {"sort": "updated"})
    assert not faults("POST", "/statuses/a", {}, b'{"state": "error", "description": "a"}')
    assert faults("GET", "/pull", {})
    assert faults("GET", "/pulls/", {})
    assert faults("GET", "/pulls", {"state": "opened"})
    assert faults("POST", "/deployments", {}, b'{"ref": "a", "automerge": false}')
    assert faults("POST", "/statuses/a", {}, b'{"state": "neutral"}')


@with_token
def test_after_a_rate_limit_nobody_asks_until_it_ends(github, client, pull, repository):
    github.fail(response=RATE_LIMITED)
    for call in (client.reread, client.open_pull_requests):
        with pytest.raises(Unavailable) as refusal:
            call(repository)
        assert refusal.value.retry_after
    assert len(github.requests) == 1


@with_token
@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (
            422,
            {"message": "Failed", "errors": [{"field": "ref", "code": "invalid"}]},
            "ref invalid",
        ),
        (422, {"message": "Failed", "errors": ["No such commit"]}, "No such commit"),
        (403, {"message": "Unable to create comment because issue is locked."}, "Unlock"),
    ],
)
def test_a_refusal_keeps_githubs_own_reason(github, client, repository, status, body, words):
    github.fail(response=Response(status, body))
    with pytest.raises((Invalid, Unauthorized), match=words):
        client.reread(repository)
