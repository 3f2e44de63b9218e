"""A back end whose machines are values in a dict. `contract.py` holds it to what a node does."""

from dataclasses import dataclass, replace
from functools import lru_cache

from previewer.common.certificates import CertificateAuthority
from previewer.common.errors import Damaged, Invalid, NoRoom, NotFound, Stopped, Unavailable
from previewer.common.protocol import DISK_ONLY, GIB, Machine, NodeInfo, Snapshot, Started
from previewer.common.runtimes import has
from previewer.server.machines.fleet.members import MISSES, Members, Peer
from previewer.server.model import now


@dataclass(frozen=True)
class Stored:
    """A machine or a snapshot. `contents` stands for its disk, and must be immutable."""

    record: Machine | Snapshot
    contents: object
    has_memory: bool = True


class MemoryBackend:
    def __init__(self, image=None, runtime="kvm"):
        self.image = image
        self.runtime = runtime
        self.on_request = ()
        self.low_on_disk = False
        self.stored_machines = {}
        self.stored_snapshots = {}
        # For each machine, the values of the secrets that stay outside it.
        self.held_secrets = {}
        # For each clone that has run since it was made, its snapshot and its identity.
        self._clones = {}
        # The ids of the machines and snapshots whose records cannot be read.
        self.damaged = set()

    def contents(self, id):
        return self._machine(id).contents

    def write(self, id, contents):
        self.stored_machines[id] = replace(self._machine(id), contents=contents)

    def change(self, id, /, **fields):
        if fields.get("state", "running") != "running":
            self._clones.pop(id, None)
        stored = self._machine(id)
        record = stored.record.model_copy(update=fields)
        self.stored_machines[id] = replace(stored, record=record)
        return record

    def restart(self):
        """The node forgets what it keeps in memory alone. Its machines go on."""
        self.held_secrets.clear()
        self._clones.clear()
        for id in self.stored_machines:
            self.change(id, authority=None)

    def close(self):
        pass

    def info(self):
        return NodeInfo(
            runtime=self.runtime,
            runtime_reason="it is simulated",
            runtime_version="1",
            on_request=self.on_request,
            free_disk=GIB if self.low_on_disk else 100 * GIB,
            used_disk=0,
            total_memory=64 * GIB,
            free_memory=32 * GIB,
        )

    def template(self, shape, on_progress, runtime=None):
        if (runtime := runtime or self.runtime) not in (self.runtime, *self.on_request):
            raise Unavailable(f"This node makes no new machines on {runtime}.")
        id = f"template-{runtime}-{shape.cpus}-{shape.memory}-{shape.disk}"
        if id not in self.stored_snapshots:
            self._require_room()
            record = _snapshot(id, shape, runtime, template=True)
            self.stored_snapshots[id] = Stored(record, self.image)
        return self.snapshot(id)

    def machines(self):
        return [self.machine(id) for id in sorted(self.stored_machines.keys() - self.damaged)]

    def machine(self, id):
        self._require_sound(id)
        return self.stored_machines[id].record if id in self.stored_machines else None

    def create(self, id, new):
        if id in self.stored_machines:
            return self.start(id)
        self._require_room()
        snapshot, identity = self._clones.get(new.spare, (None, None))
        if snapshot == new.snapshot and identity.has_keys_of(new.identity):
            self.stored_machines[id] = self.stored_machines[new.spare]
            self.remove(new.spare)
            machine = self.change(id, id=id, stamp=new.stamp)
            booted = not has(machine.runtime, "saved memory")
            return Started(machine=machine, booted=booted, was_spare=True)
        started = self._load(id, new.snapshot, stamp=new.stamp)
        self._clones[id] = new.snapshot, new.identity
        return started

    def restore(self, machine_id, snapshot_id):
        old = self.machine(machine_id)
        kept = {key: getattr(old, key) for key in ("stamp", "egress", "authority") if old}
        return self._load(machine_id, snapshot_id, **kept)

    def start(self, id):
        machine = self._machine(id).record
        resumes = machine.state == "asleep" and has(machine.runtime, "saved memory")
        booted = machine.state != "running" and not resumes
        return Started(machine=self.change(id, state="running"), booted=booted)

    def sleep(self, id):
        if self._machine(id).record.state == "running":
            self.change(id, state="asleep")

    def stop(self, id):
        self.change(id, state="stopped")

    def reshape(self, id, shape):
        present = self._machine(id).record.shape
        if shape.disk < present.disk or shape.image != present.image:
            raise Invalid("A disk only grows, and keeps its image.", "Reset the preview.")
        if shape != present:
            if self.machine(id).state == "stopped":
                raise Stopped(f"Machine {id} is not running.", "Start it first.")
            self.change(id, state="stopped", shape=shape)
        return self.start(id)

    def remove(self, id):
        self.stored_machines.pop(id, None)
        self._clones.pop(id, None)
        self.held_secrets.pop(id, None)
        self.damaged.discard(id)

    def mend(self, id, known):
        if id in self.damaged:
            self.damaged.remove(id)
            self.change(id, **dict(known))

    async def dial_async(self, id, port):
        raise Unavailable(f"Port {port} refused the connection.")

    def stamp(self, id, stamp):
        self.change(id, stamp=stamp)

    def set_egress(self, id, new):
        lists = {"reached": (), "blocked": ()} if new.forget else {}
        self.change(id, egress=new.rules, authority=_fingerprint(new.authority), **lists)
        self.held_secrets[id] = new.values

    def console(self, id):
        self._machine(id)
        return ""

    def capture(
        self,
        machine_id,
        snapshot_id,
        *,
        use_reserve=False,
        disk_only=False,
        warm=False,
        then_restore=None,
    ):
        if snapshot_id not in self.stored_snapshots:
            stored = self._machine(machine_id)
            if not use_reserve:
                self._require_room()
            machine = stored.record
            lost = "The machine was not running." if machine.state == "stopped" else None
            lost = DISK_ONLY if disk_only else lost
            record = _snapshot(snapshot_id, machine.shape, machine.runtime, memory_lost=lost)
            self.stored_snapshots[snapshot_id] = Stored(record, stored.contents, not lost)
        return self.snapshot(snapshot_id)

    def duplicate(self, source, snapshot_id):
        if snapshot_id not in self.stored_snapshots:
            record = self.snapshot(source).model_copy(update={"id": snapshot_id})
            stored = replace(self.stored_snapshots[source], record=record)
            self.stored_snapshots[snapshot_id] = stored
        return self.snapshot(snapshot_id)

    def snapshots(self):
        return [self.snapshot(id) for id in sorted(self.stored_snapshots.keys() - self.damaged)]

    def snapshot(self, id):
        if not self.has_snapshot(id):
            raise NotFound(f"There is no snapshot {id}.", "Choose another, or start afresh.")
        return self.stored_snapshots[id].record

    def has_snapshot(self, id):
        self._require_sound(id)
        return id in self.stored_snapshots

    def remove_snapshot(self, id):
        self.stored_snapshots.pop(id, None)
        self.damaged.discard(id)

    def _load(self, id, snapshot_id, **kept):
        saved, stored = self.snapshot(snapshot_id), self.stored_snapshots[snapshot_id]
        lost_kvm = (saved.runtime, self.runtime) == ("kvm", "emulation")
        record = Machine(
            id=id,
            state="asleep" if stored.has_memory else "stopped",
            shape=saved.shape,
            runtime=self.runtime if lost_kvm else saved.runtime,
            **kept,
        )
        self.stored_machines[id] = Stored(record, stored.contents)
        return self.start(id)

    def _machine(self, id):
        if id not in self.stored_machines:
            raise NotFound(f"There is no machine {id}.", "Create it, or restore it.")
        return self.stored_machines[id]

    def _require_sound(self, id):
        if id in self.damaged:
            raise Damaged(f"The record of {id} is damaged.")

    def _require_room(self):
        if self.low_on_disk:
            raise NoRoom("The node is low on disk.", "Free some.")


class MemoryMembers(Members):
    """A fleet's members, each with a node in memory."""

    def __init__(self, *_):
        self._peers = {}

    def update(self, member):
        node = MemoryBackend()
        self._peers.setdefault(member.id, Peer(member, node, None, None, node.info()))
        self._peers[member.id].member = member

    def set_reachable(self, id, reachable):
        self._peers[id].misses = 0 if reachable else MISSES


@lru_cache(1)
def _fingerprint(authority):
    return authority and CertificateAuthority(authority).fingerprint


def _snapshot(id, shape, runtime, **fields):
    return Snapshot(
        id=id,
        parent=None,
        shape=shape,
        runtime=runtime,
        runtime_version="1",
        created_at=now(),
        pause_seconds=0,
        **fields,
    )
