"""Which columns must be compared value by value, and in which forms. Pure.

The surveys' sums settle most columns, and reading any other costs time in the guest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from previewer.server.comparisons.measure.pairing import ColumnPair, TablePair
from previewer.server.comparisons.measure.references import Link
from previewer.server.comparisons.measure.survey import SIDES, Column, Side

# The most values that are compared one by one, on both sides together.
MAX_VALUES = 20_000_000
_TIMES = ("timestamp", "instant")
_NUMBERS = ("integer", "decimal", "float", "single")
_TEXTS = ("text", "other")

Wanted = dict[ColumnPair, dict[Side, dict[str, object]]]


@dataclass(frozen=True)
class Plan:
    wanted: Wanted
    # The tables that would take the work over its limit.
    too_large: set[TablePair]


def plan_reading(tables: Sequence[TablePair], links: Sequence[Link]) -> Plan:
    columns = [each for table in tables for each in table.columns]
    losing = {each for each in columns if each.may_have_lost}
    gaining = {each for each in columns if each.may_have_gained}
    if not losing:
        return Plan({}, set())
    # With nowhere to have gone to, the values of a column with no rows left need no reading.
    chosen = {each for each in losing if gaining or (each.after and each.table.rows("after"))}
    chosen |= gaining
    may_move = bool(gaining) and len({each.table for each in chosen}) > 1
    involved = {each.table for each in chosen}
    for link in links:
        if _may_be_rekeyed(link.parent) or any(not each.is_intact for each in link.columns):
            if link.parent in involved or link.child in involved:
                chosen.update(link.columns, link.to)
        elif may_move and link.child in involved:
            chosen.update(link.columns)
    for table in {each.table for each in chosen}:
        keys = [table.key(side) for side in SIDES if table.rows(side)]
        chosen.update(*(keys if all(keys) else [table.columns]))
    too_large = _over_the_limit(chosen)
    forms = _Forms(losing, gaining)
    wanted: Wanted = {
        each: {side: forms.of(each, side) for side in SIDES if _has_rows(each, side)}
        for each in columns
        if each in chosen and each.table not in too_large
    }
    return Plan(wanted, too_large)


def _may_be_rekeyed(table: TablePair) -> bool:
    key = table.key("before")
    if not (table.rows("before") and table.rows("after")):
        return False
    if all(each.is_intact for each in key):
        # The same keys may belong to other rows now.
        content = [each for each in table.columns if each not in key and each.before and each.after]
        varied = [
            each
            for each in content
            if not (each.before and each.before.sums and each.before.sums.uniform)
        ]
        return bool(varied) and not any(each.is_intact for each in varied)
    return True


def _has_rows(column: ColumnPair, side: Side) -> bool:
    return bool(column.before if side == "before" else column.after) and column.table.rows(side) > 0


def _over_the_limit(columns: set[ColumnPair]) -> set[TablePair]:
    sizes = dict.fromkeys((each.table for each in columns), 0)
    for each in columns:
        sizes[each.table] += sum(each.table.rows(side) for side in SIDES if _has_rows(each, side))
    total, left_out = 0, set()
    for table in sorted(sizes, key=lambda each: (sizes[each], each.name)):
        if (total := total + sizes[table]) > MAX_VALUES:
            left_out.add(table)
    return left_out


class _Forms:
    def __init__(self, losing: set[ColumnPair], gaining: set[ColumnPair]) -> None:
        self._losing, self._gaining = losing, gaining
        self._added = {each.table for each in gaining if each.before is None}
        self._dropped = {each.table for each in losing if each.after is None}

    def of(self, column: ColumnPair, side: Side) -> dict[str, object]:
        own, changed = column.on(side), not column.is_intact
        # A value may have gone to a column of another type.
        may_cross = changed and bool(self._added or self._dropped) and bool(self._gaining)
        # In these, one value has several spellings within one type.
        is_loose = own.kind == "json" or (
            column.table.database[0] == "sqlite" and own.kind != "text"
        )
        in_place = changed and column.before is not None and column.after is not None
        return {
            "meaning": may_cross or column.is_retyped or (in_place and is_loose),
            "cut": _cut(column) if in_place and side == "before" else None,
            "recent": in_place and side == "after" and own.kind in _TIMES,
            "residue": in_place and own.kind in (*_TIMES, *_NUMBERS) and _is_wholly_there(column),
            "parts": self._parts(column, own) if changed else None,
        }

    def _parts(self, column: ColumnPair, own: Column) -> str | None:
        reshaped = column.table in self._added and column.table in self._dropped
        if own.kind == "json" or (own.kind in _TEXTS and own.sums and own.sums.documents):
            return "leaves"
        short = own.sums is not None and own.sums.width <= 200
        return "words" if own.kind in _TEXTS and reshaped and short else None


def _is_wholly_there(column: ColumnPair) -> bool:
    return column.on("before").values == column.on("after").values


def _cut(column: ColumnPair) -> dict[str, object] | None:
    """Return the limits to which the column's values may have been cut, if there are any."""
    old, new = column.on("before"), column.on("after")
    if not (old.sums and new.sums):
        return None
    length = min(new.sums.longest, new.length or new.sums.longest)
    is_text = new.kind in (*_TEXTS, "bytes")
    is_cut = 0 < length < old.sums.longest if is_text else column.is_retyped
    return {"kind": new.kind, "length": length, "scale": new.scale} if is_cut else None
