"""Deploy logs: one bounded text file for each deploy, and a copy that has its colours.

The API's clients print the first as it is, and ask for it by offsets in bytes.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from previewer.common.terminal import plain
from previewer.server.deploy.redaction import Redactor, Stream
from previewer.server.model import Deploy

# What is kept of the end of a log that outgrew its limit. Errors are at the end.
KEPT_TAIL = 16 * 1024
COLOURED = ".ansi"
RECENT = 256 * 1024  # how much of a step's output is searched for the cause of its failure
OVERFLOW_BYTES_PER_SECOND = 4 * 1024**2


class Log:
    def __init__(self, append: Callable[[bytes], object], limit: int, redact: Redactor) -> None:
        self.redact = redact
        self._append = append
        self._room = limit
        self._overflow = b""
        self._recent = ""
        self._at_line_start = True
        self._stream = Stream(redact)

    def output(self, data: bytes) -> None:
        """Record what a guest printed."""
        self._write(self._stream.feed(data))
        if self._room < 0:
            # Reading slowly holds the guest back, so that endless output costs the server little.
            time.sleep(len(data) / OVERFLOW_BYTES_PER_SECOND)

    def say(self, message: str) -> None:
        """Record what previewer is doing."""
        self._write(self._stream.flush())
        line = f"==> {self.redact(message)}\n"
        self._write(line if self._at_line_start else f"\n{line}")
        self._recent = ""

    def recent(self) -> str:
        """Return the end of what the guest has printed since the last `say`, without secrets."""
        self._write(self._stream.flush())
        return self._recent

    def finish(self) -> None:
        self._write(self._stream.flush())
        if self._overflow:
            self._append(b"\n==> The log reached its limit. Only its end follows.\n")
            self._append(self._overflow)

    def _write(self, text: str) -> None:
        if not (data := text.encode()):
            return
        self._recent = (self._recent + plain(text))[-RECENT:]
        self._at_line_start = data.endswith(b"\n")
        self._room -= len(data)
        if self._room >= 0:
            self._append(data)
        else:
            self._overflow = (self._overflow + data)[-KEPT_TAIL:]


class DeployLogs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def writing(self, deploy: Deploy, limit: int, redact: Redactor) -> Iterator[Log]:
        """Yield the deploy's log.

        A write that fails, as on a full disk, is lost and stops nothing.
        """
        path = self._path(deploy)

        def append(data: bytes) -> None:
            with (
                suppress(OSError),
                path.open("ab") as file,
                path.with_suffix(COLOURED).open("ab") as copy,
            ):
                file.write(plain(data.decode(errors="ignore")).encode())
                copy.write(data)

        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
        log = Log(append, limit, redact)
        try:
            yield log
        finally:
            log.finish()

    def read(self, deploy: Deploy, offset: int, max_bytes: int) -> bytes:
        """Return up to `max_bytes` of the log. A negative offset counts from the end."""
        try:
            with self._path(deploy).open("rb") as file:
                file.seek(offset if offset >= 0 else max(0, file.seek(0, 2) + offset))
                return file.read(max_bytes)
        except FileNotFoundError:
            return b""

    def tail(self, deploy: Deploy, max_bytes: int) -> str:
        return self.read(deploy, -max_bytes, max_bytes).decode(errors="ignore")

    def size(self, deploy: Deploy) -> int:
        try:
            return self._path(deploy).stat().st_size
        except FileNotFoundError:
            return 0

    def lines(self, deploy: Deploy) -> Iterator[str]:
        """Yield the log's lines with their colours. A log from release 0.1 has none."""
        path = self._path(deploy)
        path = copy if (copy := path.with_suffix(COLOURED)).exists() else path
        with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="ignore") as file:
            yield from (line.removesuffix("\n") for line in file)

    def remove(self, deploy: Deploy) -> None:
        self._path(deploy).with_suffix(COLOURED).unlink(missing_ok=True)
        self._path(deploy).unlink(missing_ok=True)

    def remove_all(self, owner_id: str) -> None:
        shutil.rmtree(self._folder / owner_id, ignore_errors=True)

    def _path(self, deploy: Deploy) -> Path:
        return self._folder / deploy.owner_id / f"{deploy.id}.log"
