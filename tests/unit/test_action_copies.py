"""How the action holds and ends a copy while requests fail."""

import io
import json
import runpy
from http.client import IncompleteRead
from types import SimpleNamespace
from urllib.error import HTTPError

import pytest

from tests.support.actions import ACTION


class Action:
    """The action's script, with a clock of its own and a list of the server's answers."""

    def __init__(self):
        self.script = runpy.run_path(str(ACTION / "preview.py"))["main"].__globals__
        self.script["time"] = SimpleNamespace(monotonic=lambda: self.now, sleep=self._sleep)
        self.script["urlopen"] = self._open
        self.now, self.answers = 0, []

    def _sleep(self, seconds):
        self.now += seconds

    def _open(self, request, timeout):
        if "audience=" in request.full_url:
            return io.BytesIO(b'{"value": "token"}')
        answer = self.answers.pop(0)
        if answer == "hang":
            self.now += timeout
            raise TimeoutError
        if answer == "cut":
            raise IncompleteRead(b"")
        if isinstance(answer, int):
            raise HTTPError(request.full_url, answer, "", {}, io.BytesIO())
        return io.BytesIO(json.dumps({"state": answer}).encode())


@pytest.fixture
def action(monkeypatch):
    monkeypatch.setenv("INPUT_SERVER", "https://previewer.test")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", "https://actions.test/?a")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "token")
    return Action()


@pytest.mark.parametrize("failure", [500, 429, "hang", "cut"])
def test_a_renewal_that_fails_is_repeated_within_the_lease(action, failure):
    action.answers = ["ready", failure, "ended"]
    action.script["keep_renewing"]("copy")
    assert not action.answers and action.now < action.script["LEASE_SECONDS"]


def test_renewals_end_once_they_have_been_refused_for_a_whole_lease(action):
    action.answers = [401] * 100
    action.script["keep_renewing"]("copy")
    assert action.now == action.script["LEASE_SECONDS"]


def test_a_copy_that_may_yet_be_kept_is_not_said_to_be_lost(action, monkeypatch, capsys):
    monkeypatch.setenv("JOB_STATUS", "failure")
    action.answers = ["ending", 500]
    action.script["end_copy"](action.script["Server"]("https://previewer.test", 1), "copy")
    assert "Whether the copy is kept is not known." in capsys.readouterr().out
