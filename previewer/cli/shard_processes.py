"""One shard's command, as a process on this computer."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from previewer.common.errors import Invalid

# A command gets this long to end after a signal, and its output this long after its end.
STOP_SECONDS, OUTPUT_SECONDS = 10, 2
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

    def send(self, number: int) -> None:
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def finish(self) -> None:
        """Wait for the command and its output. If it does not end soon, kill it."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        self.send(signal.SIGKILL)
        self._process.wait()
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
