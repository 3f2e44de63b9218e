"""Having the nodes hold every snapshot and machine, beside a copy of the database that agrees.

Nothing is stopped for this. A machine or snapshot that changes meanwhile is held again.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from previewer.admin.backup.manifest import LOCAL
from previewer.admin.backup.nodes import Node
from previewer.admin.backup.state import copy_database
from previewer.common.config.settings import Settings
from previewer.common.errors import Conflict, NotFound, PreviewerError
from previewer.common.protocol import Keep
from previewer.server.machines.claims import BACKUP_PREFIX, claimed_snapshots
from previewer.server.machines.fleet.fleet import local_id, split_id
from previewer.server.model import Placement, is_scratch
from previewer.server.store import Store

HOLD = "backup"  # always the same, so that the next backup ends the hold of one that was killed
ROUNDS = 20
ATTEMPTS = 2  # a guest that dies during the first still has its disk
NODE_FAILED = "Its node could not be used."

_UNKNOWN = datetime.max.replace(tzinfo=UTC)


@dataclass
class Holding:
    """What one node was asked to hold."""

    node: Node
    snapshots: dict[str, datetime] = field(default_factory=dict)
    machines: set[str] = field(default_factory=set)
    faults: dict[str, str] = field(default_factory=dict)  # by item
    listed: list[str] = field(default_factory=list)  # the node's machines, by its own ids
    unlisted: str | None = None  # why the node could not list its items, and so its orphans

    @property
    def items(self) -> list[str]:
        """The held snapshots, oldest first, and then the machines.

        In this order each archive begins as the last did, and restic stores that part once.
        """
        oldest = sorted(self.snapshots, key=lambda id: (self.snapshots[id], id))
        machines = (f"machines/{id}" for id in sorted(self.machines))
        return [*(f"snapshots/{id}" for id in oldest), *machines]

    def keep(self, source: str, item: str) -> bool:
        """Have the node hold an item, and return whether the item exists, as far as can be told.

        A failure goes into `faults`. An item that no longer exists is no fault.
        """
        self.faults.pop(item, None)
        fault = NODE_FAILED
        for _ in range(ATTEMPTS):
            if self.node.fault:
                break
            try:
                self.node.client.keep(HOLD, Keep(source=source, name=item))
                return True
            except NotFound:
                return False
            except PreviewerError as error:
                fault = error.message
                self.node.probe()
        self.faults[item] = fault
        return True


@contextmanager
def holding(nodes: list[Node]) -> Iterator[list[Holding]]:
    """Yield an empty holding for each node, and release the nodes' holds before and after."""
    _release(nodes)
    try:
        yield [Holding(node) for node in nodes]
    finally:
        _release(nodes)


def hold_consistently(settings: Settings, holdings: list[Holding], database: Path) -> None:
    """Copy the database and hold the machines and snapshots, again until the two agree."""
    taken: dict[str, object] = {}
    for _ in range(ROUNDS):
        # A record is written before its machine is made, so the nodes are asked first.
        for each in holdings:
            _list_machines(each)
        with closing(copy_database(settings.state_dir, database)) as store:
            placements = {each.id: each for each in store.placements.all() if settings.fleet}
            versions: dict[str, object] = {
                each.id: (
                    each.status.revision,
                    store.deploys.ids(owner_id=each.id, status="running"),
                    store.checkpoints.ids(preview_id=each.id),
                    placements.get(each.id),
                )
                for each in store.previews.all(gone=False)
            }
            orphans = _orphans(holdings, store, placements)
            placements |= orphans
            versions |= {id: (each.member_id, each.generation) for id, each in orphans.items()}
            for each in holdings:
                each.machines &= versions.keys()
                _hold_snapshots(each, store)
            if not (changed := [id for id in versions if taken.get(id) != versions[id]]):
                return
        for id in changed:
            _hold_machine(holdings, placements.get(id) or Placement(id=id, member_id=LOCAL))
            taken[id] = versions[id]
    raise Conflict("Previews kept changing during the backup.", "Try again at a quieter time.")


def _hold_snapshots(holding: Holding, store: Store) -> None:
    if holding.node.fault:
        return
    try:
        listed = {
            each.id: each.created_at
            for each in holding.node.client.snapshots()
            if not (each.template or each.id.startswith(BACKUP_PREFIX))
        }
        for id, why in _damage(holding, "snapshots").items():
            holding.unlisted = why
            listed |= {id: _UNKNOWN} if id in claimed_snapshots(store) else {}
    except PreviewerError as error:
        holding.unlisted = error.message
        holding.node.probe()
        listed = {id: holding.snapshots.get(id, _UNKNOWN) for id in claimed_snapshots(store)}
    for id, created_at in listed.items():
        if holding.snapshots.get(id) != created_at and not holding.node.fault:
            holding.snapshots.pop(id, None)
            if holding.keep(id, f"snapshots/{id}"):
                holding.snapshots[id] = created_at


def _hold_machine(holdings: list[Holding], placement: Placement) -> None:
    """Hold a machine on its node.

    A machine that has no member yet, as on a single host, may be on any node.
    """
    id = placement.id
    for each in holdings:
        each.machines.discard(id)
    known = [each.node.id for each in holdings]
    if (member := placement.member_id) is not None and not (member in known if member else known):
        holdings.append(Holding(Node.unknown(member, placement.id)))
    for each in sorted(holdings, key=lambda each: each.node.fault is not None):
        may_have_it = placement.member_id in (LOCAL, each.node.id)
        if may_have_it and each.keep(local_id(id, placement.generation), f"machines/{id}"):
            each.machines.add(id)
            return


def _damage(holding: Holding, kind: str) -> dict[str, str]:
    """Return by id why each record of this kind was left out of the node's last list."""
    damaged, folder = holding.node.client.info().damaged.items(), f"{kind}/"
    return {item.removeprefix(folder): why for item, why in damaged if item.startswith(folder)}


def _list_machines(holding: Holding) -> None:
    holding.unlisted = None
    if not holding.node.fault:
        try:
            holding.listed = [each.id for each in holding.node.client.machines()]
            holding.unlisted = next(iter(_damage(holding, "machines").values()), None)
        except PreviewerError as error:
            holding.unlisted = error.message
            holding.node.probe()


def _orphans(
    holdings: list[Holding], store: Store, placements: dict[str, Placement]
) -> dict[str, Placement]:
    """Return where each orphaned machine is. Of several copies, the placed or newest counts."""
    known = {*store.previews.ids(), *store.builders.ids()}
    placed = {(id, each.generation, each.member_id) for id, each in placements.items()}
    copies = [(*split_id(local), each.node.id) for each in holdings for local in each.listed]
    return {
        id: Placement(id=id, member_id=node, generation=generation)
        for id, generation, node in sorted(copies, key=lambda copy: (copy in placed, copy))
        if not (id in known or is_scratch(id))
    }


def _release(nodes: list[Node]) -> None:
    for node in nodes:
        with suppress(PreviewerError):
            if not node.fault:
                node.client.release(HOLD)
