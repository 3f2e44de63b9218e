"""Finding the records that cannot be read."""

from previewer.common.errors import Damaged
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import MachineRecord, SnapshotRecord, read_each


def find_damage(pool: Pool) -> list[Damaged]:
    found = (*read_each(MachineRecord, pool.machines), *read_each(SnapshotRecord, pool.snapshots))
    return [each for _, each in found if isinstance(each, Damaged)]
