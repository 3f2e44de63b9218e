"""What the node stores about a machine or a snapshot. Each exists once its record does."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError, field_validator

from previewer.errors import PreviewerError
from previewer.node.storage.files import publish, reflink, reflink_folder, sync, sync_folder
from previewer.protocol import EgressRules, Id, Message, RuntimeName, Shape, Snapshot, Stamp

RECORD = "record.json"
NAMES = "names.json"
CONSOLE = "console.log"
GUEST = "guest"  # the runtime's folder


class Record(Message):
    def write(self, folder: Path) -> None:
        publish(folder / RECORD, self.model_dump_json(indent=2).encode())


class MachineRecord(Record):
    format: Literal[2] = 2
    shape: Shape
    runtime: RuntimeName
    parent: Id | None  # the snapshot that it was last cloned from, restored to or captured as
    egress: EgressRules = EgressRules()
    stamp: Stamp = Stamp()

    @field_validator("format", mode="before")
    @classmethod
    def _migrate(cls, format: object) -> object:
        """Format 1 lacks only the stamp. Its file is rewritten at the machine's next change."""
        return 2 if format == 1 else format

    @classmethod
    def from_snapshot(
        cls, snapshot: Snapshot, egress: EgressRules, stamp: Stamp
    ) -> "MachineRecord":
        return cls(
            shape=snapshot.shape,
            runtime=snapshot.runtime,
            parent=snapshot.id,
            egress=egress,
            stamp=stamp,
        )


class SnapshotRecord(Record):
    format: Literal[1] = 1
    snapshot: Snapshot


R = TypeVar("R", bound=Record)


def read(kind: type[R], folder: Path) -> R | None:
    try:
        return kind.model_validate_json((folder / RECORD).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise PreviewerError(
            f"{folder / RECORD} is damaged, or from a newer version of previewer.",
            "Upgrade previewer, or stop the node and remove that folder.",
        ) from error


def copy_names(source: Path, target: Path) -> None:
    if (source / NAMES).exists():
        reflink(source / NAMES, target / NAMES)


def copy_contents(source: Path, target: Path) -> None:
    """Durably copy everything that a machine inherits from a snapshot."""
    target.mkdir()
    reflink_folder(source / GUEST, target / GUEST)
    copy_names(source, target)
    sync_folder(target / GUEST)
    sync_folder(target)
    sync(target.parent)


def copy_whole(source: Path, target: Path) -> None:
    copy_contents(source, target)
    reflink(source / RECORD, target / RECORD)
