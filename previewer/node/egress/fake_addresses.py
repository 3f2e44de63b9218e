"""The address that a guest is given for each name. By it the proxy knows which name was dialled."""

from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

MAX_NAMES = 1024


class _Names(BaseModel):
    format: Literal[1] = 1
    issued: int = 0
    names: dict[str, int] = {}  # offsets into the network, least recently asked for first


class FakeAddresses:
    """A machine's names. A guest remembers their addresses, so snapshots keep this file."""

    def __init__(self, file: Path, network: IPv4Network) -> None:
        self.network = network
        self._file = file
        try:
            self._table = _Names.model_validate_json(file.read_bytes())
        except (FileNotFoundError, ValidationError):  # a running guest's copy is not synced
            self._table = _Names()

    def address_of(self, name: str) -> IPv4Address:
        names = self._table.names
        if name in names:
            names[name] = names.pop(name)
        else:
            if len(names) >= MAX_NAMES:
                del names[next(iter(names))]
            names[name] = self._unused_offset()
            partial = self._file.with_suffix(".partial")
            partial.write_text(self._table.model_dump_json())
            partial.rename(self._file)
        return self.network[names[name]]

    def name_of(self, address: IPv4Address) -> str | None:
        wanted = int(address) - int(self.network[0])
        return next((name for name, offset in self._table.names.items() if offset == wanted), None)

    def _unused_offset(self) -> int:
        """Counts upwards, so that a forgotten address does not soon mean another name."""
        taken = set(self._table.names.values())
        while True:
            offset = 1 + self._table.issued % (self.network.num_addresses - 2)
            self._table.issued += 1
            if offset not in taken:
                return offset
