"""Putting MariaDB's data back after a failed load, since its transactions do not cover tables."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import Refused
from .mariadb import CLIENT, LOGIN

_SAVE = (
    *("mariadb-dump", *LOGIN, "--single-transaction", "--routines", "--events", "--hex-blob"),
    *("--max-allowed-packet=1G", "--add-drop-database", "--databases", "preview"),
)


@contextmanager
def undone_on_failure(folder: Path) -> Iterator[None]:
    """Dump the database into the folder, and load that again if the block fails or is stopped."""
    with tempfile.NamedTemporaryFile(dir=folder, prefix="before-load-", delete=False) as file:
        saved, keep = Path(file.name), False
        try:
            if subprocess.run(_SAVE, stdout=file).returncode:
                raise Refused(
                    "The present data could not be saved first, so nothing was loaded. To do "
                    "without it, run `mariadb -e 'DROP DATABASE preview; CREATE DATABASE preview'`."
                )
            try:
                yield
            except BaseException:
                keep = True
                with saved.open("rb") as script:
                    if keep := bool(subprocess.run(CLIENT, stdin=script).returncode):
                        raise Refused(
                            "The dump is partly loaded, and the data from before could not be put "
                            f"back. That is in {saved}. Load it with load-dump."
                        ) from None
                raise
        finally:
            if not keep:
                saved.unlink()
