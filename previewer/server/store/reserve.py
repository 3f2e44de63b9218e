"""Disk that is set aside beside the database, so that a removal can be stored on a full disk."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from previewer.common.protocol import MIB

SIZE = 16 * MIB


class Reserve:
    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "reserve"

    def fill(self) -> None:
        """Create the reserve file, if the disk has plenty of room."""
        with suppress(OSError):
            if not self._path.exists() and self._free() > 4 * SIZE:
                with self._path.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, SIZE)

    def release_if_full(self) -> None:
        """Delete the reserve file if the disk is full. Call this before storing a removal."""
        if self._path.exists() and self._free() < SIZE:
            self._path.unlink(missing_ok=True)

    def _free(self) -> int:
        return shutil.disk_usage(self._path.parent).free
