"""Values as hashes. Python's own `hash` is SipHash, keyed by PYTHONHASHSEED, and is quick."""

import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, repeat
from operator import xor
from struct import Struct
from typing import Any

from .database import Database, Sums, Table

# A column's number, its form's, a count, and the hash of NULL. That many hashes follow.
FRAME = Struct("=qqqq")
# The first six have a hash for each row, in one order for all of a table's columns. The last three
# have one for each part of a value: its row's number, its path and itself.
FORMS = ("raw", "meaning", "cut", "other_cut", "recent", "residue", "part_row", "part_path", "part")
# A time counts as recent within this of the guest's clock. Time zones differ by up to a day.
RECENT_SECONDS = 2 * 86400
_MASK = 2**63 - 1


class _Sums:
    values = length = longest = digest = row_digest = sample = 0
    documents = False

    def add(self, keys: Sequence[int], values: Sequence[bytes], null: bytes) -> None:
        # A pair's own hash is nearly the sum of its members', and would often miss a shuffle.
        self.row_digest += sum(map(xor, keys, map(hash, values)))
        if (
            present := list(compress(values, map(null.__ne__, values)))
            if null in values
            else values
        ):
            lengths = list(map(len, present))
            self.values += len(present)
            self.length += sum(lengths)
            self.longest = max(self.longest, max(lengths))
            self.digest += sum(map(hash, present))
            self.sample = hash(present[0])
            self.documents |= any(each[:1] in (b"{", b"[") for each in present[:20])


def summarize(database: Database, table: Table) -> tuple[int, list[Sums]]:
    """Return its number of rows, and each column's sums. With no key, a row's place is one."""
    if computed := database.summarize(table):
        return computed
    rows, sums = 0, [_Sums() for _ in table["columns"]]
    places = [[each["name"] for each in table["columns"]].index(key) for key in table["key"]]
    for batch in database.read(table, table["columns"]):
        members = [batch[each] for each in places] or [
            [b"%d" % each for each in range(rows, rows + len(batch[0]))]
        ]
        # With the tab, a key's hash is not that of its own value.
        keys = list(map(hash, map(b"\t".join, zip(*members, repeat(b""), strict=False))))
        rows += len(keys)
        for each, values in zip(sums, batch, strict=True):
            each.add(keys, values, database.null)
    return rows, [
        {
            "values": each.values,
            "width": each.length // (each.values or 1),
            "longest": each.longest,
            "uniform": each.digest == each.values * each.sample,
            "documents": each.documents,
            "digest": each.digest & _MASK,
            "row_digest": each.row_digest & _MASK,
        }
        for each in sums
    ]


def frames(database: Database, table: Table, wanted: Sequence[dict[str, Any]]) -> Iterator[bytes]:
    """Yield the hashes of the wanted columns, each in the forms that it asks for."""
    by_name, null, first_row = {each["name"]: each for each in table["columns"]}, database.null, 0
    columns = [by_name[each["name"]] for each in wanted]
    for batch in database.read(table, columns):
        for asked, column, printed in zip(wanted, columns, batch, strict=True):
            values = database.decode(column, printed)
            for form, hashes in _forms(asked, column["kind"], values, null, first_row):
                packed = array("q", hashes)
                head = FRAME.pack(asked["number"], FORMS.index(form), len(packed), hash(null))
                yield head + packed.tobytes()
        first_row += len(batch[0])


def _forms(
    asked: dict[str, Any], kind: str, values: Sequence[bytes], null: bytes, first_row: int
) -> Iterator[tuple[str, Iterable[int]]]:
    yield "raw", map(hash, values)
    if asked["recent"]:
        since, until = (_clock(each * RECENT_SECONDS) for each in (-1, 1))
        yield "recent", (since <= each <= until for each in values)
    if not (asked["meaning"] or asked["cut"] or asked["residue"] or asked["parts"]):
        return
    # Its own imports are slow under emulation, and most comparisons need none of it.
    from . import meanings

    forms = {"meaning": meanings.meaning_in(kind)} if asked["meaning"] else {}
    forms |= {"residue": meanings.residue_in(kind)} if asked["residue"] else {}
    cuts = meanings.cuts_for(kind, asked["cut"]) if asked["cut"] else ()
    for name, form in (*forms.items(), *zip(("cut", "other_cut"), cuts, strict=False)):
        yield name, [hash(each if each == null else form(each)) for each in values]
    if asked["parts"]:
        parts = [
            (row, hash(path), hash(part))
            for row, value in enumerate(values, first_row)
            if value != null
            for path, part in meanings.parts_of(value, words=asked["parts"] == "words")
        ]
        yield from zip(FORMS[-3:], zip(*parts, strict=True), strict=False)


def _clock(offset: int) -> bytes:
    return time.strftime("%Y-%m-%d %H", time.gmtime(time.time() + offset)).encode()
