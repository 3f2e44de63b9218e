import math
from contextlib import suppress
from types import SimpleNamespace

import pytest

from previewer.common.config.project import parse_project
from previewer.common.config.settings import Settings
from previewer.common.errors import Unavailable
from previewer.server.deploy.logs import DeployLogs
from previewer.server.deploy.redaction import Redactor
from previewer.server.forges.slash import STATUS_MARKER
from previewer.server.model import (
    DefaultBranch,
    Deploy,
    Phase,
    PostedState,
    PullRequest,
    Release,
    StepResult,
    now,
)
from previewer.server.pulls.reporter import Reporter
from tests.support import records
from tests.support.github import FORBIDDEN, RATE_LIMITED

PROJECT = parse_project(b'[processes.web]\nrun = "serve"\nport = 8000\n')
URL = "http://shop-pr-1.localhost:8080/"
A, B = "a" * 40, "b" * 40


class Story:
    """Writes to the store what intake and a worker would."""

    def __init__(self, store, forge, repository, logs):
        self.store, self.logs, self.id = store, logs, f"{repository.id}#1"
        self.reporter = Reporter(
            Settings(), store, forge, logs, SimpleNamespace(path=lambda _: "/")
        )
        self.origin = store.repositories.put(repository).origin
        store.default_branches.add(DefaultBranch(id=self.origin))
        store.pull_requests.add(
            PullRequest(id=self.id, repository_id=repository.id, number=1, open=True, head_sha=A)
        )
        store.reports.add(PostedState(id=self.id))

    def sync(self):
        self.store.reports.update(self.id, stale=True)
        self.reporter.sync(self.id)

    @property
    def stale(self):
        return self.store.reports.get(self.id).stale

    def pull(self, **changes):
        self.store.pull_requests.update(self.id, **changes)

    def preview(self, **changes):
        records.update(self.store, "p", **changes)

    def start(self, sha):
        self.pull(head_sha=sha, refusal=None)
        if not self.store.previews.count():
            fields = {"name": "shop-pr-1", "source": "pull_request", "pull_request_id": self.id}
            self.store.previews.add(records.preview(id="p", origin=self.origin, **fields))
        self.preview(sha=sha, phase=Phase.DEPLOYING, settled=False)
        self.deploy = self.store.deploys.add(Deploy(owner_id="p", sha=sha))

    def succeed(self):
        steps = [StepResult(name="install", status="passed", seconds=1.5)]
        release = Release(sha=self.deploy.sha, project=PROJECT)
        self.store.deploys.update(self.deploy.id, status="succeeded", steps=steps, release=release)
        self.preview(phase=Phase.RUNNING, release=release, settled=True, error=None)

    def fail(self, output):
        with self.logs.writing(self.deploy, 10**7, Redactor()) as log:
            log.output(output)
        self.store.deploys.update(self.deploy.id, status="failed", error="migrate failed")
        self.preview(phase=Phase.RUNNING, settled=True, error="migrate failed")

    def serve(self, sha):
        self.start(sha)
        self.succeed()
        self.sync()

    def close(self):
        self.pull(open=False)
        self.preview(closed_at=now())


@pytest.fixture
def story(store, forge, repository, pull, tmp_path):
    return Story(store, forge, repository, DeployLogs(tmp_path / "logs"))


@pytest.fixture
def running(github):
    return "in_progress" if github.app else "pending"


@pytest.fixture
def skipped(github):
    return "skipped" if github.app else "success"


def test_a_previews_life_is_told_in_one_comment(github, story, repo, pull, running):
    story.start(A)
    story.sync()
    assert "deploying" in pull.comment
    assert (repo.outcome(A), repo.deployed()) == (running, [])
    story.succeed()
    story.sync()
    assert f"<{URL}> is serving `aaaaaaa`" in pull.comment
    assert (repo.outcome(A), repo.deployed()) == ("success", [(A, "success")])

    github.requests.clear()
    story.start(B)
    story.sync()
    story.succeed()
    story.sync()
    assert repo.deployed() == [(A, "inactive"), (B, "success")]
    assert len(github.requests) == 7

    story.close()
    story.sync()
    assert "closed" in pull.comment and URL not in pull.comment
    assert (repo.outcome(B), repo.deployed()) == ("success", [(A, "inactive"), (B, "inactive")])
    assert (len(pull.comments), story.stale) == (1, False)


def test_a_deployment_neither_merges_nor_waits_nor_is_production(story, repo):
    story.serve(A)
    (made,) = repo.deployments
    assert (made["ref"], made["auto_merge"], made["required_contexts"]) == (A, False, [])
    assert (made["environment"], made["transient_environment"]) == ("preview", True)
    assert made["description"] == "shop-pr-1"
    assert made["statuses"][0]["environment_url"] == URL


def test_steps_sleep_and_repeats_cost_no_request(github, story):
    story.start(A)
    story.sync()
    github.requests.clear()
    story.store.deploys.update(story.deploy.id, steps=[StepResult(name="a", status="running")])
    story.sync()
    assert github.requests == []
    story.succeed()
    story.sync()
    github.requests.clear()
    story.preview(phase=Phase.ASLEEP)
    story.sync()
    assert github.requests == []


def test_a_pull_request_that_did_not_ask_hears_nothing(github, story):
    story.sync()
    assert (github.requests, story.stale) == ([], False)


def test_a_failure_with_a_huge_log_says_what_is_still_serving(story, repo, pull):
    story.serve(A)
    story.start(B)
    story.fail("🎉".encode() * 500_000 + b"\nno such table\n")
    story.sync()
    for part in ("migrate failed", "no such table", "still serving `aaaaaaa`"):
        assert part in pull.comment
    assert (repo.outcome(B), repo.deployed()) == ("failure", [(A, "success")])


