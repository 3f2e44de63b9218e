"""Which columns refer to which tables' rows, as declared or as their names suggest. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from previewer.server.comparisons.measure.pairing import ColumnPair, TablePair
from previewer.server.comparisons.measure.survey import SIDES, Side
from previewer.server.source.migrations.names import words_of


@dataclass(frozen=True)
class Link:
    """A foreign key on one side."""

    side: Side
    columns: tuple[ColumnPair, ...]
    to: tuple[ColumnPair, ...]
    # False if only the column's name says so. Its values must then bear that out.
    declared: bool = True

    @property
    def child(self) -> TablePair:
        return self.columns[0].table

    @property
    def parent(self) -> TablePair:
        return self.to[0].table


def links_in(tables: Sequence[TablePair]) -> list[Link]:
    """Return the links between comparable tables, on both sides."""
    tables = [each for each in tables if each.is_comparable]
    links = [link for side in SIDES for link in _declared(tables, side)]
    for side in SIDES:
        covered = {column for link in links if link.side == side for column in link.columns}
        found = (*_carried_over(links, side), *_suggested(tables, side))
        for link in found:
            if covered.isdisjoint(link.columns):
                links.append(link)
                covered.update(link.columns)
    return links


def _on(tables: Sequence[TablePair], side: Side) -> list[TablePair]:
    return [each for each in tables if (each.before if side == "before" else each.after)]


def _declared(tables: Sequence[TablePair], side: Side) -> Iterator[Link]:
    by_name = {(each.database, each.on(side).name): each for each in _on(tables, side)}
    for table in by_name.values():
        for each in table.on(side).references:
            parent = by_name.get((table.database, each.table))
            own, to = table.named(side, each.columns), parent.named(side, each.to) if parent else []
            if own and len(own) == len(to):
                yield Link(side, tuple(own), tuple(to))


def _carried_over(links: Sequence[Link], side: Side) -> list[Link]:
    """Return the other side's links on this one, since a migration may drop or add a constraint."""

    def exist(columns: Sequence[ColumnPair]) -> bool:
        return all(each.before if side == "before" else each.after for each in columns)

    found = []
    for link in (each for each in links if each.side != side and exist(each.columns)):
        to = link.to if exist(link.to) else tuple(link.parent.key(side))
        if len(to) == len(link.columns):
            found.append(Link(side, link.columns, to, link.declared and side == "after"))
    return found


def _suggested(tables: Sequence[TablePair], side: Side) -> Iterator[Link]:
    """Yield a link for each column such as `user_id` that has one table such as `app_users`."""
    keys = defaultdict[tuple[object, ...], list[ColumnPair]](list)
    for table in _on(tables, side):
        name = words_of(table.on(side).name.rpartition(".")[2])
        for start in range(len(name)) if len(key := table.key(side)) == 1 else ():
            keys[table.database, _singular(name[start:]), start > 0] += key
    for column in (each for table in _on(tables, side) for each in table.columns):
        own = column.before if side == "before" else column.after
        *stem, last = (words_of(own.name) if own else []) or [""]
        if last in ("id", "uuid") and stem:
            parent = (column.table.database, _singular(stem))
            if len(to := keys.get((*parent, False)) or keys.get((*parent, True), [])) == 1:
                yield from [Link(side, (column,), (to[0],), False)] if to[0] is not column else []


def _singular(name: Sequence[str]) -> str:
    """Return a stem that a noun shares with its plural."""
    return re.sub("(ies|y|s?es|e|s+)$", "", "".join(name))
