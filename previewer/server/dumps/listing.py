"""The state of each dump that the settings name."""

import os
from typing import Literal

from typing_extensions import TypedDict

from previewer.common.config.settings import DumpSettings, Settings
from previewer.server.store.masked_dumps import MaskedDump


class DumpJson(TypedDict):
    repository: str
    file: str
    mask: str | None
    state: Literal["unmasked", "masking", "ready", "stale", "failed"]
    progress: str | None
    error: str | None
    masked_at: str | None
    rows: int | None


def list_dumps(settings: Settings) -> list[DumpJson]:
    return [_describe(settings, name, each) for name, each in settings.dumps.items()]


def count_behind(settings: Settings) -> int:
    """Count the dumps whose last masking failed, also while the next is under way."""
    return sum(each["error"] is not None for each in list_dumps(settings))


def _describe(settings: Settings, repository: str, named: DumpSettings) -> DumpJson:
    listed = DumpJson(
        repository=repository,
        file=str(named.file),
        mask=str(named.mask) if named.mask else None,
        state="unmasked",
        progress=None,
        error=None,
        masked_at=None,
        rows=None,
    )
    if (dump := MaskedDump.of(settings.state_dir, named)) is None:
        if not os.access(named.file, os.R_OK):
            listed["state"], listed["error"] = "failed", "The server cannot read the file."
        return listed
    progress, status = dump.progress(), dump.status()
    ended: Literal["stale", "ready"] = "stale" if status.error else "ready"
    listed["state"] = "masking" if progress else ended if status.result else "failed"
    listed["progress"], listed["error"] = progress, status.error
    if status.result:
        listed["masked_at"], listed["rows"] = status.result.made_at.isoformat(), status.result.rows
    return listed
