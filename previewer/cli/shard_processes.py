"""One shard's command, as a process on this computer."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from previewer.common.errors import Invalid

# A command's output is waited for this long after its end, since a daemon may hold it open.
OUTPUT_SECONDS = 2
LONGEST_LINE = 64 * 1024

_writing = threading.Lock()


class ShardProcess:
    """A command in a process group of its own, so that a signal reaches all that it has started."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str], prefix: str) -> None:
        """Start the command. With a prefix for its output's lines, it has no input."""
        output = subprocess.PIPE if prefix else None
        try:
            self._process = process = subprocess.Popen(
                command,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL if prefix else None,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise Invalid(f"{command[0]!r} cannot be run: {error.strerror}.") from None
        self._readers = [
            threading.Thread(target=_copy_lines, args=(source, target.buffer, prefix), daemon=True)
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
        try:
            os.killpg(self._process.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def await_stop(self, until: float) -> None:
        """Wait for what was signalled, and kill what is left of it at the given time."""
        while self.send(0) and time.monotonic() < until:
            time.sleep(0.05)
        self.send(signal.SIGKILL)
        self.await_output()

    def await_output(self) -> None:
        while self._readers:
            self._readers.pop().join(OUTPUT_SECONDS)


def _copy_lines(source: IO[bytes], target: IO[bytes], prefix: str) -> None:
    # If the target is closed, so is the source, and the command meets a broken pipe as it would.
    with source, suppress(OSError):
        while line := source.readline(LONGEST_LINE):
            data = prefix.encode() + line.removesuffix(b"\n") + b"\n"
            with _writing:
                # A thread that held the lock of Python's own buffer would abort the program's exit.
                while data:
                    data = data[os.write(target.fileno(), data) :]
