"""A database server's own command-line client. It is slow to start, so one answers every query."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence

from .database import BATCH_BYTES, Batch, Unreadable

START_SECONDS = 90
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_ESCAPED = dict(zip(b"0bfnrtv", b"\0\b\f\n\r\t\v", strict=True))


class Client:
    """A client that reads queries from its input, and exits at the first that fails."""

    def __init__(self, command: Sequence[str], use: Callable[[str], str], echo: str) -> None:
        """`use` gives the line that chooses a database, and `echo` the one that prints `{}`."""
        self._command, self._use = command, use
        # The end of each answer. It is random, so that no row has it.
        end = os.urandom(16).hex()
        self._echo, self._end = echo.format(end), f"{end}\n".encode()
        self._process: subprocess.Popen[bytes] | None = None
        self._database: str | None = None

    def lines(self, database: str | None, query: str) -> list[bytes]:
        return b"".join(self._chunks(database, query)).split(b"\n")[:-1]

    def lines_once_started(self, query: str) -> list[bytes]:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                return self.lines(None, query)
            except Unreadable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)

    def batches(self, database: str, query: str, width: int) -> Iterator[Batch]:
        """Yield the columns of an answer that has a line for each row, and tabs between values."""
        for lines in self._chunks(database, query):
            values = lines[:-1].replace(b"\n", b"\t").split(b"\t")
            yield [values[index::width] for index in range(width)]

    def _chunks(self, database: str | None, query: str) -> Iterator[bytes]:
        """Yield the answer in whole lines."""
        output, pending = self._send(database, query), bytearray()
        while data := os.read(output, BATCH_BYTES):
            pending += data
            if pending.endswith(self._end):
                yield from filter(None, [bytes(pending[: -len(self._end)])])
                return
            if len(pending) >= BATCH_BYTES and b"\n" in data:
                whole = pending.rindex(b"\n") + 1
                yield bytes(pending[:whole])
                del pending[:whole]
        raise self._failure()

    def _send(self, database: str | None, query: str) -> int:
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, bufsize=0)
        assert self._process.stdin and self._process.stdout
        lines = [self._use(database)] if database and database != self._database else []
        self._database = database or self._database
        try:
            self._process.stdin.write("\n".join([*lines, f"{query};", self._echo, ""]).encode())
        except BrokenPipeError:
            raise self._failure() from None
        return self._process.stdout.fileno()

    def _failure(self) -> Unreadable:
        assert self._process
        self._process.communicate()
        self._process = self._database = None
        return Unreadable()


def unescape(values: Sequence[bytes]) -> Sequence[bytes]:
    if b"\\" not in b"".join(values):
        return values
    return [_ESCAPE.sub(_unescaped, each) for each in values]


def output_of(command: Sequence[str]) -> str:
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    if done.returncode:
        raise Unreadable
    return done.stdout.decode(errors="replace")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([_ESCAPED.get(escape[1][0], escape[1][0])])
