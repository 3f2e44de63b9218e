"""The list of a backup's parts, each a snapshot of restic's. Only a manifest makes a backup."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ValidationError

from previewer.admin.backup.contents import Contents
from previewer.admin.backup.restic import Restic, SnapshotId
from previewer.common.errors import Invalid
from previewer.common.protocol import Id, Item

LOCAL = ""  # the node of a single host, where a fleet has a member's id
_TAG = "manifest-"  # with a number, since a clock may go back
_NUMBERED_TAG = re.compile(rf"{_TAG}([0-9]{{1,18}})")


class Archive(BaseModel):
    """A part that holds one node's machines and snapshots."""

    part: SnapshotId
    node: str
    # The items to take from the part, machines last. An earlier backup's part holds more.
    items: list[Item]
    # The images whose blocks the archive leaves out.
    images: list[Id]


class Lineage(BaseModel):
    """How a backup compares with the earlier ones of its installation, which are named by id."""

    # The backups that have nothing which this one lacks, but for what was removed on purpose.
    covers: list[str] = []
    # For each other backup: what this one lacks, in words.
    lacks: dict[str, list[str]] = {}
    # For each other backup: the previews that have since lost the data which they had in it.
    set_back: dict[str, list[str]] = {}


class Manifest(BaseModel):
    format: Literal[3, 4] = 4  # 3 lacks `contents` and `lineage`
    created_at: datetime
    installation: str | None
    previews: int
    state: SnapshotId
    images: dict[Id, SnapshotId]
    archives: list[Archive]
    # Why an item or a node could not be copied.
    skipped: dict[str, str]
    contents: Contents | None = None
    lineage: Lineage = Lineage()

    @property
    def items(self) -> set[str]:
        return {item for each in self.archives for item in each.items}

    @property
    def parts(self) -> set[str]:
        return {self.state, *self.images.values(), *(each.part for each in self.archives)}


def gaps(skipped: Mapping[str, str]) -> list[str]:
    """Return a line for each skipped item or node, with the reason."""
    return [f"Skipped {name}. {reason}" for name, reason in skipped.items()]


def manifest_ids(snapshots: Mapping[str, list[str]]) -> list[str]:
    """Return the id of each backup's manifest, the newest first."""
    return [id for _, id in sorted(_numbered(snapshots), reverse=True)]


def read_manifest(restic: Restic, id: str) -> Manifest:
    with restic.read(id) as stream:
        content = stream.read()
    try:
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        raise Invalid(
            "Its manifest is damaged, or from a newer previewer.", "Upgrade, or use another backup."
        ) from error


def write_manifest(restic: Restic, snapshots: Mapping[str, list[str]], manifest: Manifest) -> str:
    """Store the manifest as the newest, and return the backup's id."""
    number = max((number for number, _ in _numbered(snapshots)), default=0) + 1
    return restic.store_whole(f"{_TAG}{number}", manifest.model_dump_json().encode())


def _numbered(snapshots: Mapping[str, list[str]]) -> set[tuple[int, str]]:
    """Return each manifest's number and id. Two servers that share a bucket can take one number."""
    return {
        (int(found[1]), id)
        for id, tags in snapshots.items()
        for tag in tags
        if (found := _NUMBERED_TAG.fullmatch(tag))
    }
