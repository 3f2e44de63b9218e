"""Keys in files beside the database, so that a copy of the database alone opens nothing."""

import os
from collections.abc import Callable
from pathlib import Path


def read_key(path: Path, make: Callable[[], str]) -> str:
    """The key in the file, which is made on first use."""
    if not path.exists() or not path.read_text().strip():
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(make(), file=file, flush=True)
            os.fsync(file.fileno())
    return path.read_text().strip()
