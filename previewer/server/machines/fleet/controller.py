"""Keeping Nomad, the nodes and the placements in agreement. Each pass starts from what is there."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from previewer.common.errors import Damaged, NotFound
from previewer.common.protocol import Machine
from previewer.server.machines.backend import NodeDown
from previewer.server.machines.fleet.fleet import Fleet, split_id
from previewer.server.machines.fleet.members import Peer
from previewer.server.machines.fleet.nomad import ANCHOR, NODES, RESERVATION, Constraints, NomadDown
from previewer.server.model import Placement
from previewer.server.store import Store

log = logging.getLogger(__name__)


def probe(fleet: Fleet, store: Store, call_worker: Callable[[str], None]) -> None:
    fleet.members.probe()
    for node in fleet.members.all():
        if node.member.draining or not node.is_up:
            for id in store.placements.ids(member_id=node.member.id):
                call_worker(id)


def follow_nomad(fleet: Fleet, store: Store) -> None:
    """Update the fleet's members from Nomad's list of clients."""
    try:
        members = fleet.nomad.members()
    except NomadDown:
        fleet.nomad_is_up = False
        raise
    fleet.nomad_is_up = True
    for member in members:
        fleet.members.update(store.members.put(member))
    fleet.has_read_members = True
    for id in set(store.members.ids()) - {member.id for member in members}:
        if not store.placements.count(member_id=id):
            store.members.delete(id=id)
            fleet.members.forget(id)


def fence(fleet: Fleet, store: Store) -> None:
    """Remove the stale copies of machines, and record placements for machines that have none."""
    for node in fleet.members.up():
        for machine in node.client.machines():
            with _unless_busy(fleet, split_id(machine.id)[0]) as free, suppress(NodeDown):
                if free and _is_stale(fleet, store, node.member.id, machine):
                    log.warning("removing a stale machine", extra={"machine": machine.id})
                    node.client.remove(machine.id)


def keep_jobs(fleet: Fleet, store: Store) -> None:
    """Keep Nomad's jobs in step: the nodes, their anchors, and awake machines' reservations."""
    jobs = fleet.nomad.jobs()
    if NODES not in jobs:
        fleet.nomad.run_nodes()
    for node in fleet.members.up():
        if not (node.member.draining or jobs.get(ANCHOR + node.member.id)):
            fleet.nomad.anchor(node.member.id)
    awake = {machine.id for machine in fleet.machines() if machine.state == "running"}
    reserved = {
        id.removeprefix(RESERVATION): held
        for id, held in jobs.items()
        if id.startswith(RESERVATION)
    }
    for id in awake | reserved.keys():
        if not (id in awake and reserved.get(id)):
            _match_reservation(fleet, store, id)


def finish_drains(fleet: Fleet, store: Store) -> None:
    """Let each draining node stop, once workers have moved its machines.

    Its bases and other snapshots are first copied to another node.
    """
    for node in fleet.members.up():
        if node.member.draining and not store.placements.count(member_id=node.member.id):
            _rescue_snapshots(fleet, node)
            fleet.nomad.lift_anchor(node.member.id)


JOBS = (follow_nomad, fence, keep_jobs, finish_drains)


def _rescue_snapshots(fleet: Fleet, node: Peer) -> None:
    if others := fleet.open_members():
        for snapshot in node.client.snapshots():
            with suppress(NotFound, Damaged):
                if not snapshot.template and set(others).isdisjoint(fleet.holders(snapshot.id)):
                    fleet.rescue(snapshot.id, node.client, fleet.members.client(others[0]))


def _match_reservation(fleet: Fleet, store: Store, id: str) -> None:
    # A machine whose record is damaged may still run, and so keeps its reservation.
    with _unless_busy(fleet, id) as free, suppress(Damaged):
        placement = store.placements.last(id=id)
        here = placement.member_id if placement else None
        if not free or (here and here not in fleet.open_members()):
            return
        machine = fleet.placed_machine(id) if here else None
        if here and machine and machine.state == "running":
            fleet.nomad.reserve(id, machine.shape, Constraints([here]))
        else:
            fleet.nomad.stop(RESERVATION + id)


def _is_stale(fleet: Fleet, store: Store, member_id: str, machine: Machine) -> bool:
    id, generation = split_id(machine.id)
    placement = store.placements.last(id=id)
    if placement and (placement.member_id, placement.generation) == (member_id, generation):
        return False
    preview = store.previews.last(id=id)
    known = preview is not None or bool(store.builders.count(id=id))
    if placement is None:
        # The machine is an orphan, or is newer than the backup that this database came from.
        is_current = True
    elif placement.member_id is None:
        ahead = preview is not None and machine.stamp.revision > preview.status.revision
        is_current = not known or ahead or generation > placement.issued
    elif generation > placement.generation:
        # A move that was cut short leaves a newer copy beside the old. A move that this database
        # missed leaves only the newer copy.
        is_current = generation > placement.issued or fleet.placed_machine(id) is None
    else:
        is_current = placement.member_id == "" and not generation
    if is_current and (known or placement is None or placement.member_id is None):
        issued = max(generation, placement.issued if placement else 0)
        store.placements.put(
            Placement(id=id, member_id=member_id, generation=generation, issued=issued)
        )
    return known and not is_current


@contextmanager
def _unless_busy(fleet: Fleet, id: str) -> Iterator[bool]:
    free = (lock := fleet.locks[id]).acquire(blocking=False)
    try:
        yield free
    finally:
        if free:
            lock.release()
