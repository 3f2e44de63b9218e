"""Putting a backup on an empty host. The database comes last, so this can be run again."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO

from previewer.admin.backup import Say, choice, exposed, legacy
from previewer.admin.backup.catalog import Catalog, open_catalog
from previewer.admin.backup.entry import Unreadable
from previewer.admin.backup.lost_nodes import recover_lost_nodes
from previewer.admin.backup.manifest import Manifest, gaps
from previewer.admin.backup.restic import Restic
from previewer.admin.backup.state import DATABASE, STAGED_DATABASE, unpack_state
from previewer.admin.backup.target import Target
from previewer.common.config.settings import Settings
from previewer.common.errors import Conflict, Invalid
from previewer.common.plurals import counted
from previewer.common.protocol import INSTALLATION_FILE
from previewer.server.machines.installation import find_installation_id
from previewer.server.store import Store


@dataclass(frozen=True)
class LocalPool:
    """The storage of this host's node, which is not running."""

    root: Path
    unpack: Callable[[IO[bytes], Collection[str]], None]
    discard: Callable[[Path], None]


OpenPool = Callable[[], AbstractContextManager[LocalPool]]


@dataclass(frozen=True)
class Recovered:
    created_at: datetime
    has_state: bool = True  # False if the server kept its own
    undone: list[str] = field(default_factory=list)  # what was not done, each with its remedy


def recover(
    settings: Settings,
    target: Target,
    open_pool: OpenPool,
    say: Say,
    earlier: int | None = None,
    id: str | None = None,
) -> Recovered:
    """Recover the backup that `id` or `earlier` names, or the newest.

    The server must be stopped.
    """
    with target.holding(say, shared=True):
        restic, snapshots, catalog = open_catalog(target)
        if not catalog:
            raise Invalid(f"{target.name} holds no finished backup.", "Give `backup`'s folder.")
        if earlier is None and id is None:
            backup = choice.newest(_candidates(settings, catalog), say)
        else:
            backup = choice.named(catalog, earlier, id)
        if isinstance(manifest := backup.manifest, legacy.Manifest):
            assert target.folder
            with _recovering(settings, manifest, open_pool, say) as pool:
                legacy.restore(target.folder, manifest, settings.state_dir, pool.root)
            return Recovered(manifest.created_at)
        if backup.is_exposed and target.folder:
            restic = exposed.open_in(target.folder)
            snapshots = restic.snapshots()
        assert restic
        if missing := manifest.parts - snapshots.keys():
            raise Invalid(
                f"The backup {backup} has lost a part, restic's snapshot {min(missing)}.",
                "Choose another with --id. Only previewer should forget its snapshots.",
            )
        if settings.fleet:
            return _recover_fleet(settings, restic, manifest, say)
        with _recovering(settings, manifest, open_pool, say) as pool:
            _unpack(settings.state_dir, restic, manifest, pool)
        return Recovered(manifest.created_at)


def _candidates(settings: Settings, catalog: Catalog) -> Catalog:
    """Return the backups to choose from.

    A fleet's server that keeps its state has no use for another installation's backups.
    """
    if not (settings.fleet and _is_in_use(settings.state_dir)):
        return catalog
    installation = find_installation_id(settings.state_dir)
    own = [each for each in catalog if isinstance(each, Unreadable) or each.may_be_of(installation)]
    return own or catalog


def _recover_fleet(settings: Settings, restic: Restic, manifest: Manifest, say: Say) -> Recovered:
    """Recover the server's state, unless it has this installation's, and then the lost nodes."""
    state = settings.state_dir
    keeps_state = _is_in_use(state) and find_installation_id(state) == manifest.installation
    if keeps_state:
        say(f"{state} has this installation's state already, which is left as it is")
    else:
        _require_empty(state)
        say(f"Recovering {counted(manifest.previews, 'preview')}")
        with restic.read(manifest.state) as stream:
            unpack_state(state, stream)
        _commit(settings)
    for gap in gaps(manifest.skipped):
        say(gap)
    with closing(Store(state / DATABASE)) as store:
        undone = recover_lost_nodes(settings, store, restic, manifest, say)
    return Recovered(manifest.created_at, not keeps_state, undone)


@contextmanager
def _recovering(
    settings: Settings, manifest: Manifest | legacy.Manifest, open_pool: OpenPool, say: Say
) -> Iterator[LocalPool]:
    """Yield the pool of an empty host, and put the staged database in place after the block."""
    _require_empty(settings.state_dir)
    with open_pool() as pool:
        # Without this mark, the machines of an interrupted recovery would look like live ones.
        begun, backup = pool.root / "recovering", manifest.created_at.isoformat()
        machines = list((pool.root / "machines").iterdir())
        if machines and not begun.exists():
            raise Conflict(
                f"{pool.root / 'machines'} has machines, which may be newer than the backup's.",
                "To keep them, start the server and run `previewer orphans`. To discard them, run "
                "`previewer node --purge` first, with the same --config if you gave one.",
            )
        if machines and begun.read_text() != backup:
            for each in machines:  # they came from another backup
                pool.discard(each)
        begun.write_text(backup)
        say(f"Recovering {counted(manifest.previews, 'preview')}")
        for gap in gaps(manifest.skipped):
            say(gap)
        yield pool
        _commit(settings)
        begun.unlink()
        os.sync()


def _unpack(state: Path, restic: Restic, manifest: Manifest, pool: LocalPool) -> None:
    parts = [(part, [f"images/{hash}"]) for hash, part in manifest.images.items()]
    for part, items in [*parts, *((each.part, each.items) for each in manifest.archives)]:
        if not all((pool.root / item).exists() for item in items):
            with restic.read(part) as stream:
                pool.unpack(stream, items)
    with restic.read(manifest.state) as stream:
        unpack_state(state, stream)
    # The backup may be a fleet's, and every machine is on this host now.
    with closing(Store(state / STAGED_DATABASE)) as store:
        store.placements.delete()
        store.members.delete()


def _is_in_use(state: Path) -> bool:
    if not (state / DATABASE).exists():
        return False
    with closing(Store(state / DATABASE)) as store:
        return bool(store.previews.count(removed_at=None) or store.secrets.count())


def _require_empty(state: Path) -> None:
    if _is_in_use(state):
        raise Conflict(f"{state} has previews or secrets.", "Recover onto an empty host.")
    # SQLite would apply what an interrupted recovery left to the next copy.
    for left in state.glob(f"{STAGED_DATABASE}-*"):
        left.unlink()


def _commit(settings: Settings) -> None:
    """Bind the node to the installation, and put the staged database in place."""
    state = settings.state_dir
    _bind_node(settings)
    for left in state.glob(f"{DATABASE}-*"):  # the log of a database that was lost
        left.unlink()
    os.sync()
    (state / STAGED_DATABASE).rename(state / DATABASE)
    os.sync()


def _bind_node(settings: Settings) -> None:
    """Bind this host's node to the recovered installation's id.

    A backup made by 0.1 has no id. Then the node binds to the one that the server makes.
    """
    binding = settings.node_dir / INSTALLATION_FILE
    binding.unlink(missing_ok=True)
    if (installation := find_installation_id(settings.state_dir)) and settings.node_dir.exists():
        binding.write_text(f"{installation}\n")
