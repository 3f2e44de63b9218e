"""Copying a running installation into a folder, and from there onto an empty host."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Literal, Protocol

from pydantic import BaseModel, ValidationError

from previewer.config.settings import Settings
from previewer.errors import Conflict, Invalid, NotFound, PreviewerError
from previewer.machines.claims import BACKUP_PREFIX
from previewer.machines.client import NodeClient
from previewer.machines.installation import find_installation_id
from previewer.model import new_id, now
from previewer.operate.chunks import Chunks, StoredFile, Unreadable
from previewer.protocol import INSTALLATION_FILE
from previewer.store import Store

DATABASE = "previewer.db"
KEPT = (
    INSTALLATION_FILE,
    "admin-token",
    "metrics-token",
    "secrets-key",
    "session-key",
    "git",
    "logs",
)
ROUNDS = 20
CAPTURE_ATTEMPTS = 2  # a guest that dies during the first still has its disk

Say = Callable[[str], None]


class NodeStorage(Protocol):
    """The node's storage. A machine's folder is a snapshot's, with another record."""

    root: Path
    machines: Path
    snapshots: Path

    def scratch(self) -> Path: ...


class Manifest(BaseModel):
    format: Literal[1, 2] = 2  # 1 lacks only `skipped`
    created_at: datetime
    previews: int
    # Paths begin with `state` or `pool`. A folder has None.
    files: dict[str, StoredFile | None]
    # Why a machine or snapshot could not be copied. `files` may have an earlier backup's copy.
    skipped: dict[str, str] = {}


class Incomplete(PreviewerError):
    """The backup was written, and can be recovered, but something is missing from it."""


def back_up(settings: Settings, pool: NodeStorage, folder: Path, say: Say) -> Manifest:
    if not (settings.state_dir / DATABASE).exists():
        raise NotFound(f"{settings.state_dir} has no database.", "Give the server's --config.")
    # The server's user can plant links, so root follows none. Passing over one would lose data.
    if link := next((name for name in KEPT if (settings.state_dir / name).is_symlink()), None):
        raise Invalid(
            f"{settings.state_dir / link} is a symbolic link, which a backup does not follow.",
            "Put the file itself there, or use a bind mount.",
        )
    chunks = Chunks(folder / "chunks")
    skipped: dict[str, str] = {}
    node = NodeClient(settings.node_socket, installation=find_installation_id(settings.state_dir))
    with closing(node), _locked(folder):
        held = folder / "held" if settings.fleet else pool.scratch()
        try:
            if settings.fleet:
                say("A fleet's machines stay on their nodes, and are left out")
                held.mkdir(exist_ok=True)
                _copy_database(settings.state_dir / DATABASE, held / DATABASE).close()
                previews = 0
            else:
                say(f"Taking snapshots on {node.info().runtime}")
                previews = _hold_still(settings, node, pool, held, skipped)
                _mention_orphans(pool, held, say)
            files: dict[str, StoredFile | None] = {}
            roots = {f"pool/{each.relative_to(held)}": each for each in held.glob("*/*")}
            roots |= {f"state/{name}": settings.state_dir / name for name in KEPT}
            for name, root in (roots | {f"state/{DATABASE}": held / DATABASE}).items():
                say(f"Storing {name}")
                try:
                    files |= _store_tree(chunks, name, root)
                except Unreadable as error:
                    if name.startswith("state/"):
                        raise
                    skipped[name] = f"{error}."
        finally:
            shutil.rmtree(held, ignore_errors=True)
        files |= _earlier_copies(folder, skipped)
        manifest = Manifest(created_at=now(), previews=previews, files=files, skipped=skipped)
        (folder / "manifest.partial").write_text(manifest.model_dump_json())
        os.sync()
        (folder / "manifest.partial").rename(folder / "manifest.json")
        os.sync()
        chunks.keep_only({id for each in files.values() if each for id in each.chunks.values()})
    if skipped:
        raise Incomplete(
            "\n".join([f"The backup in {folder} is not whole.", *_gaps(manifest)]),
            "All else is stored, and can be recovered. Restore, reset or remove what is named "
            "here, and back up again.",
        )
    return manifest


