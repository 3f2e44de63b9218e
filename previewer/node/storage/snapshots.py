"""The immutable folders that machines are cloned from and restored to."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from previewer.errors import NotFound
from previewer.node.locks import Locks
from previewer.node.storage import records
from previewer.node.storage.files import sync, sync_folder
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import SnapshotRecord
from previewer.protocol import Snapshot


class Snapshots:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._locks = Locks()

    def find(self, id: str) -> Snapshot | None:
        record = records.read(SnapshotRecord, self._pool.snapshots / id)
        return record.snapshot if record else None

    def get(self, id: str) -> Snapshot:
        if not (snapshot := self.find(id)):
            raise NotFound(f"There is no snapshot {id}.", "Choose another, or start afresh.")
        return snapshot

    def all(self) -> list[Snapshot]:
        found = (self.find(folder.name) for folder in sorted(self._pool.snapshots.iterdir()))
        return [snapshot for snapshot in found if snapshot]

    async def add(self, id: str, fill: Callable[[Path], Awaitable[Snapshot]]) -> Snapshot:
        """Publish the folder that `fill` fills, unless the snapshot exists."""
        async with self._locks[id]:
            if existing := self.find(id):
                return existing
            folder = self._pool.scratch()
            folder.mkdir()
            try:
                snapshot = await fill(folder)
                await asyncio.to_thread(self._publish, folder, snapshot)
            except Exception:
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
                raise
            return snapshot

    async def copy(self, id: str, target: Path) -> Snapshot:
        """Make `target` a private copy of the snapshot's contents."""
        async with self._locks[id]:
            snapshot = self.get(id)
            await asyncio.to_thread(records.copy_contents, self._pool.snapshots / id, target)
            return snapshot

    async def copy_whole(self, id: str, target: Path) -> None:
        async with self._locks[id]:
            self.get(id)
            await asyncio.to_thread(records.copy_whole, self._pool.snapshots / id, target)

    async def remove(self, id: str) -> None:
        async with self._locks[id]:
            await asyncio.to_thread(self._pool.discard, self._pool.snapshots / id)

    def _publish(self, folder: Path, snapshot: Snapshot) -> None:
        sync_folder(folder)
        SnapshotRecord(snapshot=snapshot).write(folder)
        folder.rename(self._pool.snapshots / snapshot.id)
        sync(self._pool.snapshots)
