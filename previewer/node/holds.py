"""Copies of snapshots and machines that stay as they are while a move or a backup reads them.

A hold takes no room of its own, but keeps blocks from being freed. So it ends with the node, or
after a day.
"""

import asyncio
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from previewer.common.errors import Damaged, NotFound
from previewer.common.protocol import Export, Hold, Keep
from previewer.node.machines import Machines
from previewer.node.storage import archives, records
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import MachineRecord, SnapshotRecord
from previewer.node.storage.snapshots import Snapshots

LIFE_SECONDS = 24 * 3600


class Holds:
    def __init__(self, pool: Pool, snapshots: Snapshots, machines: Machines) -> None:
        self._pool = pool
        self._snapshots = snapshots
        self._machines = machines
        self._folders: defaultdict[str, Path] = defaultdict(pool.scratch)
        self._faults: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def get(self, id: str) -> Hold:
        folder = self._folders.get(id)
        images = [each.name for each in folder.glob("images/*")] if folder else []
        return Hold(images=sorted(images), faults=self._faults.get(id, {}))

    async def keep(self, id: str, keep: Keep) -> None:
        """Add a copy and its image to the hold, in place of any copy with this name."""
        target = self._folders[id] / keep.name
        target.parent.mkdir(parents=True, exist_ok=True)
        await asyncio.to_thread(self._pool.discard, target)
        record: MachineRecord | SnapshotRecord | None
        try:
            if keep.name.startswith("machines/"):
                await self._machines.copy_whole(keep.source, target, at_rest=keep.at_rest)
                record = records.read(MachineRecord, target)
            else:
                await self._snapshots.link(keep.source, target)
                record = records.read(SnapshotRecord, target)
        except Exception:
            await asyncio.to_thread(self._pool.discard, target)
            raise
        if record and record.image:
            self._link(id, f"images/{record.image.hash}")

    async def export(self, id: str, export: Export) -> Iterator[bytes]:
        if id not in self._folders:
            raise NotFound(f"The hold {id} has ended, perhaps with the node.", "Try again.")
        folder, had = self._folders[id], [f"images/{each}" for each in export.has.images]
        for snapshot_id, created_at in export.has.snapshots.items():
            # An id can be used again, and each node makes its own templates.
            with suppress(Damaged):
                if (own := self._snapshots.find(snapshot_id)) and own.created_at == created_at:
                    had.append(f"snapshots/{snapshot_id}")
        return archives.pack(
            {item: folder / item for item in export.items},
            {item: folder / item for item in had if self._link(id, item)},
            self._faults[id],
        )

    async def release(self, id: str) -> None:
        self._faults.pop(id, None)
        if folder := self._folders.pop(id, None):
            await asyncio.to_thread(self._pool.discard, folder)

    async def collect(self) -> None:
        """Release the holds that have not changed for a day."""
        for id, folder in list(self._folders.items()):
            if folder.exists() and folder.stat().st_mtime < time.time() - LIFE_SECONDS:
                await self.release(id)

    def _link(self, id: str, item: str) -> bool:
        """Link an item of the pool into the hold, and return whether the hold now has it."""
        target = self._folders[id] / item
        try:
            if not target.exists():
                shutil.copytree(self._pool.root / item, target, copy_function=os.link)
        except OSError:  # it is gone, or going, and half a folder must not pass for all of it
            shutil.rmtree(target, ignore_errors=True)
        return target.exists()