def recover(settings: Settings, pool: NodeStorage, folder: Path, say: Say) -> Manifest:
    """Neither server nor node may run. The database comes last, so this can be run again."""
    manifest, state = _read_manifest(folder), settings.state_dir
    with closing(Store(state / DATABASE)) as store:
        if store.previews.count(removed_at=None) or store.secrets.count():
            raise Conflict(f"{state} has previews or secrets.", "Recover onto an empty host.")
    # Without this mark, the machines that an interrupted recovery left would look like live ones.
    begun = pool.root / "recovering"
    if any(pool.machines.iterdir()) and not begun.exists():
        raise Conflict(
            f"{pool.machines} has machines, which may be newer than the backup's.",
            "To keep them, start the server and run `previewer orphans`. To discard them, run "
            "`previewer node --purge` first.",
        )
    begun.touch()
    chunks, owner = Chunks(folder / "chunks"), state.stat()
    say(f"Recovering {manifest.previews} previews")
    for gap in _gaps(manifest):
        say(gap)
    for name, stored in manifest.files.items():
        root, *parts = PurePosixPath(name).parts
        path = {"state": state, "pool": pool.root}[root].joinpath(*parts)
        path = path.with_suffix(".partial") if path == state / DATABASE else path
        if stored:
            chunks.restore(stored, path)
        else:
            path.mkdir(exist_ok=True)
        if root == "state":
            os.chown(path, owner.st_uid, owner.st_gid)
    _bind_node(settings)
    os.sync()
    (state / DATABASE).with_suffix(".partial").rename(state / DATABASE)
    begun.unlink()
    os.sync()
    return manifest


def _bind_node(settings: Settings) -> None:
    """A backup made by 0.1 has no id. Then the node binds to the one that the server makes."""
    binding = settings.node_dir / INSTALLATION_FILE
    if installation := find_installation_id(settings.state_dir):
        binding.write_text(f"{installation}\n")
    else:
        binding.unlink(missing_ok=True)


def _hold_still(
    settings: Settings, node: NodeClient, pool: NodeStorage, held: Path, skipped: dict[str, str]
) -> int:
    """Link every snapshot, and one of each machine, into `held` beside a database that agrees.

    Nothing is stopped for this. Whatever changed while it was being taken is taken again.
    """
    for name in ("machines", "snapshots"):
        (held / name).mkdir(parents=True)
    taken: dict[str, object] = {}
    for _ in range(ROUNDS):
        with closing(_copy_database(settings.state_dir / DATABASE, held / DATABASE)) as store:
            previews, listed = (
                store.previews.all(gone=False),
                store.previews.all(removed_at=None),
            )
            names = {each.id: each.name for each in previews}
            versions: dict[str, object] = {
                each.id: (
                    each.status.revision,
                    store.deploys.ids(owner_id=each.id, status="running"),
                    store.checkpoints.ids(preview_id=each.id),
                )
                for each in previews
            }
        for snapshot in node.snapshots():
            if not snapshot.template and not (held / "snapshots" / snapshot.id).exists():
                _link(pool.snapshots / snapshot.id, held / "snapshots" / snapshot.id)
        if not (changed := [id for id in versions if taken.get(id) != versions[id]]):
            return len(listed)
        for id in changed:
            skipped.pop(f"pool/machines/{id}", None)
            if fault := _hold_machine(node, pool, id, held / "machines" / id):
                skipped[f"pool/machines/{id}"] = f"The machine of {names[id]}: {fault}"
            taken[id] = versions[id]
    raise Conflict("Previews kept changing during the backup.", "Try again at a quieter time.")


