"""Many nodes, used as if they were one. Nomad says where a machine may run; the node runs it."""

import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from previewer.common.config.settings import FleetSettings
from previewer.common.errors import Damaged, NoRoom, NotFound, Unavailable
from previewer.common.protocol import (
    Machine,
    Mend,
    NewEgress,
    NewMachine,
    NodeInfo,
    Shape,
    Snapshot,
    Stamp,
    Started,
)
from previewer.common.runtimes import RUNTIMES, RuntimeName, has
from previewer.server.machines.backend import NodeDown, is_cached
from previewer.server.machines.claims import snapshots_of
from previewer.server.machines.client import NodeClient
from previewer.server.machines.fleet.authority import Authority
from previewer.server.machines.fleet.members import Members
from previewer.server.machines.fleet.nomad import RESERVATION, Constraints, Nomad, NomadDown
from previewer.server.machines.fleet.transfer import send_machine, send_snapshot
from previewer.server.machines.memory import Memory
from previewer.server.model import Placement
from previewer.server.runloop.locks import Locks
from previewer.server.store import Store

log = logging.getLogger(__name__)

ROOM_SECONDS = 30


def local_id(id: str, generation: int) -> str:
    """Return the id under which a node knows this generation of a machine."""
    return f"{id}-g{generation}" if generation else id


def split_id(local: str) -> tuple[str, int]:
    id, _, generation = local.partition("-g")
    return id, int(generation) if generation.isdecimal() else 0


