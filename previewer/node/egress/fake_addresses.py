"""The address that a guest is given for each name, which tells the proxy what name was dialled."""

import asyncio
import time
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

MAX_NAMES = 1024
REST_SECONDS = 0.02  # between writes of the file


class _Names(BaseModel):
    format: Literal[1] = 1
    issued: int = 0
    names: dict[str, int] = {}  # offsets into the network, least recently asked for first


class FakeAddresses:
    """A machine's table of names and fake addresses.

    A guest remembers the addresses, so snapshots keep the table's file.
    """

    def __init__(self, file: Path, network: IPv4Network) -> None:
        self.network = network
        self.file = file
        try:
            self._table = _Names.model_validate_json(file.read_bytes())
        except (FileNotFoundError, ValidationError):  # a running guest's copy is not synced
            self._table = _Names()
        self._by_offset = {offset: name for name, offset in self._table.names.items()}
        self._saved = self._table.issued
        self._saving: asyncio.Task[None] | None = None
        self._rested_at = 0.0

    async def address_of(self, name: str) -> IPv4Address:
        """Return the name's fake address, once it is saved for a snapshot or the next node."""
        names = self._table.names
        if (offset := names.pop(name, None)) is None:
            if len(names) >= MAX_NAMES:
                del self._by_offset[names.pop(next(iter(names)))]
            offset = self._unused_offset()
            self._by_offset[offset] = name
        names[name] = offset
        issued = self._table.issued
        while self._saved < issued:
            if not self._saving or self._saving.done():
                self._saving = asyncio.create_task(self._save())
            await asyncio.shield(self._saving)
        return self.network[offset]

    def name_of(self, address: IPv4Address) -> str | None:
        return self._by_offset.get(int(address) - int(self.network[0]))

    async def close(self) -> None:
        """Wait for a write in progress, since a restore may be about to replace the file."""
        if self._saving:
            await self._saving

    async def _save(self) -> None:
        """Write the table, once for all the names that have come since the last write."""
        await asyncio.sleep(self._rested_at - time.monotonic())
        issued, content = self._table.issued, self._table.model_dump_json()
        with suppress(OSError):  # on a full disk, names still work for as long as this node runs
            await asyncio.to_thread(self._write, content)
        self._saved, self._rested_at = issued, time.monotonic() + REST_SECONDS

    def _write(self, content: str) -> None:
        partial = self.file.with_suffix(".partial")
        partial.write_text(content)
        partial.rename(self.file)

    def _unused_offset(self) -> int:
        """Return the next free offset. Counting upwards delays the reuse of a forgotten address."""
        while True:
            offset = 1 + self._table.issued % (self.network.num_addresses - 2)
            self._table.issued += 1
            if offset not in self._by_offset:
                return offset
