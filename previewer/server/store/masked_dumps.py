"""A masked dump and its status, as files in a folder of their own.

Both are derived from the operator's files, so no backup has them.
"""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from previewer.common.config.settings import DumpSettings
from previewer.server.model import Value

FOLDER = "dumps"


class Result(Value):
    """What the masked dump was made from. Each digest is keyed, and so confirms no guess."""

    dump_digest: str
    rules_digest: str
    made_at: datetime
    rows: int


class MaskingStatus(Value):
    format: Literal[1] = 1
    # The stamp of the files that were last taken up, and whether the work on them has ended.
    stamp: str = ""
    ended: bool = False
    tries: int = 0
    retry_at: datetime | None = None
    progress: str | None = None
    # Why those files gave no masked dump.
    error: str | None = None
    result: Result | None = None
    # What the server last ran with: its release and limits, and the patterns that name this dump.
    means: str = ""
    patterns: tuple[str, ...] = ()


@dataclass(frozen=True)
class MaskedDump:
    source: Path
    mask: Path
    folder: Path

    @classmethod
    def of(cls, state_dir: Path, dump: DumpSettings) -> "MaskedDump | None":
        if dump.mask is None:
            return None
        name = hashlib.sha256(bytes(dump.file) + b"\0" + bytes(dump.mask)).hexdigest()[:16]
        return cls(dump.file, dump.mask, state_dir / FOLDER / name)

    @property
    def file(self) -> Path:
        """The last good masked dump."""
        return self.folder / "masked.sql"

    def stamp(self) -> str:
        """Return a text that changes whenever the dump or the mask file does."""
        return " ".join(map(_stamp, (self.source, self.mask)))

    def status(self) -> MaskingStatus:
        try:
            status = MaskingStatus.model_validate_json((self.folder / "status.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return MaskingStatus()
        return MaskingStatus() if status.result and not self.file.exists() else status

    def update(self, **changes: object) -> MaskingStatus:
        """Change the status. Only the one worker that masks may do so."""
        status = self.status().model_copy(update=changes)
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        (draft := self.folder / "status.new").write_text(status.model_dump_json())
        draft.replace(self.folder / "status.json")
        return status

    def progress(self) -> str | None:
        """Return how far the masking of the present files is, or None if it has ended."""
        if (status := self.status()).stamp != self.stamp():
            return "waiting for its turn"
        return None if status.ended else status.progress or "waiting for its turn"


def _stamp(path: Path) -> str:
    try:
        found = path.stat()
    except OSError as error:
        return f"error-{error.errno}"
    return f"{found.st_ino}-{found.st_size}-{found.st_ctime_ns}"
