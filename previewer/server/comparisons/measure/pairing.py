"""Which table and column afterwards is which from before. Pure.

Names come first. What is left is paired by its number or its values, and so counts as renamed.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from previewer.server.comparisons.measure.survey import (
    TELLING_WIDTH,
    Column,
    Database,
    Side,
    Survey,
    Table,
)
from previewer.server.source.migrations.names import words_of

T = TypeVar("T", Column, Table)

# The most renamed candidates that one table is held against.
MAX_CANDIDATES = 50
_FILLERS = {"id", "at", "on", "is", "has", "new", "old", "tmp", "temp"}
_KEY_WORDS = {"id", "pk", "uuid", "guid", "uid", "rowid"}


@dataclass(eq=False)
class ColumnPair:
    table: "TablePair" = field(repr=False)
    before: Column | None
    after: Column | None

    def on(self, side: Side) -> Column:
        return _either(self.before if side == "before" else self.after, None)

    @property
    def name(self) -> str:
        return _either(self.after, self.before).name

    @property
    def is_intact(self) -> bool:
        """Whether each row is known to have the value that it had."""
        return bool(self.before and self.after and has_same(self.before, self.after))

    @property
    def is_retyped(self) -> bool:
        return bool(self.before and self.after and self.before.type != self.after.type)

    @property
    def may_have_lost(self) -> bool:
        had = self.before and self.before.values and not self.before.derived
        return bool(had and self.table.is_comparable and not self.is_intact)

    @property
    def may_have_gained(self) -> bool:
        has = self.after and self.after.values and not self.after.derived
        # A history gains every value that is overwritten, which does not make that harmless.
        own = self.table.after and self.table.after.role == "data"
        return bool(has and own and self.table.is_comparable and not self.is_intact)


@dataclass(eq=False)
class TablePair:
    database: tuple[str, str]
    before: Table | None
    after: Table | None
    columns: list[ColumnPair] = field(default_factory=list)

    def on(self, side: Side) -> Table:
        return _either(self.before if side == "before" else self.after, None)

    def rows(self, side: Side) -> int:
        table = self.before if side == "before" else self.after
        return table.rows if table else 0

    @property
    def name(self) -> str:
        return _either(self.after, self.before).name

    @property
    def sides(self) -> list[Table]:
        return [each for each in (self.before, self.after) if each]

    @cached_property
    def is_comparable(self) -> bool:
        """Whether its values were read on each side, and are understood."""
        return all(
            each.role in ("data", "history") and all(column.sums for column in each.columns)
            for each in self.sides
        )

    def named(self, side: Side, names: Iterable[str]) -> list[ColumnPair]:
        """Return the columns that have these names on one side, or none if any is missing."""
        by_name = self._by_name[side]
        found = [by_name.get(name) for name in names]
        return [each for each in found if each] if all(found) else []

    def key(self, side: Side) -> list[ColumnPair]:
        table = self.before if side == "before" else self.after
        return self.named(side, table.key) if table else []

    @cached_property
    def surrogate(self) -> ColumnPair | None:
        """The key from before, if it only tells rows apart and says nothing of them."""
        if len(key := self.key("before")) != 1:
            return None
        column = key[0].on("before")
        is_named_so = bool(_KEY_WORDS.intersection(words_of(column.name)[-1:]))
        return key[0] if column.serial or column.kind == "uuid" or is_named_so else None

    @cached_property
    def _by_name(self) -> dict[Side, dict[str, ColumnPair]]:
        return {
            "before": {each.before.name: each for each in self.columns if each.before},
            "after": {each.after.name: each for each in self.columns if each.after},
        }


@dataclass(frozen=True)
class DatabasePair:
    engine: str
    name: str
    before: Database | None
    after: Database | None
    tables: list[TablePair]


def are_named_alike(old: Column, new: Column) -> bool:
    """Whether one name is the other with more words, as `price_cents` is `price`."""
    was, now = (set(words_of(each.name)) - _FILLERS for each in (old, new))
    return bool(was and now) and (was <= now or now <= was)


def is_default_of_flag(old: Column, new: Column) -> bool:
    """Whether `new` has one value throughout, which may equal a small one of `old` by chance."""
    if not (old.sums and new.sums and new.sums.uniform) or old.is_telling:
        return False
    if not old.sums.uniform:
        return new.values >= old.values
    is_flag = old.sums.width < (8 if old.values > 1 else TELLING_WIDTH)
    return is_flag and not are_named_alike(old, new)


def has_same(old: Column, new: Column) -> bool:
    return bool(old.sums and new.sums and old.sums.row_digest == new.sums.row_digest)


def pair_databases(before: Survey, after: Survey) -> list[DatabasePair]:
    old, new = ({(d.engine, d.name): d for d in each.databases} for each in (before, after))
    # A server that did not answer stands for all the databases that the other side lists.
    silent = {each.engine for each in (*old.values(), *new.values()) if each.unreadable}
    pairs = []
    for key in sorted(old.keys() | new.keys()):
        sides = old.get(key), new.get(key)
        if any(each.unreadable if each else key[0] in silent for each in sides):
            pairs.append(DatabasePair(*key, None, None, []))
        elif any(each and each.tables for each in sides):
            was, now = (each.tables if each else [] for each in sides)
            tables = _pair(was, now, _marks_of_table, _is_renamed_table)
            pairs.append(DatabasePair(*key, *sides, [_pair_table(key, *each) for each in tables]))
    return pairs


def _pair_table(database: tuple[str, str], old: Table | None, new: Table | None) -> TablePair:
    table = TablePair(database, old, new)
    was, now = (each.columns if each else [] for each in (old, new))
    places = {id(column): place for each in (was, now) for place, column in enumerate(each)}
    numbered = bool(old and new and old.id and old.id == new.id)

    # A column that has another's place in a key of several is that one, whatever rows have gone.
    in_key = {
        id(column): (side.key.index(column.name), column.type)
        for side in (old, new)
        if side and len(side.key) > 1 and not numbered
        for column in side.columns
        if column.name in side.key
    }

    def marks(column: Column) -> list[Hashable]:
        own = ("id", column.id) if numbered else in_key.get(id(column))
        return [*([own] if own else []), column.sums and column.sums.digest]

    def is_renamed(before: Column, after: Column) -> bool:
        if numbered and before.id == after.id:
            return True
        if id(before) in in_key and in_key[id(before)] == in_key.get(id(after)):
            return True
        if not (before.sums and after.sums) or after.derived != before.derived:
            return False
        if not has_same(before, after):
            # Under other keys, it can be known only by its values as a whole.
            return before.is_telling and before.sums.digest == after.sums.digest
        # Any two empty columns are alike, and so are two flags that were never set.
        telling = before.values and not (before.sums.uniform and before.sums.width < 8)
        in_place = (places[id(before)], before.type) == (places[id(after)], after.type)
        return bool(telling) or (in_place and not numbered) or are_named_alike(before, after)

    table.columns = [ColumnPair(table, *each) for each in _pair(was, now, marks, is_renamed)]
    return table


def _digests(table: Table, *, keys: bool) -> set[int]:
    chosen = (each for each in table.columns if keys or each.name not in table.key)
    return {each.sums.digest for each in chosen if each.sums and each.values}


def _marks_of_table(table: Table) -> list[Hashable]:
    names = tuple(each.name for each in table.columns)
    digests = sorted(_digests(table, keys=False) or _digests(table, keys=True))
    return [*([table.id] if table.id else []), *digests, names]


def _is_renamed_table(old: Table, new: Table) -> bool:
    if old.role != new.role:
        return False
    if old.id and old.id == new.id:
        return True
    if old.rows != new.rows:
        return False
    if not (was := _digests(old, keys=True)):
        return [each.name for each in old.columns] == [each.name for each in new.columns]
    now, content = _digests(new, keys=True), _digests(old, keys=False)
    if content <= now and any(each.is_telling for each in old.columns if each.name not in old.key):
        return True
    # Two tables of as many rows may well have the same ids.
    return was == now or len(was & now) >= max(2, len(was) / 2)


def _pair(
    old: Sequence[T],
    new: Sequence[T],
    marks: Callable[[T], list[Hashable]],
    is_renamed: Callable[[T, T], bool],
) -> list[tuple[T | None, T | None]]:
    """Pair by name, and then by `is_renamed` among those that share one of their `marks`."""
    by_name, names = {each.name: each for each in new}, {each.name for each in old}
    added = {each.name: each for each in new if each.name not in names}
    marked = defaultdict[Hashable, list[T]](list)
    for each in added.values():
        for mark in marks(each):
            marked[mark].append(each)
    pairs: list[tuple[T | None, T | None]] = []
    for each in old:
        if (other := by_name.pop(each.name, None)) is None:
            alike = (one for mark in marks(each) for one in marked[mark][:MAX_CANDIDATES])
            other = next(
                (one for one in alike if one.name in added and is_renamed(each, one)), None
            )
            if other and added.pop(other.name):
                for mark in marks(other):
                    marked[mark].remove(other)
        pairs.append((each, other))
    return pairs + [(None, each) for each in added.values()]


def _either(first: T | None, second: T | None) -> T:
    found = first or second
    assert found
    return found
