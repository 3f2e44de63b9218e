"""Matching every table's rows, and reading each reference as the row that it leads to.

Where keys have changed, the numbers in a reference say nothing. So each is translated into the
identity of its parent row, which is the same on both sides, and is then compared like any value.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from previewer.server.comparisons.measure.arrays import (
    NULL,
    Hashes,
    Places,
    find,
    frequency,
    match,
    mix,
    take,
)
from previewer.server.comparisons.measure.hashes import HashFiles
from previewer.server.comparisons.measure.pairing import ColumnPair, TablePair
from previewer.server.comparisons.measure.references import Link
from previewer.server.comparisons.measure.rows import Rows, align
from previewer.server.comparisons.measure.survey import SIDES, Side

# The most tables with new keys that are tried as the parent of a column with no link.
MAX_GUESSES = 20


class Relations:
    def __init__(
        self, files: HashFiles, tables: Sequence[TablePair], links: Sequence[Link]
    ) -> None:
        self._files = files
        self._from = defaultdict[TablePair, list[Link]](list)
        self._to = defaultdict[TablePair, list[Link]](list)
        for link in links:
            if all(each in files for each in (*link.columns, *link.to)):
                self._from[link.child].append(link)
                self._to[link.parent].append(link)
        self.rows: dict[TablePair, Rows] = {}
        self.rekeyed: set[TablePair] = set()
        # The translated references, each with its parent.
        self.parents: dict[ColumnPair, TablePair] = {}
        self._translated: set[Link] = set()
        read = [each for each in tables if any(column in files for column in each.columns)]
        for table in self._parents_first(read):
            self._match(table)
        for table in read:
            self._translate_links(table)
        for table in read if self.rekeyed else ():
            self._guess_links(table)

    def astray(self, column: ColumnPair) -> int:
        """Count the references that went to their parent's twin, by the sizes of the families."""
        links = [each for each in self._from[column.table] if each in self._translated]
        own = {link.side: link for link in links if column in link.columns}
        if len(own) < 2:
            return 0
        to = self.rows[column.table].to
        old, new = self._files.values("before", column), self._files.values("after", column)[to]
        same = old.present & old.equal(new)
        was, now = self._targets(own["before"]), take(self._targets(own["after"]), to)
        families = (mix(old.raw[same], frequency(each[same])) for each in (was, now))
        return int((match(*families) < 0).sum())

    def _parents_first(self, tables: Sequence[TablePair]) -> Iterator[TablePair]:
        seen, wanted = set[TablePair](), set(tables)
        for root in tables:
            pending = [(root, False)]
            while pending:
                table, is_due = pending.pop()
                if is_due:
                    yield table
                elif table in wanted and table not in seen:
                    seen.add(table)
                    pending += [
                        (table, True),
                        *((each.parent, False) for each in self._from[table]),
                    ]

    def _match(self, table: TablePair) -> None:
        self._translate_links(table)
        later = [each for each in self._from[table] if each.parent not in self.rows]
        unsettled = {column for link in later for column in link.columns}
        followed = any(not column.is_intact for link in self._to[table] for column in link.columns)
        rows = self.rows[table] = align(self._files, table, unsettled, followed=followed)
        key = table.key("before")
        if not (key and (rows.to >= 0).any()):
            return
        if any(self._files.is_translated(each) for each in key):
            # Its key is a reference, and has followed its own parent.
            self.rekeyed.add(table)
        elif (own := table.surrogate) and table.key("after"):
            old, new = self._files.stored("before", own), self._files.stored("after", own)[rows.to]
            if not old.equal(new)[rows.to >= 0].all():
                self.rekeyed.add(table)
                self._files.translate("before", own, self._identity(table, "before"))
                for each in {own, *table.key("after")[:1]}:
                    if each.after and (each is own or each.before is None):
                        self._files.translate("after", each, self._identity(table, "after"))
        elif any(not each.is_intact and each.after for each in key):
            # References must also follow a key that means something, if its values change.
            self.rekeyed.add(table)

    def _translate_links(self, table: TablePair) -> None:
        links = [each for each in self._from[table] if each.parent in self.rows]
        for link in (each for each in links if each not in self._translated):
            other_targets = {each.to for each in links if each.parent is link.parent}
            if link.parent in self.rekeyed or len(other_targets) > 1:
                targets = self._targets(link)
                present = self._files.stored(link.side, link.columns[0]).present
                opposite = link.side == "after" and link.columns[0] in self.parents
                if (
                    link.declared or opposite or (targets[present] >= 0).mean() > 0.5
                    if present.any()
                    else False
                ):
                    self._translate(link, targets)

    def _guess_links(self, table: TablePair) -> None:
        """Translate a column that no constraint or name explains, if that explains it all."""
        parents = [
            each for each in self.rekeyed if each.surrogate and each.database == table.database
        ]
        for column in table.columns:
            if not (column.may_have_lost and column.after and column in self._files):
                continue
            for parent in sorted(parents, key=lambda each: each.name)[:MAX_GUESSES]:
                keys = [tuple(parent.key(side)) for side in SIDES]
                if self._files.is_translated(column) or len(keys[1]) != 1:
                    continue
                links = [
                    Link(side, (column,), key, False) for side, key in zip(SIDES, keys, strict=True)
                ]
                was, now = (
                    take(self._identity(parent, each.side), self._targets(each)) for each in links
                )
                to, present = self.rows[table].to, self._files.stored("before", column).present
                present &= to >= 0
                if present.any() and ((was != NULL) & (was == take(now, to)))[present].all():
                    for link in links:
                        self._from[table].append(link)
                        self._translate(link, self._targets(link))

    def _translate(self, link: Link, targets: Places) -> None:
        identity = take(self._identity(link.parent, link.side), targets)
        for column in link.columns:
            raw = self._files.stored(link.side, column).raw
            # A reference that leads nowhere stays what it is.
            self._files.translate(link.side, column, np.where(targets >= 0, identity, raw))
            self.parents[column] = link.parent
        self._translated.add(link)

    def _targets(self, link: Link) -> Places:
        """Return the parent row of each of the child's."""
        own, theirs = (
            [self._files.stored(link.side, each) for each in columns]
            for columns in (link.columns, link.to)
        )
        found = find(mix(*(each.raw for each in own)), mix(*(each.raw for each in theirs)))
        if (found < 0).any():
            meant = find(
                mix(*(each.meaning for each in own)), mix(*(each.meaning for each in theirs))
            )
            found = np.where(found >= 0, found, meant)
        return np.where(own[0].present, found, -1)

    def _identity(self, table: TablePair, side: Side) -> Hashes:
        rows = self.rows[table]
        identity = rows.identity if side == "before" else rows.identity_afterwards(table.rows(side))
        return mix(identity, np.full(len(identity), id(table)))
