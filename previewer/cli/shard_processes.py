"""One shard's command, as a process on this computer."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO

from previewer.common.errors import Invalid

POLL_SECONDS = 0.05
# The output of a command that was cut short is waited for this long, since nobody may read it.
OUTPUT_SECONDS = 2
LONGEST_LINE = 64 * 1024
# One read of this size empties a pipe.
LARGEST_PIPE = 1024 * 1024

_writing = threading.Lock()


class ShardProcess:
    """A command in a process group of its own, so that a signal reaches all that it has started."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str], prefix: str) -> None:
        """Start the command. With a prefix for its output's lines, it has no input."""
        output = subprocess.PIPE if prefix else None
        # Test reports often hold the environment, and the command needs only its copy's token.
        inherited = {name: each for name, each in os.environ.items() if name != "PREVIEWER_TOKEN"}
        try:
            self._process = process = subprocess.Popen(
                command,
                env={**inherited, **variables},
                stdin=subprocess.DEVNULL if prefix else None,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise Invalid(f"{command[0]!r} cannot be run: {error.strerror}.") from None
        self._gone = threading.Event()
        self._readers = [
            threading.Thread(
                target=_copy_lines, args=(source, target.buffer, prefix, self._gone), daemon=True
            )
            for source, target in ((process.stdout, sys.stdout), (process.stderr, sys.stderr))
            if source
        ]
        for each in self._readers:
            each.start()

    def status(self) -> int | None:
        """Return the exit status as a shell gives it, or None while the command runs."""
        status = self._process.poll()
        return 128 - status if status and status < 0 else status

    def send(self, number: int) -> bool:
        """Signal the command and all that it has started. Return whether any of that was left."""
        self._process.poll()
        # Once the group is gone, its id can become another's.
        if self._gone.is_set():
            return False
        try:
            os.killpg(self._process.pid, number)
        except (ProcessLookupError, PermissionError):
            self._gone.set()
        if number == signal.SIGKILL:
            self._gone.set()
        return not self._gone.is_set()

    def has_stopped(self, until: float) -> bool:
        """Whether all that was signalled has ended. What is left at the given time is killed."""
        return not self.send(0 if time.monotonic() < until else signal.SIGKILL)

    def has_output_left(self) -> bool:
        return any(each.is_alive() for each in self._readers)

    def await_stop(self, until: float) -> None:
        """Wait for what was signalled, and kill what is left of it at the given time."""
        while not self.has_stopped(until):
            time.sleep(POLL_SECONDS)
        for each in self._readers:
            each.join(OUTPUT_SECONDS)


def _copy_lines(source: IO[bytes], target: IO[bytes], prefix: str, gone: threading.Event) -> None:
    # If the target is closed, so is the source, and the command meets a broken pipe as it would.
    with source, suppress(OSError):
        rest = b""
        for data in _read(source, gone):
            *lines, rest = (rest + data).split(b"\n")
            if len(rest) >= LONGEST_LINE:
                lines, rest = [*lines, rest], b""
            _write(target, prefix, lines)
        _write(target, prefix, [rest] if rest else [])


def _read(source: IO[bytes], gone: threading.Event) -> Iterator[bytes]:
    """Yield all that the group writes. A daemon that has left it may hold the pipe open."""
    is_last = False
    while not is_last:
        is_last = gone.is_set()
        if select.select([source], [], [], 0 if is_last else POLL_SECONDS)[0]:
            if not (data := os.read(source.fileno(), LARGEST_PIPE)):
                return
            yield data


def _write(target: IO[bytes], prefix: str, lines: Sequence[bytes]) -> None:
    data = b"".join(prefix.encode() + each + b"\n" for each in lines)
    with _writing:
        while data:
            try:
                # A thread that held the lock of Python's own buffer would abort the program's exit.
                data = data[os.write(target.fileno(), data) :]
            except BlockingIOError:
                # Another program that shares the pipe, such as npm, has made it non-blocking.
                select.select([], [target], [])
