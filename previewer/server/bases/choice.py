"""Which base a deploy starts from, and which a repository keeps. Pure."""

from collections.abc import Callable, Iterable, Sequence

from previewer.common.config.project import SEED
from previewer.server.model import Base, Release
from previewer.server.source.commit import Commit


def choose_base(
    bases: Iterable[Base], commit: Commit, seed_key: str | None, is_ancestor: Callable[[str], bool]
) -> Base | None:
    """Return the newest base that fits the commit.

    A base of another shape has to be booted again, so it ranks below those of the right shape.
    """
    wanted = commit.project.machine

    def fits(release: Release) -> bool:
        machine = release.project.machine
        return (
            machine.image == wanted.image
            and machine.disk <= wanted.disk
            and release.step_keys.get(SEED, seed_key) == seed_key
            and not commit.lacks(release)
            and not release.strands_data(commit.project)
            and release.repeatable.keys() <= commit.files.keys()
            # Without recognised migrations, only history shows that the base's schema is not ahead.
            and (bool(release.migrations) or is_ancestor(release.sha))
        )

    def rank(base: Base) -> tuple[bool, float]:
        return base.release.project.machine.shape == wanted.shape, base.created_at.timestamp()

    return next((b for b in sorted(bases, key=rank, reverse=True) if fits(b.release)), None)


def expendable_bases(bases: Sequence[Base], limit: int) -> list[Base]:
    """Return the bases to delete: all but the newest of each kind, and any beyond the limit.

    `bases` come oldest first. Older kinds are kept to serve branches that are behind.
    """
    newest = {_kind(each.release): each for each in bases}
    kept = [each for each in reversed(bases) if each in newest.values()][:limit]
    return [each for each in bases if each not in kept]


def _kind(release: Release) -> object:
    """Return a base's kind. Of two of one kind, the newer fits every commit that the older does."""
    schema = frozenset(release.migrations.items()) or release.sha
    return schema, release.step_keys.get(SEED), release.project.machine.shape, release.postgres
