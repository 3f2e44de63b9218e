"""Comparing the node with the database, to repair what no event announced."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from previewer.common.errors import PreviewerError
from previewer.common.protocol import EgressRules, Machine, NewEgress, Snapshot
from previewer.server.deploy.blocked import blocked_hosts
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.machines.backend import Backend
from previewer.server.machines.claims import BACKUP_PREFIX, live_workloads
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.gates import Gates
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.model import Builder, Phase, Preview, is_scratch, now
from previewer.server.previews.hooks import Hooks
from previewer.server.store import Store

log = logging.getLogger(__name__)

BACKUP_SNAPSHOT_KEPT = timedelta(minutes=10)
MEMORY_FLOOR = 0.1


@dataclass(frozen=True, kw_only=True)
class Sweep:
    store: Store
    backend: Backend
    machines: Machines
    firewall: Firewall
    memory: Memory
    gates: Gates
    hooks: Hooks
    deploy_inputs: DeployInputs
    call_worker: Callable[[str], None]
    call_firewall: Callable[[str], None]

    def run(self) -> None:
        # A record is written before its machine or snapshot is made, so the node is asked first.
        try:
            machines = {machine.id: machine for machine in self.backend.machines()}
            snapshots = self.backend.snapshots()
        except PreviewerError:
            for id in self.store.previews.ids(gone=False):
                self.call_worker(id)
            raise
        self.hooks.machines_listed(list(machines.values()))
        if grown := {
            id: m.held_memory for id, m in machines.items() if m.held_memory > m.shape.memory
        }:
            self.memory.revise(grown)
        previews = self.store.previews.all(gone=False)
        builders = self.store.builders.all(gone=False)
        for preview in previews:
            machine = machines.get(preview.id)
            blocked = blocked_hosts(preview, machine, self.deploy_inputs)
            is_open = self.gates.is_open(preview.id)
            if blocked != preview.status.blocked or _differs(preview, machine, is_open):
                self.call_worker(preview.id)
        for builder in builders:
            if builder.id in machines:
                self.call_worker(builder.id)
        owners: list[Preview | Builder] = [*previews, *builders]
        for owner in owners:
            if owner.id in machines and self.firewall.differs(owner, machines[owner.id]):
                self.call_worker(owner.id)
                self.call_firewall(owner.id)

        for id in (scratch := list(filter(is_scratch, machines))):
            self.call_worker(id)
        live = {*live_workloads(self.store), *scratch}
        cleanups = [partial(self._handle_stray, m) for id, m in machines.items() if id not in live]
        cleanups += [partial(self.backend.remove_snapshot, id) for id in self._given_up(snapshots)]
        for cleanup in cleanups:
            try:
                cleanup()
            except PreviewerError as error:
                log.warning("a sweep passed something over", extra={"error": str(error)})

    def watch_memory(self) -> None:
        """Put previews to sleep if the host is short of memory.

        The budget may be overcommitted, and cannot know what the host's other programs take.
        """
        node = self.backend.info()
        if self.memory.relieve(int(node.total_memory * MEMORY_FLOOR) - node.free_memory):
            log.warning("the host is short of memory, so previews are put to sleep")

    def _handle_stray(self, machine: Machine) -> None:
        if self.store.previews.count(id=machine.id) or self.store.builders.count(id=machine.id):
            # The machine's owner is on record as removed, and a late call has created the machine
            # again.
            self.machines.remove(machine.id)
            return
        if machine.egress.allow or machine.egress.secrets:
            self.backend.set_egress(machine.id, NewEgress(rules=EgressRules()))
        if machine.state == "running":
            log.warning("putting an orphan to sleep", extra={"machine": machine.id})
            self.machines.sleep(machine.id)

    def _given_up(self, snapshots: list[Snapshot]) -> list[str]:
        removals = set(self.store.removals.ids(preview_id=None))
        return [
            each.id
            for each in snapshots
            if each.id in removals
            or (
                each.id.startswith(BACKUP_PREFIX) and each.created_at < now() - BACKUP_SNAPSHOT_KEPT
            )
        ]


def _differs(preview: Preview, machine: Machine | None, gate_open: bool) -> bool:
    status = preview.status
    if machine is None:
        return status.release is not None or gate_open
    awake = machine.state == "running"
    return (
        (status.release is not None and awake != (status.phase is Phase.RUNNING))
        or (gate_open and not awake)
        or status.phase is Phase.EXPIRED
        or machine.runtime != status.runtime
        or machine.stamp.revision != status.revision
    )