class Fleet:
    """The Driver of a fleet.

    Calls about a machine whose node is unreachable raise NodeDown, or NodeAway while that node may
    only be restarting.
    """

    def __init__(
        self, settings: FleetSettings, store: Store, memory: Memory, installation: str
    ) -> None:
        self.nomad = Nomad(settings)
        self.members = Members(Authority(settings.authority_file), installation)
        self.nomad_is_up = True
        self.has_read_members = False
        self._store = store
        self._memory = memory
        # Held while a machine's place or reservation is changing.
        self.locks = Locks()
        for member in store.members.all():
            self.members.update(member)
        for preview in store.previews.all(gone=False):
            if preview.status.release and not store.placements.count(id=preview.id):
                store.placements.add(Placement(id=preview.id, member_id=""))

    def close(self) -> None:
        self.members.close()
        self.nomad.close()

    def info(self) -> NodeInfo:
        """Return the nodes' totals, with the weakest runtime, which a new machine may get."""
        if not (nodes := [each.info for each in self.members.up() if each.info]):
            raise Unavailable("No node of the fleet answers.", "Run `previewer nodes`.")
        weakest = max(nodes, key=lambda each: list(RUNTIMES).index(each.runtime))
        sizes = ("free_disk", "used_disk", "total_memory", "free_memory")
        totals = {key: sum(getattr(each, key) for each in nodes) for key in sizes}
        on_request = tuple({name: None for each in nodes for name in each.on_request})
        damaged = {
            item: f"On {each.member.name}, {reason}"
            for each in self.members.up()
            for item, reason in (each.info.damaged if each.info else {}).items()
        }
        return weakest.model_copy(update={**totals, "on_request": on_request, "damaged": damaged})

    def template(
        self, shape: Shape, on_progress: Callable[[str], None], runtime: RuntimeName | None = None
    ) -> Snapshot:
        """Return the template in this shape.

        One node builds it, and the others copy it from there.
        """
        runtime = runtime or self.info().runtime
        builders = [
            each for each in self.members.up() if each.info and runtime in each.info.offered
        ]
        if not builders:
            raise Unavailable(f"No node that offers {runtime} answers.", "Run `previewer nodes`.")
        builder = min(builders, key=lambda each: (each.member.draining, each.member.id))
        return builder.client.template(shape, on_progress, runtime)

    def machines(self) -> list[Machine]:
        current = {
            (p.member_id, local_id(p.id, p.generation)) for p in self._store.placements.all()
        }
        return [
            _as_known(machine)
            for each in self.members.up()
            for machine in each.client.machines()
            if (each.member.id, machine.id) in current
        ]

    def machine(self, id: str) -> Machine | None:
        if (machine := self.placed_machine(id)) is None:
            self._check_is_nowhere(id)
        return machine

    def placed_machine(self, id: str) -> Machine | None:
        with suppress(NotFound):
            client, local = self._find(id)
            return _as_known(machine) if (machine := client.machine(local)) else None
        return None

    def create(self, id: str, new: NewMachine) -> Started:
        with self.locks[id]:
            if self.placed_machine(id):
                return self.start(id)
            client, local = self._place(id, new.snapshot)
            return client.create(local, new)

    def start(self, id: str) -> Started:
        with self.locks[id]:
            if (machine := self.placed_machine(id)) and machine.state != "running":
                self._make_room(id, machine.shape)
            client, local = self._find(id)
            return client.start(local)

    def restore(self, machine_id: str, snapshot_id: str) -> Started:
        with self.locks[machine_id]:
            if machine := self.placed_machine(machine_id):
                shape = self.snapshot(snapshot_id).shape
                if (machine.state, machine.shape) != ("running", shape):
                    self._make_room(machine_id, shape)
                client, local = self._find(machine_id)
                self.supply(snapshot_id, client)
            else:
                client, local = self._place(machine_id, snapshot_id)
            return client.restore(local, snapshot_id)

    def reshape(self, id: str, shape: Shape) -> Started:
        with self.locks[id]:
            self._make_room(id, shape)
            client, local = self._find(id)
            return client.reshape(local, shape)

    def sleep(self, id: str) -> None:
        with self.locks[id]:
            client, local = self._find(id)
            client.sleep(local)
            self._release(id)

    def stop(self, id: str) -> None:
        with self.locks[id]:
            client, local = self._find(id)
            client.stop(local)
            self._release(id)

    def stamp(self, id: str, stamp: Stamp) -> None:
        with self.locks[id]:
            client, local = self._find(id)
            client.stamp(local, stamp)

    def mend(self, id: str, known: Mend) -> None:
        with self.locks[id]:
            client, local = self._find(id)
            client.mend(local, known)

    def remove(self, id: str) -> None:
        """Remove a machine, even while its node is unreachable. The copy there is then stale."""
        with self.locks[id], suppress(NotFound):
            try:
                client, local = self._find(id)
                client.remove(local)
            except NodeDown:
                pass
            self._store.placements.update(id, member_id=None)
            self._release(id)

    def can_leave(self, id: str) -> bool:
        """Whether the machine's node is draining, and another node can run the machine."""
        placement = self._store.placements.last(id=id)
        if not (placement and self.members.is_draining(placement.member_id) and self.nomad_is_up):
            return False
        return bool((machine := self.placed_machine(id)) and self._able_to_run(machine.runtime))

    def move(self, id: str, put_to_sleep: Callable[[], None]) -> None:
        """Move a machine to another node. It goes on serving while its checkpoints are copied."""
        with self.locks[id]:
            machine = self.placed_machine(id)
            constraints = Constraints(self._able_to_run(machine.runtime) if machine else ())
            target = self.nomad.reserve(id, None, constraints)
            self._release(id)
            if target is None:
                raise Unavailable("No other node can take the machine.", "Add one to the fleet.")
            self._move(id, target, put_to_sleep)

    def capture(
        self,
        machine_id: str,
        snapshot_id: str,
        *,
        use_reserve: bool = False,
        disk_only: bool = False,
        warm: bool = False,
        then_restore: str | None = None,
    ) -> Snapshot:
        # Nothing is started ahead of a restore, since Nomad has reserved no memory for it.
        client, local = self._find(machine_id)
        return client.capture(
            local, snapshot_id, use_reserve=use_reserve, disk_only=disk_only, warm=warm
        )

    def duplicate(self, source: str, snapshot_id: str) -> Snapshot:
        return self._holder(source).duplicate(source, snapshot_id)

    def set_egress(self, id: str, new: NewEgress) -> None:
        with self.locks[id]:
            client, local = self._find(id)
            client.set_egress(local, new)

    def console(self, id: str) -> str:
        client, local = self._find(id)
        return client.console(local)

    def dial(self, id: str, port: int) -> socket.socket:
        client, local = self._find(id)
        return client.dial(local, port)

    async def dial_async(self, id: str, port: int) -> socket.socket:
        client, local = self._find(id)
        return await client.dial_async(local, port)

    def snapshots(self) -> list[Snapshot]:
        return list(
            {s.id: s for each in self.members.up() for s in each.client.snapshots()}.values()
        )

    def snapshot(self, id: str) -> Snapshot:
        return self._holder(id).snapshot(id)

    def has_snapshot(self, id: str) -> bool:
        return bool(self.holders(id))

    def remove_snapshot(self, id: str) -> None:
        for each in self.members.up():
            each.client.remove_snapshot(id)

    def holders(self, snapshot_id: str) -> list[str]:
        """Return the ids of the reachable members that have a sound copy of the snapshot.

        Raise Damaged if the only copies are damaged.
        """
        sound, damage = [], None
        for each in self.members.up():
            try:
                if each.client.has_snapshot(snapshot_id):
                    sound.append(each.member.id)
            except Damaged as error:
                damage = error
        if damage and not sound:
            raise damage
        return sound

    def supply(self, snapshot_id: str, target: NodeClient) -> None:
        """Copy a snapshot to the target node, unless that node has a sound copy."""
        with self.locks[f"{snapshot_id} to {hash(target)}"]:
            with suppress(Damaged):
                if target.has_snapshot(snapshot_id):
                    return
            source = self._holder(snapshot_id)
            # Only now is it known that a damaged copy there can be replaced.
            if not is_cached(target, snapshot_id):
                send_snapshot(source, snapshot_id, target)

    def rescue(self, snapshot_id: str, source: NodeClient, target: NodeClient) -> bool:
        """Supply the target with a snapshot that the source has, and return whether that was done.

        One that cannot be read stays where it is, so that it holds up nothing else.
        """
        try:
            if is_there := source.has_snapshot(snapshot_id):
                self.supply(snapshot_id, target)
        except Damaged as error:
            fields = {"snapshot": snapshot_id, "reason": error.message}
            log.warning("a damaged snapshot stays on its node", extra=fields)
            return False
        return is_there

    def open_members(self) -> list[str]:
        """Return the ids of the members that are up and not draining."""
        return [each.member.id for each in self.members.up() if not each.member.draining]

    def _check_is_nowhere(self, id: str) -> None:
        """Raise if a machine that was not found is, or may be, on another node.

        A database that was put back from a copy may have missed a move. `fence` mends that.
        """
        placement, peers = self._store.placements.last(id=id), self.members.all()
        known = placement.generation if placement else -1
        copies = (split_id(m.id) for each in peers if each.is_up for m in each.client.machines())
        if any(owner == id and generation > known for owner, generation in copies):
            raise Unavailable(f"The machine {id} has moved.", "Try again in a moment.")
        preview = self._store.previews.last(id=id)
        expected = placement and placement.member_id and preview and preview.status.release
        if expected and not (self.has_read_members and all(each.is_up for each in peers)):
            raise NodeDown(
                "The machine is not where it was, and may be on a node that is unreachable.",
                "Run `previewer nodes`.",
            )

    def _holder(self, snapshot_id: str) -> NodeClient:
        if not (holders := self.holders(snapshot_id)):
            raise NotFound(
                f"No node that answers has the snapshot {snapshot_id}.", "Run `previewer nodes`."
            )
        return self.members.client(holders[0])

    def _find(self, id: str) -> tuple[NodeClient, str]:
        placement = self._store.placements.last(id=id)
        if placement is None or placement.member_id is None:
            raise NotFound(
                f"There is no machine {id}.", "Create it, or restore it from a snapshot."
            )
        return self.members.client(placement.member_id), local_id(id, placement.generation)

    def _place(self, id: str, snapshot_id: str) -> tuple[NodeClient, str]:
        snapshot = self.snapshot(snapshot_id)
        constraints = Constraints(self._able_to_run(snapshot.runtime), self.holders(snapshot_id))
        if (target := self._reserve(id, snapshot.shape, constraints)) is None:
            raise _no_room()
        self.supply(snapshot_id, self.members.client(target))
        generation = self._issue(id)
        self._store.placements.update(id, member_id=target, generation=generation)
        return self._find(id)

    def _make_room(self, id: str, shape: Shape) -> None:
        """Reserve room on the machine's node, even by evicting others, or else move the machine."""
        here = self._store.placements.get(id).member_id or ""
        # Without Nomad, a machine wakes where it is, and gets its reservation later.
        with suppress(NomadDown):
            if not self.nomad_is_up or self.members.is_draining(here):
                return
            if self._reserve(id, shape, Constraints([here])):
                return
            client, local = self._find(id)
            machine = client.machine(local)
            constraints = Constraints(self._able_to_run(machine.runtime) if machine else ())
            if (target := self._reserve(id, shape, constraints)) is None:
                raise _no_room()
            if target != here:
                self._move(id, target, lambda: client.sleep(local))

    def _reserve(self, id: str, shape: Shape, constraints: Constraints) -> str | None:
        deadline = time.monotonic() + ROOM_SECONDS
        while (target := self.nomad.reserve(id, shape, constraints)) is None:
            neighbours = {
                n for each in constraints.among for n in self._store.placements.ids(member_id=each)
            }
            if time.monotonic() > deadline or not self._memory.free_up(neighbours - {id}, id):
                break
            time.sleep(0.5)
        return target

    def _move(self, id: str, target: str, put_to_sleep: Callable[[], None]) -> None:
        """Copy a machine and its snapshots to the target, and remove them from their old node.

        Until the placement is written, the old copy is the machine. After that, only the new one
        is.
        """
        (source, local), destination = self._find(id), self.members.client(target)
        snapshots = [
            each for each in snapshots_of(self._store, id) if self.rescue(each, source, destination)
        ]
        put_to_sleep()
        generation = self._issue(id)
        send_machine(source, local, destination, local_id(id, generation))
        self._store.placements.update(id, member_id=target, generation=generation)
        source.remove(local)
        for snapshot_id in snapshots:
            source.remove_snapshot(snapshot_id)

    def _able_to_run(self, runtime: str) -> list[str]:
        """Return the open members that allow the runtime, and would not use a weaker one."""
        if RUNTIMES[runtime].fallback is None and has(runtime, "own kernel"):
            return list(self.open_members())
        alike = {e.member.id for e in self.members.up() if e.info and runtime in e.info.offered}
        return [each for each in self.open_members() if each in alike]

    def _issue(self, id: str) -> int:
        with self._store.transaction():
            issued = self._store.placements.put(Placement(id=id)).issued + 1
            return self._store.placements.update(id, issued=issued).issued

    def _release(self, id: str) -> None:
        with suppress(NomadDown):
            if self.nomad_is_up:
                self.nomad.stop(RESERVATION + id)


def _as_known(machine: Machine) -> Machine:
    return machine.model_copy(update={"id": split_id(machine.id)[0]})


def _no_room() -> NoRoom:
    return NoRoom("No node of the fleet has room for the machine.", "Add one, or try again later.")
