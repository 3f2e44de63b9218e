"""Masking a table's lines in batches, so that memory does not grow with its rows."""

from collections.abc import Iterator
from typing import IO

from previewer.server.deploy.load_dump import Refused

from . import Json, has_mask, stored_columns
from .engine import Engine
from .masks import Masks, Password, Unmaskable

BATCH_BYTES = 256 * 1024


class TableMasker:
    def __init__(self, engine: Engine, masks: Masks, table: Json) -> None:
        self._name, self._null = table["name"], engine.null
        self._columns = [
            (place, each["name"], masks.of(each), engine.codec(each))
            for place, each in enumerate(stored_columns(table))
            if has_mask(each)
        ]
        self.rows = 0

    def batches(self, source: IO[bytes]) -> Iterator[str]:
        """Yield the masked lines, in texts that lack only their last line's end."""
        while batch := source.read(BATCH_BYTES):
            batch += b"" if batch.endswith(b"\n") else source.readline()
            self.rows += batch.count(b"\n")
            text = batch[:-1].decode(errors="surrogateescape")
            yield self._mask(text) if self._columns else text
        for _, name, mask, _ in self._columns:
            if isinstance(mask, Password) and mask.unknown and not mask.known:
                raise Refused(
                    f"{self._name}.{name} holds no hash of a known kind. "
                    'Have the app hash a password, and write { constant = "THE HASH" }.'
                )

    def _mask(self, text: str) -> str:
        rows, null = [line.split("\t") for line in text.split("\n")], self._null
        for place, name, mask, (decode, encode) in self._columns:
            try:
                for row in rows:
                    if (field := row[place]) != null:
                        row[place] = encode(mask(decode(field)))
            except Unmaskable as error:
                raise Refused(f"{self._name}.{name} {error}") from None
        return "\n".join(map("\t".join, rows))