def test_a_refusal_fails_the_check_only_if_it_is_a_fault(story, repo, pull, skipped):
    story.pull(refusal="Drafts get no preview.")
    story.sync()
    assert ("Drafts get no preview." in pull.comment, repo.outcome(A)) == (True, skipped)
    story.serve(A)
    story.pull(head_sha=B, refusal="line 3: unknown key", refusal_is_fault=True)
    story.sync()
    assert "line 3" in pull.comment and "still serving `aaaaaaa`" in pull.comment
    assert (repo.outcome(A), repo.outcome(B)) == ("success", "failure")


def test_a_reason_that_no_longer_holds_is_taken_back(story, pull):
    story.pull(refusal="Drafts get no preview.")
    story.sync()
    story.pull(refusal=None)
    story.sync()
    assert "no longer asks" in pull.comment


def test_no_check_is_left_running(story, repo, running, skipped):
    story.start(A)
    story.sync()
    story.start(B)
    story.sync()
    assert (repo.outcome(A), repo.outcome(B)) == (skipped, running)
    story.close()
    story.sync()
    assert repo.outcome(B) == skipped


def test_a_redeploy_shows_as_running_again(story, repo, running):
    story.serve(A)
    story.start(A)
    story.sync()
    assert (repo.outcome(A), repo.deployed()) == (running, [(A, "success")])


@pytest.mark.parametrize("after", [False, True], ids=["before-effect", "after-effect"])
def test_a_server_error_on_every_create_doubles_nothing(github, story, repo, pull, after):
    for path in (r"comments\?", r"check-runs\?", r"deployments\?", r"statuses\?", "statuses/"):
        github.fail(f"POST .*/{path}", after=after)
    story.start(A)
    story.succeed()
    for _ in range(2):
        with pytest.raises(Unavailable):
            story.sync()
        assert story.stale
    story.sync()
    assert (len(pull.comments), len(repo.check_runs)) == (1, int(github.app))
    assert (repo.outcome(A), repo.deployed()) == ("success", [(A, "success")])


def test_what_was_created_unbeknown_is_still_ended(github, story, repo):
    story.serve(A)
    github.fail(r"POST .*/(deployments\?|check-runs\?|statuses/)", after=True, times=2)
    story.start(B)
    story.succeed()
    story.start(B)
    with pytest.raises(Unavailable):
        story.sync()
    story.close()
    story.sync()
    assert (repo.outcome(B), repo.deployed()) == ("success", [(A, "inactive"), (B, "inactive")])


def test_an_edit_whose_answer_was_lost_is_not_trusted(github, story, pull):
    story.serve(A)
    story.pull(refusal="Drafts get no preview.")
    github.fail("PATCH .*/comments", after=True)
    with suppress(Unavailable):
        story.sync()
    story.pull(refusal=None)
    story.sync()
    assert "ready" in pull.comment


def test_only_our_own_comment_is_adopted(github, story, pull):
    github.page_size = 1
    pull.comments += [
        {"id": 1, "body": f"{STATUS_MARKER} mine", "user": {"login": "stranger"}},
        {"id": 2, "body": f"> {STATUS_MARKER} quoted", "user": github.user},
        {"id": 3, "body": f"{STATUS_MARKER} old", "user": github.user},
    ]
    story.serve(A)
    assert ["ready" in each["body"] for each in pull.comments] == [False, False, True]


def test_a_deleted_comment_comes_back_with_the_next_change(story, pull):
    story.serve(A)
    pull.comments.clear()
    story.serve(B)
    assert (len(pull.comments), "bbbbbbb" in pull.comment) == (1, True)


def test_a_missing_permission_is_named_and_blocks_nothing_else(github, story, repo, pull):
    github.fail("/comments", FORBIDDEN, times=math.inf)
    with pytest.raises(Unavailable, match="pull_requests: write") as caught:
        story.serve(A)
    assert caught.value.retry_after >= 60
    assert (repo.outcome(A), repo.deployed()) == ("success", [(A, "success")])
    github.recover()
    story.sync()
    assert "ready" in pull.comment


def test_a_rate_limit_ends_the_pass(github, story):
    github.fail("POST .*/comments", RATE_LIMITED)
    with pytest.raises(Unavailable) as caught:
        story.serve(A)
    assert (caught.value.retry_after, len(github.writes)) == (2, 1)


def test_a_change_during_a_pass_keeps_the_report_stale(github, story):
    story.start(A)
    github.on_request = lambda request: story.succeed()
    story.sync()
    assert story.stale
    story.sync()
    assert not story.stale


def test_writes_follow_a_rename_that_no_webhook_announced(story, repo, pull):
    repo.rename("acme/store")
    story.serve(A)
    assert (len(pull.comments), repo.outcome(A), len(repo.deployments)) == (1, "success", 1)


def test_reporting_ends_when_a_closed_pull_requests_repository_is_gone(github, story):
    story.serve(A)
    github.repos.clear()
    story.close()
    story.sync()
    assert not story.stale


@pytest.mark.parametrize("provenance", ["fork", "bot"])
def test_an_isolated_preview_gets_no_deployment(story, repo, pull, provenance):
    story.start(A)
    story.preview(provenance=provenance, isolated=True)
    story.succeed()
    story.sync()
    assert ("ready" in pull.comment, repo.outcome(A), repo.deployments) == (True, "success", [])


def test_a_deployment_that_an_older_release_made_for_a_fork_is_retired(story, repo):
    story.serve(A)
    story.preview(provenance="fork", isolated=True)
    story.sync()
    assert repo.deployed() == [(A, "inactive")]
    assert story.store.reports.get(story.id).deployments == ()
