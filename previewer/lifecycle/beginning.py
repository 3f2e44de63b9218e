"""Which data a deploy begins from. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from previewer.deploy.commit import Commit
from previewer.model import Checkpoint, Preview, Reason, Release, Rewind, Start


@dataclass(frozen=True)
class Beginning:
    """The machine as it is, one of its checkpoints, another machine's snapshot, or a new image."""

    source: Release | Checkpoint | Start | None
    # Set when the preview's present data is replaced, and must therefore be kept.
    displaces: Reason | None = None
    rewind: Rewind | None = None

    @property
    def release(self) -> Release | None:
        return self.source.release if isinstance(self.source, Checkpoint | Start) else self.source


def choose_beginning(
    preview: Preview, commit: Commit, checkpoints: Sequence[Checkpoint], *, reset: bool
) -> Beginning:
    if preview.release is None:
        return Beginning(None if reset else preview.copy_of)
    if reset:
        return Beginning(None, "reset")
    changed = commit.lacks(preview.release)
    if not changed or commit.project.preview.on_migration_edit == "keep":
        return Beginning(preview.release)
    target = next((each for each in reversed(checkpoints) if not commit.lacks(each.release)), None)
    return Beginning(
        target, "rewind", Rewind(paths=changed, target=target.name if target else None)
    )
