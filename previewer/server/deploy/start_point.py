"""Which data a deploy starts from. Pure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from previewer.common.config.project import SEED, Project
from previewer.server.model import Base, Checkpoint, Preview, Reason, Release, Rewind, Start
from previewer.server.runloop.deadline import DeployFailed
from previewer.server.source.commit import Commit


@dataclass(frozen=True)
class StartPoint:
    """The machine as it is, one of its checkpoints, another's snapshot, a base, or a new image."""

    source: Release | Checkpoint | Start | Base | None
    # Why the preview's present data is replaced, if it is. That data must then be saved.
    displaces: Reason | None = None
    rewind: Rewind | None = None

    @property
    def release(self) -> Release | None:
        return self.source if isinstance(self.source, Release | None) else self.source.release

    @property
    def snapshot_id(self) -> str | None:
        if isinstance(self.source, Start):
            return self.source.snapshot_id
        return self.source.id if isinstance(self.source, Checkpoint | Base) else None


def choose_start_point(
    preview: Preview,
    commit: Commit,
    checkpoints: Sequence[Checkpoint],
    find_base: Callable[[], Base | None],
    *,
    reset: bool,
) -> StartPoint:
    serving = preview.status.release
    if reset:
        return StartPoint(base_for_reset(commit, find_base), "reset" if serving else None)
    fallback = next((each for each in checkpoints if each.name == preview.status.fallback), None)
    if (data := serving or (fallback.release if fallback else None)) is None:
        return StartPoint(preview.spec.start or find_base())
    changed = commit.lacks(data)
    # A branch's data lasts as production's does, through merges that revert or squash migrations.
    keeps = not changed or preview.branch_id or commit.project.preview.on_migration_edit == "keep"
    # A rewind must not get such a change past `check_data`.
    if keeps or data.strands_data(commit.project):
        return StartPoint(serving or fallback)

    def fits(release: Release) -> bool:
        return not (commit.lacks(release) or release.strands_data(commit.project))

    own = [each for each in checkpoints if not each.is_of_copy]
    target = next((each for each in reversed(own) if fits(each.release)), None)
    rewind = Rewind(paths=changed, target=target.name if target else None)
    return StartPoint(target or find_base(), "rewind" if serving else None, rewind)


def base_for_reset(commit: Commit, find_base: Callable[[], Base | None]) -> Base | None:
    """Return a base, unless no `watch` shows that it was seeded from the commit's files."""
    seed = commit.project.steps.get(SEED)
    return None if seed and seed.watch is None else find_base()


def check_data(start: StartPoint, project: Project, name: str) -> None:
    """Refuse a change of services that would leave the data behind, and start with none."""
    if start.release and start.release.has_data_in_docker(project):
        raise DeployFailed(
            "This commit runs without Docker, and the preview's data may be in Docker's volumes.",
            f"To start with new data, run `previewer reset {name}`, which keeps the old in a "
            'checkpoint. To deploy on the machine as it is, keep "docker" in machine.services.',
        )
    if start.release and start.release.has_other_postgres(project):
        held, wanted = start.release.postgres, project.machine.postgres_version
        raise DeployFailed(
            f"The data is PostgreSQL {held}'s, which PostgreSQL {wanted} cannot open.",
            f'To keep it, put "postgres={held}" in machine.services. To start with new data, run '
            f"`previewer reset {name}`. `previewer export` and `load-dump` can carry the old over.",
        )
