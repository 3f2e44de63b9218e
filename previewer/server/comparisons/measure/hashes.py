"""The hashes of the columns that matter, in scratch files. Only those in use are in memory."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from previewer.server.comparisons.db_reader.digests import FORMS, FRAME
from previewer.server.comparisons.measure.arrays import NULL, Hashes, Mask, Places, take
from previewer.server.comparisons.measure.pairing import ColumnPair
from previewer.server.comparisons.measure.survey import Ask, Side, Unmeasured

# The most parts of documents and texts, on both sides together.
MAX_PARTS = 20_000_000
# The form that takes the place of a key's or a reference's values. It says which row is meant.
_IDENTITY = "identity"


@dataclass(frozen=True)
class Values:
    """A column's values, each as it is printed and as what it means."""

    raw: Hashes
    meaning: Hashes

    def __getitem__(self, places: Places) -> "Values":
        return Values(
            raw := take(self.raw, places), raw if self.is_plain else take(self.meaning, places)
        )

    @property
    def is_plain(self) -> bool:
        return self.meaning is self.raw

    @property
    def present(self) -> Mask:
        mask: Mask = self.raw != NULL
        return mask

    def equal(self, other: "Values") -> Mask:
        mask: Mask = (self.raw == other.raw) | (self.meaning == other.meaning)
        return mask


class HashFiles:
    def __init__(
        self,
        folder: Path,
        wanted: Mapping[ColumnPair, Mapping[Side, Mapping[str, object]]],
        check: Callable[[], None],
    ) -> None:
        """`wanted` has the forms to ask of each column. `check` ends the work by raising."""
        self._folder = folder
        self._wanted = wanted
        self._check = check
        self._numbers = {column: number for number, column in enumerate(wanted)}
        self._sizes = Counter[tuple[Side, int, str]]()
        self._parts = 0

    def __contains__(self, column: ColumnPair) -> bool:
        return column in self._numbers

    def needs(self, side: Side) -> bool:
        return any(side in each for each in self._wanted.values())

    def load(self, side: Side, ask: Ask) -> None:
        """Ask one side for its hashes. A guest can forge them, so their number is checked."""
        wanted, rows, pending = [], {}, bytearray()
        for column, number in self._numbers.items():
            if side in self._wanted[column]:
                table, (engine, database) = column.table.on(side), column.table.database
                names = {"table": table.name, "name": column.on(side).name, "number": number}
                wanted.append(
                    {"engine": engine, "database": database, **names, **self._wanted[column][side]}
                )
                rows[number] = table.rows

        def receive(data: bytes) -> None:
            pending.extend(data)
            while len(pending) >= FRAME.size:
                number, form, count, null = FRAME.unpack_from(pending)
                if not (number in rows and 0 <= form < len(FORMS) and count >= 0):
                    raise _unsteady()
                self._check_room((side, number, FORMS[form]), count, rows[number])
                if len(pending) < (end := FRAME.size + 8 * count):
                    return
                hashes = np.frombuffer(pending[FRAME.size : end], np.int64)
                self._append((side, number, FORMS[form]), np.where(hashes == null, NULL, hashes))
                del pending[:end]

        if wanted:
            ask({"columns": wanted}, receive)
        for number, count in rows.items():
            sizes = [self._sizes[side, number, form] for form in FORMS]
            if sizes[0] != count or {*sizes[1:-3]} - {0, count} or len({*sizes[-3:]}) > 1:
                raise _unsteady()

    def values(self, side: Side, column: ColumnPair) -> Values:
        """Return the values, or for a translated key or reference, the rows that they mean."""
        if (identity := self.form(side, column, _IDENTITY)) is not None:
            return Values(identity, identity)
        return self.stored(side, column)

    def stored(self, side: Side, column: ColumnPair) -> Values:
        raw, meaning = (self.form(side, column, each) for each in ("raw", "meaning"))
        if raw is None:
            table = column.table.before if side == "before" else column.table.after
            raw = np.full(table.rows if table else 0, NULL)
        return Values(raw, raw if meaning is None else meaning)

    def parts(self, side: Side, column: ColumnPair) -> tuple[Places, Hashes, Hashes]:
        """Return the row, the path and the hash of each part of the column's values."""
        found = (self.form(side, column, each) for each in FORMS[-3:])
        rows, paths, parts = (np.empty(0, np.int64) if each is None else each for each in found)
        if len(rows) and not 0 <= rows.min() <= rows.max() < column.table.on(side).rows:
            raise _unsteady()
        return rows, paths, parts

    def form(self, side: Side, column: ColumnPair, form: str) -> Hashes | None:
        self._check()
        key = side, self._numbers.get(column, -1), form
        return np.fromfile(self._path(key), np.int64) if self._sizes[key] else None

    def translate(self, side: Side, column: ColumnPair, identities: Hashes) -> None:
        self._path(key := (side, self._numbers[column], _IDENTITY)).unlink(missing_ok=True)
        self._sizes[key] = 0
        self._append(key, identities)

    def is_translated(self, column: ColumnPair) -> bool:
        number = self._numbers.get(column, -1)
        return bool(
            self._sizes["before", number, _IDENTITY] + self._sizes["after", number, _IDENTITY]
        )

    def _check_room(self, key: tuple[Side, int, str], count: int, rows: int) -> None:
        if key[2] not in FORMS[-3:]:
            if self._sizes[key] + count > rows:
                raise _unsteady()
        elif self._parts + count > 3 * MAX_PARTS:
            raise Unmeasured(f"The documents and texts that changed have over {MAX_PARTS:,} parts.")

    def _append(self, key: tuple[Side, int, str], hashes: Hashes) -> None:
        self._sizes[key] += len(hashes)
        self._parts += len(hashes) if key[2] in FORMS[-3:] else 0
        try:
            with self._path(key).open("ab") as file:
                file.write(hashes.tobytes())
        except OSError as error:
            raise Unmeasured(f"The server could not keep the hashes: {error.strerror}.") from error

    def _path(self, key: tuple[Side, int, str]) -> Path:
        return self._folder / "-".join(map(str, key))


def _unsteady() -> Unmeasured:
    return Unmeasured("Its rows changed while they were read.")
