"""One run of `previewer test`: its copies and their leases, and a command for each."""

import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

from previewer.cli.client import Client, Json, preview_path
from previewer.cli.output import say
from previewer.cli.shard_processes import ShardProcess
from previewer.common.errors import PreviewerError, Unavailable
from previewer.common.names import url_variable
from previewer.common.terminal import plain

POLL_SECONDS = 0.05
RENEW_SECONDS = 5
# The lease's length. After so long without an answer, the copies are gone.
SILENCE_SECONDS = 60
REQUEST_SECONDS = 15
# A command gets this long to end after a signal.
STOP_SECONDS = 10
# How long an end, with its checkpoint, is waited for.
END_SECONDS = 300

_UNKNOWN = "Whether its machine is kept is not known, but `previewer checkpoint ls` shows it."


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


@dataclass
class _Shard:
    # Such as 1/2.
    name: str
    copy: Json
    heard_at: float
    asked_at: float = 0
    process: ShardProcess | None = None
    status: int | None = None
    ending_since: float = 0
    # What became of its machine, in words.
    fate: str | None = None
    is_done: bool = False


class CopyRun:
    def __init__(self, client: Client, preview: str, command: Sequence[str]) -> None:
        self._client = client
        self._preview = preview
        self._command = command
        self._shards: list[_Shard] = []
        self._held_signals: list[int] | None = None

    def run(self, asked: Json) -> int:
        """Return the first failing shard's exit status, or 0. No copy or command is left behind."""
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            # A signal that nohup or a shell has us ignore stays ignored.
            if signal.getsignal(each) is not signal.SIG_IGN:
                signal.signal(each, self._interrupt)
        number: int = signal.SIGTERM
        try:
            self._start_copies(asked)
            for shard in self._shards:
                self._start_command(shard)
            while running := [each for each in self._shards if not each.is_done]:
                for shard in running:
                    self._look_after(shard)
                time.sleep(POLL_SECONDS)
        except _Signalled as signalled:
            number = signalled.number
            return 128 + number
        finally:
            self._abandon(number)
        return next((each.status for each in self._shards if each.status), 0)

    def _start_copies(self, asked: Json) -> None:
        path = f"{preview_path(self._preview)}/copies"
        made = self._client.send("POST", path, json=asked).json()
        self._shards = [
            _Shard(f"{number}/{len(made)}", copy, time.monotonic())
            for number, copy in enumerate(made, start=1)
        ]
        began = time.monotonic()
        what = "fresh data to be deployed" if asked["fresh"] else "the copies to start"
        with self._client.waiting(self._preview, what):
            while any(each.copy["state"] != "ready" for each in self._shards):
                # A deploy may take minutes, in which asking less often loses nothing.
                time.sleep(min(1, max(POLL_SECONDS, (time.monotonic() - began) / 50)))
                for shard in self._shards:
                    self._renew(shard, "could not start")

    def _start_command(self, shard: _Shard) -> None:
        copy = shard.copy
        variables = {url_variable(name): url for name, url in copy["urls"].items()} | {
            "PREVIEW_URL": copy["url"],
            "PREVIEW_TOKEN": copy["token"],
            "PREVIEW_SHARD": shard.name,
        }
        say(f"Copy {shard.name} of {self._preview}, at {copy['sha'][:7]}: {copy['url']}")
        prefix = f"[{shard.name}] " if self._shards[1:] else ""
        # A signal between the command's start and this assignment would leave it running.
        held = self._held_signals = []
        try:
            shard.process = ShardProcess(self._command, variables, prefix)
        finally:
            self._held_signals = None
        if held:
            raise _Signalled(held[0])

    def _look_after(self, shard: _Shard) -> None:
        """Take the shard's next step. It waits for no process, since leases must be renewed."""
        process = shard.process
        assert process
        if shard.status is None and (status := process.status()) is not None:
            shard.status, shard.ending_since = status, time.monotonic()
            # It may have left a browser or a server running.
            process.send(signal.SIGTERM)
        if shard.status is not None:
            shard.fate = shard.fate or self._end(shard, shard.ending_since)
            has_stopped = process.has_stopped(shard.ending_since + STOP_SECONDS)
            if shard.fate and has_stopped and not process.has_output_left():
                self._report(shard)
        elif time.monotonic() - shard.asked_at >= RENEW_SECONDS:
            self._renew(shard, "ended before its command did")

    def _renew(self, shard: _Shard, otherwise: str) -> None:
        """Renew the lease, or raise if the copy is gone."""
        try:
            self._ask(shard, "renewals")
        except PreviewerError as error:
            raise PreviewerError(f"Copy {shard.name} {otherwise}. {error}") from None
        if shard.copy["state"] in ("ending", "ended"):
            reason = plain(shard.copy["error"] or "It was asked to end.")
            raise PreviewerError(f"Copy {shard.name} {otherwise}. {reason}")

    def _end(self, shard: _Shard, since: float) -> str | None:
        """Ask for the end of a copy. Once that has come, return what became of its machine."""
        try:
            self._ask(shard, "end", json={"keep": bool(shard.status)})
        except PreviewerError as error:
            return f"{_UNKNOWN} {plain(str(error))}"
        copy = shard.copy
        if name := copy["checkpoint"]:
            kept = f"Its machine is kept as the checkpoint {name}: {copy['checkpoint_url']}"
        else:
            kept = f"Its machine was not kept. {plain(copy['error'] or 'It had already ended.')}"
        if copy["state"] == "ended":
            return kept
        if time.monotonic() - since < END_SECONDS:
            return None
        return f"{_UNKNOWN} The server had not finished after {END_SECONDS} s."

    def _report(self, shard: _Shard) -> None:
        shard.is_done = True
        if shard.status:
            say(f"Copy {shard.name}: the command failed with status {shard.status}.\n{shard.fate}")
        else:
            say(f"Copy {shard.name}: the command passed.")

    def _ask(self, shard: _Shard, verb: str, **body: Any) -> None:
        """Post to a copy, and note its answer. A server that is silent for a moment is no error."""
        shard.asked_at, path = time.monotonic(), f"/copies/{shard.copy['id']}/{verb}"
        try:
            shard.copy = self._client.send("POST", path, timeout=REQUEST_SECONDS, **body).json()
            shard.heard_at = time.monotonic()
        except Unavailable:
            if time.monotonic() - shard.heard_at > SILENCE_SECONDS:
                raise

    def _abandon(self, number: int) -> None:
        """Stop the commands that still run, and end their copies without keeping them."""
        left = [each for each in self._shards if not each.is_done]
        processes = [each.process for each in left if each.process]
        try:
            for process in processes:
                process.send(number)
            until = time.monotonic() + STOP_SECONDS
            for process in processes:
                process.await_stop(until)
        except _Signalled:
            for process in processes:
                process.send(signal.SIGKILL)
        # If this fails too, the leases run out.
        with suppress(_Signalled):
            for shard in left:
                with suppress(PreviewerError):
                    self._ask(shard, "end", json={})

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self._held_signals is None:
            raise _Signalled(number)
        self._held_signals.append(number)
