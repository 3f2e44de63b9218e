"""Keeping Nomad, the nodes and the placements in agreement. Each pass starts from what is there."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from previewer.errors import NotFound
from previewer.machines.fleet.fleet import Fleet, split_id
from previewer.machines.fleet.members import Peer
from previewer.machines.fleet.nomad import ANCHOR, NODES, RESERVATION, Constraints, NomadDown
from previewer.model import Placement
from previewer.protocol import Machine
from previewer.store import Store

log = logging.getLogger(__name__)


def follow_nomad(fleet: Fleet, store: Store) -> None:
    try:
        members = fleet.nomad.members()
    except NomadDown:
        fleet.nomad_is_up = False
        raise
    fleet.nomad_is_up = True
    for member in members:
        fleet.members.update(store.members.put(member))
    for id in set(store.members.ids()) - {member.id for member in members}:
        if not store.placements.count(member_id=id):
            store.members.delete(id=id)
            fleet.members.forget(id)


def fence(fleet: Fleet, store: Store) -> None:
    """Remove every copy of a machine but the one that its placement names."""
    for node in fleet.members.up():
        for machine in node.client.machines():
            with _unless_busy(fleet, split_id(machine.id)[0]) as free:
                if free and not _is_current(store, node.member.id, machine):
                    log.warning("removing a stale machine", extra={"machine": machine.id})
                    node.client.remove(machine.id)


def keep_jobs(fleet: Fleet, store: Store) -> None:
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
    """Workers move the machines. Bases and other snapshots go last, and then the node may stop."""
    for node in fleet.members.up():
        if node.member.draining and not store.placements.count(member_id=node.member.id):
            _rescue_snapshots(fleet, node)
            fleet.nomad.lift_anchor(node.member.id)


def _rescue_snapshots(fleet: Fleet, node: Peer) -> None:
    if others := fleet.open_members():
        for snapshot in node.client.snapshots():
            with suppress(NotFound):
                if not snapshot.template and set(others).isdisjoint(fleet.holders(snapshot.id)):
                    fleet.supply(snapshot.id, fleet.members.client(others[0]))


def _match_reservation(fleet: Fleet, store: Store, id: str) -> None:
    with _unless_busy(fleet, id) as free:
        placement = store.placements.last(id=id)
        here = placement.member_id if placement else None
        if not free or (here and here not in fleet.open_members()):
            return
        machine = fleet.machine(id) if here else None
        if here and machine and machine.state == "running":
            fleet.nomad.reserve(id, machine.shape, Constraints([here]))
        else:
            fleet.nomad.stop(RESERVATION + id)


def _is_current(store: Store, member_id: str, machine: Machine) -> bool:
    id, generation = split_id(machine.id)
    if not store.previews.count(id=id, torn_down=False):
        return False
    placement = store.placements.last(id=id) or Placement(id=id)
    # One from before the fleet, or from after the backup that this database came from.
    if (placement.member_id == "" and not generation) or generation > placement.issued:
        store.placements.put(
            Placement(id=id, member_id=member_id, generation=generation, issued=generation)
        )
        return True
    return (placement.member_id, placement.generation) == (member_id, generation)


@contextmanager
def _unless_busy(fleet: Fleet, id: str) -> Iterator[bool]:
    free = (lock := fleet.lock(id)).acquire(blocking=False)
    try:
        yield free
    finally:
        if free:
            lock.release()
