"""Deciding which backups may go, and deleting them."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from previewer.errors import NotFound
from previewer.operate.backup import Say, legacy
from previewer.operate.backup.catalog import Catalog, list_backups, read_catalog, readable
from previewer.operate.backup.entry import Backup, Unreadable
from previewer.operate.backup.restic import Restic
from previewer.operate.backup.target import Target


def replaced(backups: Sequence[Backup], installation: str | None, keep: int) -> set[str]:
    """The ids of this installation's backups for which `keep` later ones are at least as good."""
    own = [each for each in backups if each.may_be_of(installation)]
    return {old.id for old in own if sum(_replaces(new, old) for new in own) >= keep}


def _replaces(new: Backup, old: Backup) -> bool:
    is_as_whole = new.is_whole or not old.is_whole
    return old.id in new.lineage.covers and is_as_whole and not new.is_damaged


def drop(
    restic: Restic,
    folder: Path | None,
    snapshots: Mapping[str, list[str]],
    catalog: Catalog,
    ids: Collection[str],
) -> None:
    """Delete these backups, and the parts that no other needs."""
    kept = [each for each in catalog if each.id not in ids]
    if folder and legacy.is_in(folder) and legacy.id_of(folder) in ids:
        legacy.remove(folder)
    # Manifests go first, so that an interruption leaves no backup without its parts.
    restic.forget(snapshots.keys() & ids, prune=False)
    if any(isinstance(each, Unreadable) and each.id in snapshots for each in kept):
        return  # it may need any part
    spare = {part for each in readable(catalog) if each.id in ids for part in each.parts}
    # A bucket has no lock, so another installation may be storing a backup there right now.
    spare |= {id for id, tags in snapshots.items() if folder or restic.owner in tags}
    needed = {part for each in readable(kept) for part in each.parts}
    restic.forget((spare & snapshots.keys()) - needed - {each.id for each in catalog})


def remove_backups(target: Target, ids: Collection[str], say: Say) -> None:
    """Delete the backups that a person names."""
    # Asked first, since opening a place for writing makes a repository there.
    if unknown := set(ids) - {each.id for each in list_backups(target, say)}:
        raise NotFound(
            f"{target.name} has no backup {min(unknown)[:80]}, so nothing was deleted.",
            "`previewer backups list` lists them.",
        )
    with target.writing(say) as (restic, snapshots):
        catalog = read_catalog(restic, snapshots, target.folder)
        drop(restic, target.folder, snapshots, catalog, ids)
