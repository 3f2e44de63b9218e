"""Masking a table's lines in batches, on every processor, with only a few batches in memory."""

import multiprocessing
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

from previewer.server.deploy.load_dump import Refused

from . import Json
from .engine import Engine
from .masks import Masks, Password, Unmaskable

BATCH_BYTES = 256 * 1024
MAX_WORKERS = 4


class _Masked(NamedTuple):
    text: str
    # For each password's column that has had a value: whether any was a hash of a known kind.
    recognised: dict[str, bool]


class TableMasker:
    def __init__(self, engine: Engine, masks: Masks, table: Json) -> None:
        self._name, self._null = table["name"], engine.null
        stored = (each for each in table["columns"] if not each["generated"])
        self._columns = [
            (place, each["name"], masks.of(each), engine.codec(each))
            for place, each in enumerate(stored)
            # The query itself gives NULL for the rule of that name.
            if each["rule"] not in ("keep", "null")
        ]
        self.rows = 0

    def batches(self, source: IO[bytes]) -> Iterator[str]:
        """Yield the masked lines, in texts that lack only their last line's end."""
        recognised: dict[str, bool] = {}
        for each in self._mask_all(self._read(source)):
            for name, is_known in each.recognised.items():
                recognised[name] = is_known or recognised.get(name, False)
            yield each.text
        for name in (each for each in recognised if not recognised[each]):
            raise Refused(
                f"{self._name}.{name} holds no hash of a known kind. "
                'Have the app hash a password, and write { constant = "THE HASH" }.'
            )

    def mask(self, text: str) -> _Masked:
        if not self._columns:
            return _Masked(text, {})
        rows, null, recognised = [line.split("\t") for line in text.split("\n")], self._null, {}
        for place, name, mask, (decode, encode) in self._columns:
            try:
                for row in rows:
                    if (field := row[place]) != null:
                        row[place] = encode(mask(decode(field)))
            except Unmaskable as error:
                raise Refused(f"{self._name}.{name} {error}") from None
            if isinstance(mask, Password) and (mask.known or mask.unknown):
                recognised[name] = mask.known
        return _Masked("\n".join(map("\t".join, rows)), recognised)

    def _read(self, source: IO[bytes]) -> Iterator[str]:
        while batch := source.read(BATCH_BYTES):
            batch += b"" if batch.endswith(b"\n") else source.readline()
            self.rows += batch.count(b"\n")
            yield batch[:-1].decode(errors="surrogateescape")

    def _mask_all(self, texts: Iterator[str]) -> Iterator[_Masked]:
        # Most tables are small, or have nothing to mask, and so never start a process.
        yield from map(self.mask, islice(texts, 2) if self._columns else texts)
        workers, pending = min(os.cpu_count() or 1, MAX_WORKERS), deque[Future[_Masked]]()
        # Masks cannot be pickled, but a process that is forked has them already.
        fork = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(workers, fork, partial(_inherited.append, self)) as pool:
            for text in texts:
                pending.append(pool.submit(_mask_in_worker, text))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            yield from (each.result() for each in pending)


_inherited: list[TableMasker] = []


def _mask_in_worker(text: str) -> _Masked:
    return _inherited[-1].mask(text)
