"""The arguments of `previewer test`, a shard's process, and the end of a run."""

import os
import select
import signal
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import typer

from previewer.cli import app
from previewer.cli.copy_runs import CopyRun
from previewer.cli.shard_processes import ShardProcess
from previewer.common.errors import Unavailable


@pytest.mark.parametrize(
    ("line", "preview", "command"),
    [
        ("shop -- npm test", "shop", ["npm", "test"]),
        ("--copies 2 shop -- ls", "shop", ["ls"]),
        ("-- ls", "here", ["ls"]),
        ("--copies 2 -- npm test -- --from x", "here", ["npm", "test", "--", "--from", "x"]),
    ],
)
def test_the_preview_may_be_left_out_whatever_the_options(monkeypatch, line, preview, command):
    monkeypatch.setattr("previewer.cli.optional_preview.preview_here", lambda: "here")
    given = typer.main.get_command(app).commands["test"].make_context("test", line.split()).params
    assert (given["preview"], list(given["command"])) == (preview, command)


def await_status(process):
    while (status := process.status()) is None:
        time.sleep(0.01)
    return status


def test_each_line_has_its_shard_and_stays_on_its_stream(capfd):
    script = 'echo "$A"; cat; echo wrong >&2; printf last; exit 3'
    process = ShardProcess(["sh", "-c", script], {"A": "first"}, "[1/2] ")
    assert await_status(process) == 3
    process.await_stop(until=0)
    assert capfd.readouterr() == ("[1/2] first\n[1/2] last\n", "[1/2] wrong\n")


def test_a_command_that_ignores_its_signal_is_killed(tmp_path):
    script = 'trap "" TERM; : >"$READY"; sleep 600'
    process = ShardProcess(["sh", "-c", script], {"READY": str(tmp_path / "ready")}, "")
    while not (tmp_path / "ready").exists():
        time.sleep(0.01)
    process.send(signal.SIGTERM)
    process.await_stop(until=0)
    assert await_status(process) == 128 + signal.SIGKILL


@pytest.mark.parametrize("blocks", [True, False], ids=["blocking", "non-blocking"])
def test_a_slow_reader_gets_all_of_the_output(monkeypatch, blocks):
    reading, writing = os.pipe()
    os.set_blocking(writing, blocks)
    with os.fdopen(reading, "rb", buffering=0) as source, os.fdopen(writing, "w") as target:
        monkeypatch.setattr(sys, "stdout", target)
        process, read = ShardProcess(["seq", "100000"], {}, "> "), b""
        while select.select([], [target], [], 0)[1]:
            time.sleep(0.01)
        while process.has_output_left() or select.select([source], [], [], 0)[0]:
            read += source.read(4096) if select.select([source], [], [], 0.01)[0] else b""
    assert await_status(process) == 0
    assert read.decode().splitlines() == [f"> {number}" for number in range(1, 100001)]


class Server:
    """The API of copies that are ready at once, and whose end is `ending`."""

    def __init__(self, ending):
        self._ending = ending

    def waiting(self, *_):
        return nullcontext()

    def send(self, method, path, json=None, **_):
        copy = {"id": "a", "sha": "0" * 40, "url": "u", "urls": {}, "token": "t", "state": "ready"}
        copy |= {"error": None, "checkpoint": None}
        if path.endswith("/end"):
            copy |= self._ending()
        answer = [copy] * json["count"] if path.endswith("/copies") else copy
        return SimpleNamespace(json=lambda: answer)


@pytest.fixture
def run():
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT
    handlers = {each: signal.signal(each, signal.SIG_DFL) for each in numbers}

    def run(script, count=1, ending=lambda: {"state": "ended"}):
        asked = {"count": count, "fresh": False}
        return CopyRun(Server(ending), "shop", ["sh", "-c", script]).run(asked)

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(
    ("count", "trap", "last", "status"),
    [(1, "-", "true", 0), (2, "''", "exit 3", 3), (1, "-", "kill -QUIT $PPID; wait", 131)],
    ids=["passes", "ignores-sigterm", "sigquit"],
)
def test_nothing_that_a_command_started_outlives_the_run(
    run, tmp_path, monkeypatch, count, trap, last, status
):
    monkeypatch.setattr("previewer.cli.copy_runs.STOP_SECONDS", 0.1)
    os.mkfifo(held := tmp_path / "held")
    with os.fdopen(os.open(held, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as source:
        assert run(f"trap {trap} TERM; exec 3>{held}; sleep 60 & {last}", count) == status
        assert select.select([source], [], [], 30)[0] and source.read() == b""


@pytest.mark.parametrize("cause", ["slow", "silent"])
def test_a_machine_that_may_yet_be_kept_is_not_said_to_be_lost(run, monkeypatch, capfd, cause):
    def ending():
        if cause == "silent":
            raise Unavailable("The server does not answer.")
        return {"state": "ending"}

    limit = "END_SECONDS" if cause == "slow" else "SILENCE_SECONDS"
    monkeypatch.setattr(f"previewer.cli.copy_runs.{limit}", 0)
    assert run("exit 3", ending=ending) == 3
    assert "Whether its machine is kept is not known" in capfd.readouterr().err


def test_a_signal_just_as_a_command_starts_reaches_that_command(run, monkeypatch):
    started = []

    def start(*arguments):
        started.append(ShardProcess(*arguments))
        signal.raise_signal(signal.SIGTERM)
        return started[0]

    monkeypatch.setattr("previewer.cli.copy_runs.ShardProcess", start)
    assert run("exec sleep 60") == await_status(started[0]) == 128 + signal.SIGTERM


def test_a_command_gets_its_copys_token_and_not_its_callers(monkeypatch, capfd):
    monkeypatch.setenv("PREVIEWER_TOKEN", "callers")
    monkeypatch.setenv("CI", "true")
    script = 'echo "${PREVIEWER_TOKEN-unset} $PREVIEW_TOKEN $CI"'
    process = ShardProcess(["sh", "-c", script], {"PREVIEW_TOKEN": "copys"}, "")
    while process.status() is None:
        time.sleep(0.01)
    assert capfd.readouterr().out == "unset copys true\n"
