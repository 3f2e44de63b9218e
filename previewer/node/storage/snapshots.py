"""The immutable folders that machines are cloned from and restored to."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

from previewer.common.errors import NotFound
from previewer.common.protocol import Snapshot
from previewer.node.locks import Locks
from previewer.node.storage import records
from previewer.node.storage.damage import list_sound
from previewer.node.storage.files import sync, sync_folder
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import SnapshotRecord


class Snapshots:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._locks = Locks()

    def find(self, id: str) -> Snapshot | None:
        record = records.read(SnapshotRecord, self._pool.snapshots / id)
        return record.snapshot if record else None

    def get(self, id: str) -> Snapshot:
        return self._record(id).snapshot

    def all(self) -> list[Snapshot]:
        return [
            each.snapshot
            for _, each in list_sound(self._pool, SnapshotRecord, self._pool.snapshots)
        ]

    async def add(self, id: str, fill: Callable[[Path], Awaitable[SnapshotRecord]]) -> Snapshot:
        """Publish the folder that `fill` fills, unless the snapshot exists."""
        async with self._locks[id]:
            if existing := self.find(id):
                return existing
            folder = self._pool.scratch()
            folder.mkdir()
            try:
                record = await fill(folder)
                await asyncio.to_thread(self._publish, folder, record)
            except Exception:
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
                raise
            return record.snapshot

    async def copy(
        self, id: str, target: Path, shared: Callable[[Snapshot], Collection[str]]
    ) -> SnapshotRecord:
        """Make `target` a copy of the snapshot's contents, private but for the `shared` files."""
        async with self._locks[id]:
            record, source = self._record(id), self._pool.snapshots / id
            await asyncio.to_thread(records.copy_contents, source, target, shared(record.snapshot))
            return record

    async def link(self, id: str, target: Path) -> None:
        """Hard-link the snapshot's files into `target`.

        They never change, so the links are a copy.
        """
        async with self._locks[id]:
            self.get(id)
            shutil.copytree(self._pool.snapshots / id, target, copy_function=os.link)

    async def duplicate(self, source: str, id: str) -> Snapshot:
        """Copy a snapshot under another id, so that each can be removed without the other."""

        async def fill(folder: Path) -> SnapshotRecord:
            folder.rmdir()
            await self.link(source, folder)
            record = records.read(SnapshotRecord, folder)
            assert record
            snapshot = record.snapshot.model_copy(update={"id": id, "parent": source})
            return record.model_copy(update={"snapshot": snapshot})

        return self.get(id) if id == source else await self.add(id, fill)

    async def remove(self, id: str) -> None:
        async with self._locks[id]:
            await asyncio.to_thread(self._pool.discard, self._pool.snapshots / id)

    def _record(self, id: str) -> SnapshotRecord:
        if not (record := records.read(SnapshotRecord, self._pool.snapshots / id)):
            raise NotFound(f"There is no snapshot {id}.", "Choose another, or start afresh.")
        return record

    def _publish(self, folder: Path, record: SnapshotRecord) -> None:
        sync_folder(folder)
        record.write(folder)
        folder.rename(self._pool.snapshots / record.snapshot.id)
        sync(self._pool.snapshots)
