"""Machines and snapshots that the database has never heard of. Only a person deletes one."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from previewer.common.config.project import Machine as MachineOptions
from previewer.common.config.project import Process, Project
from previewer.common.errors import Forbidden, NotFound
from previewer.common.names import check_name
from previewer.common.protocol import Machine, Shape, Snapshot
from previewer.common.runtimes import RuntimeName
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.claims import BACKUP_PREFIX, claimed_snapshots, discard_snapshot
from previewer.server.machines.machines import Machines
from previewer.server.model import ORPHAN_ORIGIN, Command, Release, Spec, Start, is_scratch, new_id
from previewer.server.previews.records import PreviewRecords
from previewer.server.store import Store

UNKNOWN_SHA = "0" * 40


@dataclass(frozen=True)
class Orphan:
    id: str
    kind: Literal["machine", "snapshot"]
    shape: Shape
    runtime: RuntimeName
    # As far as the node knows: its preview's name and commit, and its last use or its making.
    name: str | None = None
    sha: str | None = None
    at: datetime | None = None


def find_orphans(store: Store, machines: list[Machine], snapshots: list[Snapshot]) -> list[Orphan]:
    """Return the machines and snapshots that no record claims.

    A record is written before its machine or snapshot is made, so ask the node first.
    """
    with store.transaction():
        owners = {*store.previews.ids(), *store.builders.ids()}
        known = {*claimed_snapshots(store), *store.removals.ids()}
    return [
        *(
            Orphan(
                m.id,
                "machine",
                m.shape,
                m.runtime,
                m.stamp.name or None,
                m.stamp.sha,
                m.stamp.active_at,
            )
            for m in machines
            if not (m.id in owners or is_scratch(m.id))
        ),
        *(
            Orphan(each.id, "snapshot", each.shape, each.runtime, at=each.created_at)
            for each in snapshots
            if not (each.id in known or each.template or each.id.startswith(BACKUP_PREFIX))
        ),
    ]


@dataclass(frozen=True, kw_only=True)
class Orphans:
    store: Store
    previews: PreviewRecords
    backend: Backend
    boundary: Boundary
    machines: Machines

    def all(self) -> list[Orphan]:
        # A fleet lists only its nodes that answer, and with none would seem to have no orphans.
        self.backend.info()
        return find_orphans(self.store, self.backend.machines(), self.backend.snapshots())

    def adopt(self, id: str, name: str) -> Command:
        """Make a preview of an orphan, and return the command that deploys it.

        Nothing is known of its trust, so the preview is isolated and private, with no egress.
        """
        orphan = self._find(id)
        if self.boundary.obstacle_to_isolated(orphan.runtime):
            raise Forbidden(
                f"The orphan {orphan.id} is a container, which only trusted code may have, and an "
                "adopted orphan is isolated. It is kept as it is.",
                "Put back a database that knows it, or remove it.",
            )
        self.previews.check_room("unknown", check_name(name))
        snapshot_id = orphan.id if orphan.kind == "snapshot" else new_id()
        if orphan.kind == "machine":
            self.backend.capture(orphan.id, snapshot_id)
        project = Project(
            machine=MachineOptions.model_construct(**dict(orphan.shape)),
            processes={"web": Process(port=8000)},
        )
        release = Release(sha=orphan.sha or UNKNOWN_SHA, project=project)
        start = Start(snapshot_id=snapshot_id, release=release)
        with self.store.transaction():
            # Of two requests that come together, only one may claim a snapshot.
            if snapshot_id in claimed_snapshots(self.store):
                raise _no_orphan(id)
            preview = self.previews.create(
                name,
                "copy",
                ORPHAN_ORIGIN,
                Spec(release.sha, generation=1, start=start, pinned=True),
                provenance="unknown",
                isolated=True,
            )
            command = self.previews.command(preview, "deploy")
        if orphan.kind == "machine":
            self.machines.remove(orphan.id)
        return command

    def remove(self, id: str) -> None:
        orphan = self._find(id)
        if orphan.kind == "machine":
            self.machines.remove(orphan.id)
        else:
            discard_snapshot(self.store, orphan.id, "a person removed the orphan")
            self.backend.remove_snapshot(orphan.id)

    def _find(self, id: str) -> Orphan:
        if found := next((each for each in self.all() if each.id == id.strip().lower()), None):
            return found
        raise _no_orphan(id)


def _no_orphan(id: str) -> NotFound:
    return NotFound(f"There is no orphan {id[:80]}.", "`previewer orphans` lists them.")
