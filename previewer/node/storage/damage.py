"""Records that cannot be read. Lists leave them out, so that one bad file harms only its own."""

import logging
from pathlib import Path

from previewer.common.errors import Damaged
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import MachineRecord, R, SnapshotRecord, read_each

log = logging.getLogger(__name__)


def find_damage(pool: Pool) -> list[Damaged]:
    found = (*read_each(MachineRecord, pool.machines), *read_each(SnapshotRecord, pool.snapshots))
    return [each for _, each in found if isinstance(each, Damaged)]


def list_sound(pool: Pool, kind: type[R], parent: Path) -> list[tuple[Path, R]]:
    """Return each folder whose record can be read, and note the others in `pool.damaged`."""
    found = list(read_each(kind, parent))
    reasons = {
        f"{parent.name}/{folder.name}": each.message
        for folder, each in found
        if isinstance(each, Damaged)
    }
    for item in reasons.keys() - pool.damaged.get(parent, {}).keys():
        log.error("a record cannot be read", extra={"reason": reasons[item]})
    pool.damaged[parent] = reasons
    return [(folder, each) for folder, each in found if not isinstance(each, Damaged)]