def _mention_orphans(pool: NodeStorage, held: Path, say: Say) -> None:
    on_node = {each.name for each in pool.machines.iterdir()}
    with closing(Store(held / DATABASE)) as store:
        orphans = on_node - {*store.previews.ids(), *store.builders.ids()}
    for id in sorted(orphans):
        say(f"The machine {id} belongs to no preview in this backup, and is left out")


def _hold_machine(node: NodeClient, pool: NodeStorage, id: str, target: Path) -> str | None:
    """What went wrong, if anything did. A machine that no longer exists is not missed."""
    fault = None
    for _ in range(CAPTURE_ATTEMPTS):
        shutil.rmtree(target, ignore_errors=True)
        try:
            with suppress(NotFound, FileNotFoundError):
                _link_machine(node, pool, id, target)
            return None
        except PreviewerError as error:
            fault = error.message
        except OSError as error:
            fault = f"{error}."
    shutil.rmtree(target, ignore_errors=True)
    return fault


def _link_machine(node: NodeClient, pool: NodeStorage, id: str, target: Path) -> None:
    record = (pool.machines / id / "record.json").read_bytes()
    snapshot = node.capture(id, BACKUP_PREFIX + new_id(), use_reserve=True)
    try:
        _link(pool.snapshots / snapshot.id, target)
    finally:
        node.remove_snapshot(snapshot.id)
    (target / "record.json").unlink()
    (target / "record.json").write_bytes(record)


def _earlier_copies(folder: Path, skipped: Collection[str]) -> dict[str, StoredFile | None]:
    """The backup that is being replaced may hold the only good copy of what was skipped."""
    try:
        earlier = _read_manifest(folder).files
    except Invalid:
        return {}
    return {
        name: stored
        for name, stored in earlier.items()
        if any(PurePosixPath(name).is_relative_to(root) for root in skipped)
    }


def _gaps(manifest: Manifest) -> Iterator[str]:
    for name, reason in manifest.skipped.items():
        earlier = " An earlier backup's copy is kept." if name in manifest.files else ""
        yield f"Skipped {name}. {reason}{earlier}"


def _link(snapshot: Path, target: Path) -> None:
    """A snapshot's files never change, so links to them keep it. It may just have been removed."""
    try:
        shutil.copytree(snapshot, target, copy_function=os.link)
    except OSError:
        if snapshot.exists():
            raise
        shutil.rmtree(target, ignore_errors=True)


def _copy_database(source: Path, target: Path) -> Store:
    target.touch(0o600)
    with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(target)) as copy:
        live.backup(copy)
    return Store(target)


def _store_tree(chunks: Chunks, name: str, root: Path) -> dict[str, StoredFile | None]:
    files: dict[str, StoredFile | None] = {}
    # In reverse, git's refs are read before the objects that they need.
    for path in [root, *sorted(root.rglob("*"), reverse=True)]:
        with suppress(FileNotFoundError):
            if not path.is_symlink():
                key = str(PurePosixPath(name, path.relative_to(root)))
                files[key] = None if path.is_dir() else chunks.store(path)
    return dict(sorted(files.items()))


def _read_manifest(folder: Path) -> Manifest:
    try:
        manifest = Manifest.model_validate_json((folder / "manifest.json").read_bytes())
    except OSError as error:
        raise Invalid(f"{folder} holds no finished backup.", "Give `backup`'s folder.") from error
    except ValidationError as error:
        raise Invalid(f"{folder} is damaged, or from a newer previewer.", "Upgrade.") from error
    if any(
        not name.startswith(("state/", "pool/")) or "/../" in f"{name}/" for name in manifest.files
    ):
        raise Invalid(f"{folder} names files outside an installation.", "Use another copy.")
    return manifest


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / "backup.lock").exists():
        raise Invalid(f"{folder} holds other files.", "Give a new folder, or an earlier backup's.")
    with (folder / "backup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
