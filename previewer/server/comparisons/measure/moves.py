"""Finding values that have left their table in another one, and whether they kept their rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from previewer.server.comparisons.measure.account import Account
from previewer.server.comparisons.measure.arrays import NULL, Hashes, Mask, find, is_in, match, mix
from previewer.server.comparisons.measure.hashes import HashFiles, Values
from previewer.server.comparisons.measure.pairing import (
    ColumnPair,
    TablePair,
    are_named_alike,
    is_default_of_flag,
)
from previewer.server.comparisons.measure.references import Link
from previewer.server.comparisons.measure.rows import Rows
from previewer.server.comparisons.measure.survey import Side

# These keep the work linear. A column's values are looked up by a sample, each among so many
# columns, and then sought in the best of those, through so many columns that may tie two rows.
SAMPLE, MAX_HOLDERS, MAX_TARGETS, MAX_TIES = 200, 32, 4, 6
# The share of the rows that a tie joins in which it must lead to the very value, and the number of
# rows in which small values must agree for that to be no chance.
FAITHFUL, MIN_PATTERN = 0.9, 20


class Moves:
    def __init__(
        self, files: HashFiles, rows: Mapping[TablePair, Rows], links: Sequence[Link]
    ) -> None:
        self._files = files
        self._rows = rows
        self._parents = {(each, link.side): link.parent for link in links for each in link.columns}
        self._related = {frozenset((link.child, link.parent)) for link in links}
        gaining = [each for table in rows for each in table.columns if each.may_have_gained]
        # A column that is new is likelier to be where values went.
        self._targets = sorted(
            (each for each in gaining if each in files), key=lambda each: bool(each.before)
        )
        self._index: tuple[Hashes, Hashes] | None = None

    def settle(self, table: TablePair, accounts: Mapping[ColumnPair, Account]) -> None:
        """Settle the table's values that another table has gained."""
        if all(each.table is table for each in self._targets):
            return
        # For each other table, the rows of this one that are known to have arrived there.
        arrived: dict[TablePair, Mask] = {}
        sources = [each for each in accounts if each is not table.surrogate]
        for column in sorted(sources, key=lambda each: not each.on("before").is_telling):
            account = accounts[column]
            targets = self._candidates(column, account.gone, arrived)
            strays = [(self._follow(column, account, each, arrived), each) for each in targets]
            for rows, target in strays:
                if rows is not None and not account.misplaced:
                    account.convert(rows, "unlinked", target)
        if (key := table.surrogate) and key in accounts and arrived:
            self._settle_key(key, accounts, arrived)

    def _follow(
        self,
        column: ColumnPair,
        account: Account,
        target: ColumnPair,
        arrived: dict[TablePair, Mask],
    ) -> Mask | None:
        """Keep the values that a tie leads to. Return those that the target has with no tie."""
        before, after = column.on("before"), target.on("after")
        old, new = self._files.values("before", column), self._gained(target)
        held = account.gone & _is_among(old, new)
        if not held.any() or (after.serial and not are_named_alike(before, after)):
            return None
        if is_default_of_flag(before, after):
            return None
        known = arrived.get(target.table, np.zeros_like(held))
        sure, likely = np.zeros_like(held), np.zeros_like(held)
        for own, theirs, is_declared, names_rows in self._ties(column, target):
            joined = account.gone & (own != NULL) & is_in(own, theirs[new.present])
            # Where a tie repeats on both sides, one row must not vouch for many.
            is_loose = not (_is_unique(own) or _is_unique(theirs[new.present]))
            tied = joined & _is_among(_tied(own, old), _tied(theirs, new), singly=is_loose)
            # A tie that leads to other values in many rows leads to these by chance.
            if tied.sum() < FAITHFUL * joined.sum():
                continue
            is_flag = before.sums is not None and before.sums.uniform
            is_sure = is_declared and (not is_flag or are_named_alike(before, after))
            is_likely = before.is_telling and (2 * tied.sum() > held.sum() or is_declared)
            if not (
                is_sure or is_likely or (tied.sum() == joined.sum() >= MIN_PATTERN and not is_flag)
            ):
                tied &= known
            # Each tie may be NULL in other rows. Small values would agree through one or another.
            if names_rows or (before.is_telling and not is_loose):
                sure |= tied
            else:
                likely = max(likely, tied, key=np.count_nonzero)
            if ((sure | likely) == held).all():
                break
        if account.is_chance(best := sure | likely, new.present):
            best &= known
        if account.keep(best, target):
            arrived[target.table] = known = known | best
        if not (held := held & account.gone).any() or best.any():
            return None
        if frozenset((column.table, target.table)) in self._related:
            account.misplaced |= (
                2 * int(held.sum()) > int(account.gone.sum()) and not known[held].all()
            )
            return None
        # A few labels that rows share can be anywhere, and say nothing without their rows.
        is_varied = 2 * len(np.unique(old.raw)) > before.values and not account.is_chance(
            held, new.present
        )
        is_whole = before.kind != "integer" or (held == account.gone).all()
        return held if before.is_telling and is_varied and is_whole else None

    def _ties(
        self, column: ColumnPair, target: ColumnPair
    ) -> Iterator[tuple[Hashes, Hashes, bool, bool]]:
        """Yield pairs of columns, one in each table, whose equal values would tie a row to a row.

        The third item says whether a key, a reference or a common name speaks for the pair, and
        the fourth whether it also names one row.
        """
        source, to = column.table, self._rows[column.table].to
        theirs = self._likely_ties(target.table, "after", target)
        ours: list[tuple[ColumnPair, Side]] = [
            (each, "before") for each in self._likely_ties(source, "before", column)
        ]
        ours += [
            (each, "after")
            for each in self._likely_ties(source, "after", None)
            if each.may_have_gained
        ]
        ties, weak, decided = [], [], np.zeros(len(to), np.bool_)
        for own, side in ours:
            for other in theirs:
                refers = (
                    self._parents.get((other, "after")) is source and own in source.key(side)
                ) or (
                    self._parents.get((own, side)) is target.table
                    and other in target.table.key("after")
                )
                is_namesake = (
                    own.name == other.name
                    and not (target.table.before and other.is_intact)
                    and self._names_a_row(own, side)
                )
                ties.append((refers, refers or is_namesake, own, side, other))
        for refers, is_declared, own, side, other in sorted(
            ties, key=lambda t: (not t[0], not t[1])
        ):
            values = self._files.values(side, own)
            values = values[to] if side == "after" else values
            held = self._files.values("after", other)
            use_meaning = not (values.is_plain or held.is_plain)
            mine, yours = (each.meaning if use_meaning else each.raw for each in (values, held))
            is_shared = is_in(mine[mine != NULL][:: 1 + len(mine) // SAMPLE], yours).any()
            if not (is_shared or (len(mine) > SAMPLE and is_declared)):
                continue
            # Numbers may be the same in two tables by chance.
            if refers or (is_declared and own.on(side).kind != "integer" and _is_unique(mine)):
                decided |= mine != NULL
                yield mine, yours, True, True
            else:
                weak.append((mine, yours, is_declared))
        # Once it is known which row is which, repeated values that agree in another way mislead.
        decided &= not _is_unique(self._files.values("before", column).raw)
        for mine, yours, is_declared in chain(weak, self._whole_rows(column, target)):
            yield np.where(decided, NULL, mine), yours, is_declared, False

    def _whole_rows(
        self, column: ColumnPair, target: ColumnPair
    ) -> Iterator[tuple[Hashes, Hashes, bool]]:
        """Yield the tie of all the other columns, if the target's table has them all by name."""
        theirs = {each.name: each for each in target.table.columns if each.after}
        ours = [each for each in column.table.columns if each.before and each is not column]
        if ours and column.name == target.name and all(each.name in theirs for each in ours):
            mine, yours = np.zeros((2, 1), np.int64)
            for each in ours:
                mine = mix(self._files.values("before", each).raw, mine)
                yours = mix(self._files.values("after", theirs[each.name]).raw, yours)
            yield mine, yours, True

    def _names_a_row(self, column: ColumnPair, side: Side) -> bool:
        is_key = column in column.table.key(side) or (column, side) in self._parents
        return is_key or column.on(side).is_telling

    def _likely_ties(
        self, table: TablePair, side: Side, besides: ColumnPair | None
    ) -> list[ColumnPair]:
        def tells_rows_apart(column: ColumnPair) -> bool:
            own = column.before if side == "before" else column.after
            return bool(
                own
                and own.sums
                and own.values
                and (own.values == 1 or not own.sums.uniform or (column, side) in self._parents)
            )

        key = table.key(side)
        usable = (each for each in table.columns if each in self._files and each is not besides)
        ranked = sorted(
            usable, key=lambda each: (each not in key, (each, side) not in self._parents)
        )
        return list(islice(filter(tells_rows_apart, ranked), MAX_TIES))

    def _settle_key(
        self,
        key: ColumnPair,
        accounts: Mapping[ColumnPair, Account],
        arrived: Mapping[TablePair, Mask],
    ) -> None:
        """Keep the key of each row that has arrived elsewhere whole, even if under a new key."""
        old = self._files.values("before", key)
        whole = np.logical_or.reduce([*arrived.values()])
        for table in arrived:
            for each in table.columns:
                if each.name == key.name and each.may_have_gained:
                    accounts[key].keep(_is_among(old, self._gained(each)), each)
        for column, account in accounts.items():
            whole = whole & ~account.gone if column is not key else whole
        accounts[key].keep(whole)

    def _candidates(
        self, column: ColumnPair, gone: Mask, arrived: Mapping[TablePair, Mask]
    ) -> list[ColumnPair]:
        if not gone.any():
            return []
        old, (values, holders) = self._files.values("before", column), self._lookup()
        step = 1 + int(gone.sum()) // SAMPLE
        sample = np.unique(np.append(old.raw[gone][::step], old.meaning[gone][::step]))
        starts, ends = np.searchsorted(values, sample), np.searchsorted(values, sample, "right")
        spans = zip(starts, np.minimum(ends, starts + MAX_HOLDERS), strict=True)
        hits = Counter(self._targets[each] for start, end in spans for each in holders[start:end])

        def rank(target: ColumnPair) -> tuple[bool, bool, int]:
            alike = are_named_alike(column.on("before"), target.on("after"))
            return target.table in arrived, alike, hits[target]

        others = (each for each in hits if each.table is not column.table)
        return sorted(others, key=rank, reverse=True)[:MAX_TARGETS]

    def _lookup(self) -> tuple[Hashes, Hashes]:
        """Return every gained value in order, and the number of the column that has each."""
        if self._index is None:
            gained = map(self._gained, self._targets)
            each = [np.unique(np.append(one.raw, one.meaning)) for one in gained]
            values = np.concatenate(each)
            order = np.argsort(values, kind="stable")
            self._index = values[order], np.repeat(np.arange(len(each)), [*map(len, each)])[order]
        return self._index

    def _gained(self, column: ColumnPair) -> Values:
        """Return the values afterwards, with NULL for those that their rows had before."""
        new, to = self._files.values("after", column), self._rows[column.table].to
        places = np.arange(len(new.raw))
        places[to[(to >= 0) & self._files.values("before", column).equal(new[to])]] = -1
        return new[places]


def _tied(tie: Hashes, values: Values) -> Values:
    return Values(raw := mix(tie, values.raw), raw if values.is_plain else mix(tie, values.meaning))


def _is_among(old: Values, new: Values, *, singly: bool = False) -> Mask:
    """Return the old values that are among the new. With `singly`, each new one counts once."""
    locate = match if singly else find
    found: Mask = locate(old.raw, new.raw) >= 0
    return (
        found if old.is_plain and new.is_plain else found | (locate(old.meaning, new.meaning) >= 0)
    )


def _is_unique(values: Hashes) -> bool:
    """Whether nearly every value differs from the others, as the times of rows do."""
    present = values[values != NULL]
    return len(np.unique(present)) >= FAITHFUL * len(present)
