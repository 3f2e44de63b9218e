"""Which data a deploy begins from. Pure."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from previewer.deploy.plan import SEED
from previewer.model import Base, Checkpoint, Preview, Reason, Release, Rewind, Start
from previewer.source.commit import Commit


@dataclass(frozen=True)
class Beginning:
    """The machine as it is, one of its checkpoints, another's snapshot, a base, or a new image."""

    source: Release | Checkpoint | Start | Base | None
    # Set when the preview's present data is replaced, and must therefore be kept.
    displaces: Reason | None = None
    rewind: Rewind | None = None

    @property
    def release(self) -> Release | None:
        return self.source if isinstance(self.source, Release | None) else self.source.release


def choose_beginning(
    preview: Preview,
    commit: Commit,
    checkpoints: Sequence[Checkpoint],
    find_base: Callable[[], Base | None],
    *,
    reset: bool,
) -> Beginning:
    if reset:
        # Only `watch` can show that a base was seeded from the files that this commit has.
        seed = commit.project.steps.get(SEED)
        cold = preview.source == "base" or (seed and seed.watch is None)
        base = None if cold else find_base()
        return Beginning(base, "reset" if preview.release else None)
    if preview.release is None:
        return Beginning(preview.copy_of or find_base())
    changed = commit.lacks(preview.release)
    if not changed or commit.project.preview.on_migration_edit == "keep":
        return Beginning(preview.release)
    target = next((each for each in reversed(checkpoints) if not commit.lacks(each.release)), None)
    rewind = Rewind(paths=changed, target=target.name if target else None)
    return Beginning(target or find_base(), "rewind", rewind)


def choose_base(
    bases: Iterable[Base], commit: Commit, seed_key: str | None, is_ancestor: Callable[[str], bool]
) -> Base | None:
    """The newest that fits. One of another shape has to be booted again, so it comes second."""
    wanted = commit.project.machine

    def fits(release: Release) -> bool:
        machine = release.project.machine
        return (
            machine.image == wanted.image
            and machine.disk <= wanted.disk
            and release.step_keys.get(SEED, seed_key) == seed_key
            and not commit.lacks(release)
            and release.repeatable.keys() <= commit.files.keys()
            # Without recognised migrations, only history shows that its schema is not ahead.
            and (bool(release.migrations) or is_ancestor(release.sha))
        )

    def rank(base: Base) -> tuple[bool, float]:
        return base.release.project.machine.shape == wanted.shape, base.created_at.timestamp()

    return next((b for b in sorted(bases, key=rank, reverse=True) if fits(b.release)), None)
