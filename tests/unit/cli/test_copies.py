"""The arguments of `previewer test`, and a shard's process."""

import signal
import time

import pytest
import typer

from previewer.cli import app
from previewer.cli.shard_processes import ShardProcess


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
    process.await_output()
    assert capfd.readouterr() == ("[1/2] first\n[1/2] last\n", "[1/2] wrong\n")


def test_a_command_that_ignores_its_signal_is_killed(tmp_path):
    script = 'trap "" TERM; : >"$READY"; sleep 600'
    process = ShardProcess(["sh", "-c", script], {"READY": str(tmp_path / "ready")}, "")
    while not (tmp_path / "ready").exists():
        time.sleep(0.01)
    process.send(signal.SIGTERM)
    process.await_stop(until=0)
    assert await_status(process) == 128 + signal.SIGKILL
