"""The note of the last backup. It is a file, since a backup only reads the database.

The backup runs in another process than the server.
"""

import os
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, ValidationError

from previewer.server.model import Value

FILE = "last-backup.json"


class LastBackup(Value):
    format: Literal[1] = 1
    # The moment whose state the backup holds.
    at: AwareDatetime
    previews: int
    # Whether the backup skipped nothing, and lacks nothing that an earlier backup has.
    whole: bool


def note_backup(state_dir: Path, backup: LastBackup) -> None:
    # The server's user could have put a symbolic link at this path, which mode "x" does not follow.
    (draft := state_dir / f"{FILE}.new").unlink(missing_ok=True)
    with draft.open("x") as file:
        file.write(backup.model_dump_json())
        # Root writes the file, and the server's user reads it.
        os.fchmod(file.fileno(), 0o644)
    draft.replace(state_dir / FILE)


def last_backup(state_dir: Path) -> LastBackup | None:
    try:
        return LastBackup.model_validate_json((state_dir / FILE).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
