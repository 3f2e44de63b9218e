"""The pauses that GitHub's best practices ask for, on a clock that the test moves."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from previewer.admin.demo.github_http import Response
from previewer.common.config.github import GitHubSettings
from previewer.common.errors import Unauthorized, Unavailable
from previewer.server.forges.github import pacing
from tests.support.github import RATE_LIMITED, forge_for

with_token = pytest.mark.parametrize("github", ["token"], indirect=True)
EXPIRED = Response(401, {"message": "Bad credentials"})


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(pacing, "time", clock := Clock())
    return clock


@with_token
def test_writes_of_all_threads_are_a_second_apart_and_reads_do_not_wait(
    github, pull, repository, clock
):
    table = {key: value for key, value in github.config().items() if key != "pause_between_writes"}
    forge = forge_for(GitHubSettings(**table))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(forge.writer(repository).create_comment, [1] * 4, "abcd"))
    assert len(forge.reader.comments(repository, 1)) == 4
    assert clock.now == 3


@with_token
def test_the_wait_at_a_secondary_limit_doubles_until_a_write_succeeds(
    github, forge, client, pull, repository, clock
):
    def wait():
        github.fail("POST", replace(RATE_LIMITED, headers={}))
        with pytest.raises(Unavailable) as refusal:
            writer.create_comment(1, "a")
        clock.sleep(refusal.value.retry_after)
        client.reread(repository)
        return refusal.value.retry_after

    writer = forge.writer(repository)
    assert [wait() for _ in range(8)] == [60, 120, 240, 480, 960, 1920, 3600, 3600]
    writer.create_comment(1, "a")
    assert wait() == 60


@with_token
def test_nothing_is_sent_after_the_last_request_that_the_limit_allows(github, client, repository):
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 900)}
    github.fail(response=Response(200, [], spent))
    assert client.open_pull_requests(repository) == []
    with pytest.raises(Unavailable, match="rate limit"):
        client.open_pull_requests(repository)
    assert len(github.requests) == 1


def test_rejected_credentials_are_tried_ever_more_rarely(github, client, repository, clock):
    github.fail(response=EXPIRED, times=1000)
    for _ in range(11):
        with pytest.raises(Unauthorized, match=r"github\.token"):
            client.reread(repository)
        clock.sleep(20)
    assert len(github.requests) == 4
    github.recover()
    clock.sleep(3600)
    assert client.reread(repository).id == repository.id


@with_token
def test_a_single_401_costs_no_wait(github, client, repository):
    for _ in range(2):
        github.fail(response=EXPIRED)
        with pytest.raises(Unauthorized):
            client.reread(repository)
        assert client.reread(repository).id == repository.id
