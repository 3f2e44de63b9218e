"""Choosing the backup to recover. The newest is the default only if no other has more."""

from previewer.admin.backup import Say, exposed
from previewer.admin.backup.catalog import Catalog, readable
from previewer.admin.backup.entry import Backup, Unreadable
from previewer.common.errors import Conflict, Invalid, NotFound
from previewer.common.plurals import counted

_LIST = "`previewer backups list` lists them."


def named(catalog: Catalog, earlier: int | None, id: str | None) -> Backup:
    """Return the backup with this id, or else the one that has `earlier` newer ones."""
    if id is not None:
        if not (found := next((each for each in catalog if each.id == id), None)):
            raise NotFound(f"There is no backup {id[:80]}.", _LIST)
    elif (earlier or 0) >= len(catalog):
        raise Invalid(f"Only {len(catalog) - 1} earlier backups are kept.", _LIST)
    else:
        found = catalog[earlier or 0]
    if isinstance(found, Unreadable):
        is_repository = found.id in (exposed.SUCCESSOR, exposed.UNOPENED)
        raise Invalid(
            found.reason
            if is_repository
            else f"The backup {found.id} cannot be read. {found.reason}",
            f"{found.remedy} Or choose another backup with --id. {_LIST}",
        )
    return found


def newest(catalog: Catalog, say: Say) -> Backup:
    """Return the newest backup. Raise if an earlier one has something that it lacks."""
    chosen = named(catalog, 0, None)
    others = readable(catalog[1:])
    for other in others:
        if lacks := chosen.lineage.lacks.get(other.id):
            raise _must_choose(chosen, other, f"lacks what {other} has: {', '.join(lacks)}")
        if not (
            other.may_be_of(chosen.installation) or (other.contents and other.contents.is_empty)
        ):
            previews = counted(other.manifest.previews, "preview")
            why = f"is of another installation than {other}, which has {previews}"
            raise _must_choose(chosen, other, why)
    whole = (each for each in others if each.is_whole and each.may_be_of(chosen.installation))
    if not chosen.is_whole and (last := next(whole, None)):
        say(f"The newest backup is not whole. The last whole one is {last}")
    return chosen


def _must_choose(newest: Backup, other: Backup, why: str) -> Conflict:
    return Conflict(
        f"Nothing was recovered. The newest backup, {newest}, has {newest.manifest.previews} "
        f"previews, and {why}.",
        f"Choose with `--id {other.id}` or `--id {newest.id}`. {_LIST}",
    )
