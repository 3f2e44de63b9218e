"""What the node stores about a machine or a snapshot. Each exists once its record does."""

import errno
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from pydantic import ValidationError, field_validator

from previewer.common.errors import Damaged
from previewer.common.protocol import (
    GIB,
    MIB,
    EgressRules,
    Id,
    Mend,
    Message,
    Shape,
    Snapshot,
    Stamp,
)
from previewer.common.runtimes import RuntimeName
from previewer.node.storage.files import publish, reflink, reflink_folder, sync, sync_folder

RECORD = "record.json"
NAMES = "names.json"
CONSOLE = "console.log"
GUEST = "guest"  # the runtime's folder
_UNKNOWN_IMAGE_SIZE = 2 * GIB


class Newer(Damaged):
    """A record in a format that this release does not know."""


class Record(Message):
    remedy: ClassVar[str] = "Its data is kept. Put that file back, or remove what it belongs to."

    def write(self, folder: Path) -> None:
        publish(folder / RECORD, self.model_dump_json(indent=2).encode())


class Image(Message):
    hash: Id  # of its content
    size: int  # of its disk, in bytes


class ImageRecord(Record):
    format: Literal[1] = 1
    image: Image
    recipe: str


class MachineRecord(Record):
    remedy = (
        "Its disk is kept. Put that file back and restart the node. Or restore a checkpoint or "
        "reset the preview, which first saves that disk as a checkpoint."
    )

    format: Literal[7] = 7
    shape: Shape
    image: Image | None = None  # None if the image was gone before records named it
    runtime: RuntimeName
    parent: Id | None  # the snapshot that it was last cloned from, restored to or captured as
    egress: EgressRules = EgressRules()
    stamp: Stamp = Stamp()

    @field_validator("format", mode="before")
    @classmethod
    def _migrate(cls, format: object) -> object:
        """Accept the older formats, whose missing fields take their defaults.

        Format 6 is never a container's. 5 lacks mail hosts, 4 secrets' rules too, 3 the site, 2 the
        image, and 1 the stamp.
        """
        return 7 if format in (1, 2, 3, 4, 5, 6) else format

    @property
    def hardware(self) -> Shape:
        """The shape, with the disk enlarged by the image and the file system's own tables."""
        image_size = self.image.size if self.image else _UNKNOWN_IMAGE_SIZE
        disk = image_size + self.shape.disk // MIB * 26 // 25 * MIB
        return self.shape.model_copy(update={"disk": disk})

    @classmethod
    def from_snapshot(
        cls, record: "SnapshotRecord", egress: EgressRules, stamp: Stamp
    ) -> "MachineRecord":
        return cls(
            shape=record.shape,
            image=record.image,
            runtime=record.snapshot.runtime,
            parent=record.snapshot.id,
            egress=egress,
            stamp=stamp,
        )


class SnapshotRecord(Record):
    format: Literal[4] = 4
    snapshot: Snapshot
    image: Image | None = None

    @field_validator("format", mode="before")
    @classmethod
    def _migrate(cls, format: object) -> object:
        """Accept the older formats, whose missing fields take their defaults.

        Format 3 is never a container's. 2 does not say why memory was left out, and 1 lacks the
        image too.
        """
        return 4 if format in (1, 2, 3) else format

    @property
    def shape(self) -> Shape:
        return self.snapshot.shape


R = TypeVar("R", bound=Record)


def read(kind: type[R], folder: Path) -> R | None:
    try:
        return kind.model_validate_json((folder / RECORD).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        if any(each["loc"] == ("format",) for each in error.errors()):
            message = f"{folder / RECORD} is from a newer version of previewer."
            raise Newer(message, "Upgrade previewer on that node.") from error
        raise Damaged(f"{folder / RECORD} is damaged.", kind.remedy) from error
    except OSError as error:
        if error.errno not in (errno.EIO, errno.EISDIR, errno.ENOTDIR, errno.EUCLEAN):
            raise
        message = f"{folder / RECORD} cannot be read: {error.strerror}."
        raise Damaged(message, kind.remedy) from error


def read_each(kind: type[R], parent: Path) -> Iterator[tuple[Path, R | Damaged]]:
    """Yield each folder that has a record, with that record or with why it cannot be read."""
    for folder in sorted(parent.iterdir(), key=lambda each: each.name):
        try:
            if record := read(kind, folder):
                yield folder, record
        except Damaged as error:
            yield folder, error


def mend(folder: Path, known: Mend) -> bool:
    """Replace a machine's damaged record, and return whether it was damaged.

    The new one names no image, so the disk shares no blocks with one when it is next archived.
    """
    try:
        read(MachineRecord, folder)
    except Newer:
        raise
    except Damaged as damage:
        # A machine with no parent would pass for a template's.
        record = MachineRecord(
            shape=known.shape, runtime=known.runtime, parent=folder.name, stamp=known.stamp
        )
        try:
            record.write(folder)
        except OSError as error:
            message = f"{damage.message} It cannot be replaced: {error.strerror}."
            raise Damaged(message, "Mend that on the node, or remove the preview.") from error
        return True
    return False


def copy_names(source: Path, target: Path) -> None:
    """Copy a machine's table of fake addresses, if it has one."""
    if (source / NAMES).exists():
        reflink(source / NAMES, target / NAMES)


def copy_contents(source: Path, target: Path, shared: Collection[str]) -> None:
    """Durably copy everything that a machine inherits from a snapshot."""
    target.mkdir()
    reflink_folder(source / GUEST, target / GUEST, shared)
    copy_names(source, target)
    sync_folder(target / GUEST)
    sync_folder(target)
    sync(target.parent)
