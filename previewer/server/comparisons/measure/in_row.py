"""What became of the values of a table's surviving rows, within those rows."""

import re
from collections.abc import Iterator

import numpy as np

from previewer.server.comparisons.measure.account import Account
from previewer.server.comparisons.measure.arrays import (
    BLANK,
    NULL,
    Hashes,
    Mask,
    Places,
    is_in,
    merged,
    mix,
    take,
)
from previewer.server.comparisons.measure.hashes import HashFiles, Values
from previewer.server.comparisons.measure.pairing import (
    ColumnPair,
    TablePair,
    are_named_alike,
    has_same,
    is_default_of_flag,
)
from previewer.server.comparisons.measure.survey import SIDES

# The most columns of its own table in which one column's values are looked for.
MAX_TARGETS = 64
_STAMP = re.compile("updated|modified|changed|edited|mtime", re.IGNORECASE)


class InRow:
    def __init__(self, files: HashFiles, table: TablePair, to: Places) -> None:
        self._files = files
        self._table = table
        self._to = to
        self._targets = [each for each in table.columns if each.may_have_gained and each in files]

    def open_account(self, column: ColumnPair) -> Account:
        """Return a column's account, with the values that are still in their place settled."""
        old, new = self._old(column), self._new(column)
        same = old.equal(new)
        before, after = column.on("before"), column.after
        if after and before.kind == after.kind == "text" and not self._files.is_translated(column):
            # Between texts, the spelling is the value.
            same = old.raw == new.raw
        account = Account(old.present & ~same)
        if after and account.gone.any():
            account.keep(self._has_grown(column))
            if before.kind == after.kind == "enum":
                was, now = np.array(before.labels, np.int64), np.array(after.labels, np.int64)
                # A label was renamed if the type has lost the old one and gained the new one.
                apart = new.present & ~self._is_merged(old, new)
                account.keep(apart & ~is_in(old.raw, now) & ~is_in(new.raw, was))
            if after.stamped:
                account.keep(self._is_recent(column))
        return account

    def find_moves(self, column: ColumnPair, account: Account) -> None:
        """Settle the values that another column of their row has gained."""
        old, before = self._old(column), column.on("before")
        for target in self._others(column):
            if not account.gone.any():
                return
            new, was = self._new(target), self._old(target)
            found = account.gone & ~new.equal(was) & (old.equal(new) | self._is_leaf(old, target))
            if not (found.any() and self._is_no_chance(column, target, found, account.gone)):
                continue
            if account.is_chance(found, new.present & ~new.equal(was)):
                continue
            if column.after and target.before and was.present[found].any() and before.values:
                account.convert(found, "swapped", target)
            else:
                account.keep(found, target)

    def find_conversions(self, column: ColumnPair, account: Account) -> None:
        """Settle the values that may live on in another form. This comes after every move."""
        if account.misplaced or (column in self._files and self._files.is_translated(column)):
            return
        steps = (
            self._settle_retyped,
            self._settle_small,
            self._settle_rewritten,
            self._settle_parts,
            self._settle_replaced,
        )
        for step in steps:
            if (account.gone & (self._to >= 0)).any():
                step(column, account)

    def close_account(self, column: ColumnPair, account: Account) -> None:
        """Count whatever is left as lost, by its cause."""
        if column.after is None:
            account.lose(account.gone, "dropped")
            return
        account.lose(self._to < 0, "deleted")
        account.lose(~self._new(column).present, "nulled")
        if self._files.is_translated(column):
            account.lose(account.gone, "repointed")
        account.lose(self._is_cut(column), "truncated")
        account.lose(account.gone, "overwritten")

    def _settle_retyped(self, column: ColumnPair, account: Account) -> None:
        old, new = self._old(column), self._new(column)
        before, after = column.on("before"), column.after
        if after is None or not (changed := account.gone & new.present).any():
            return
        apart = changed & ~self._is_merged(old, new)
        if before.kind != after.kind or (column.is_retyped and before.kind == "other"):
            # A cast that kept most values, or cut them, is understood. So it has spoilt the rest.
            kept = old.present & ~account.gone
            is_understood = _distinct(old.raw[kept]) > max(1, _distinct(old.raw[changed]))
            is_cut = 2 * (changed & self._is_cut(column)).sum() >= changed.sum()
            if not (is_cut or (is_understood and "other" not in (before.kind, after.kind))):
                account.convert(apart, "retyped")

    def _settle_rewritten(self, column: ColumnPair, account: Account) -> None:
        """Settle a column that was rewritten by a rule which can be undone."""
        old, new = self._old(column), self._new(column)
        changed = account.gone & new.present
        if column.after is None or not changed.any() or self._is_merged(old, new)[changed].any():
            return
        was, now = (self._files.form(side, column, "residue") for side in SIDES)
        kept = old.raw[old.present & ~account.gone]
        if was is not None and now is not None:
            # Only zero is the same in every unit.
            if (was == take(now, self._to))[changed].all() and _distinct(kept) <= 1:
                account.convert(changed, "rescaled")
        elif column.after.kind in ("text", "enum") and not self._is_cut(column)[changed].any():
            # Each label of several rows has become, in all of them, one that no row had.
            labels, renamed = old.raw[changed], new.raw[changed]
            is_whole = not is_in(labels, kept).any() and not merged(renamed, labels).any()
            is_shared = len(labels) >= 2 * _distinct(labels) and _distinct(old.raw) > 1
            if is_whole and is_shared and not is_in(renamed, old.raw).any():
                account.convert(changed, "relabelled")

    def _settle_small(self, column: ColumnPair, account: Account) -> None:
        """Settle empty text that became NULL or was filled in, and times set at each save."""
        if column.after is None:
            return
        blank = (self._old(column).raw == BLANK) & (self._to >= 0)
        account.convert(blank & ~self._new(column).present, "blanked")
        if not (account.gone & (self._to >= 0) & ~blank).any():
            account.convert(blank, "filled")
        if _STAMP.search(column.name):
            for other in self._others(column):
                written = ~self._old(other).equal(self._new(other))
                account.convert(written & self._is_recent(column), "stamped")

    def _settle_parts(self, column: ColumnPair, account: Account) -> None:
        """Settle the values all of whose parts are among those that their row has gained."""
        rows, _, parts = self._files.parts("before", column)
        rows, parts = rows[parts != BLANK], parts[parts != BLANK]
        whole = np.flatnonzero(np.bincount(rows, minlength=len(self._to)) == 0)
        rows, parts = np.append(rows, whole), np.append(parts, self._old(column).meaning[whole])
        found, used = np.zeros(len(rows), np.bool_), []
        asked = mix(self._to[rows], parts)
        for target in [
            *([column] if column.after and self._is_document(column) else []),
            *self._others(column),
        ]:
            own_rows, _, own_parts = self._files.parts("after", target)
            meanings = self._files.values("after", target).meaning
            # A plain value that is only equal to another has been judged as a move already.
            held = mix(
                np.append(own_rows, np.arange(len(meanings))), np.append(own_parts, meanings)
            )
            gained = ~self._old(target).equal(self._new(target))
            if (here := account.gone[rows] & gained[rows] & is_in(asked, held)).any():
                found |= here
                used += [target] if len(own_rows) or len(whole) < len(self._to) else []
        complete = np.bincount(rows[~found], minlength=len(self._to)) == 0
        if used and (
            column.on("before").is_telling or complete[account.gone & (self._to >= 0)].all()
        ):
            account.convert(complete, "reshaped")
            account.moved_to += [
                each
                for each in used
                if each is not column and each not in account.moved_to and complete.any()
            ]

    def _settle_replaced(self, column: ColumnPair, account: Account) -> None:
        """Settle a dropped column's values if another tells them apart, or had them all along."""
        before, old = column.on("before"), self._old(column)
        if column.after is not None:
            return
        alive = account.gone & (self._to >= 0)
        for target in (each for each in self._others(column) if each.before is None):
            new = self._new(target)
            is_faithful = new.present[alive].all() and not self._is_merged(old, new)[alive].any()
            # Where values repeat, the same pattern of repeats in a new column is no accident.
            repeats = 1 < _distinct(old.raw[alive]) == _distinct(new.raw[alive]) <= alive.sum() // 4
            if is_faithful and (repeats or are_named_alike(before, target.on("after"))):
                account.convert(alive, "retyped", target)
                return
        if twin := duplicate_of(column):
            account.convert(alive, "duplicated", twin)

    def _is_no_chance(
        self, column: ColumnPair, target: ColumnPair, found: Mask, gone: Mask
    ) -> bool:
        before = column.on("before")
        if before.is_telling or self._files.is_translated(column):
            return True
        if is_default_of_flag(before, target.on("after")) and not self._is_document(target):
            return False
        alive = gone & (self._to >= 0)
        # Or the target has nothing in these rows but their values, and several different ones.
        filled = alive & self._new(target).present
        is_partial_copy = (found == filled).all() and _distinct(self._old(column).raw[found]) > 1
        return bool((found == alive).all() or is_partial_copy)

    def _has_grown(self, column: ColumnPair) -> Mask:
        """Return the rows whose document still has every leaf that it had, in its place."""
        rows, paths, parts = self._files.parts("before", column)
        grown = np.zeros(len(self._to), np.bool_)
        grown[rows[parts == BLANK]] = self._is_document(column)
        if grown.any():
            held = mix(*self._files.parts("after", column))
            grown[rows[~is_in(mix(self._to[rows], paths, parts), held)]] = False
        return grown

    def _is_leaf(self, old: Values, target: ColumnPair) -> Mask:
        if not self._is_document(target):
            return np.zeros(len(self._to), np.bool_)
        rows, _, parts = self._files.parts("after", target)
        was_rows, _, were = self._files.parts("before", target)
        had = is_in(mix(np.arange(len(self._to)), old.meaning), mix(was_rows, were))
        return is_in(mix(self._to, old.meaning), mix(rows, parts)) & ~had

    def _is_document(self, column: ColumnPair) -> bool:
        after = column.on("after")
        return after.kind == "json" or bool(after.sums and after.sums.documents)

    def _is_cut(self, column: ColumnPair) -> Mask:
        new, cut = self._new(column), np.zeros(len(self._to), np.bool_)
        for form in ("cut", "other_cut"):
            if (hashes := self._files.form("before", column, form)) is not None:
                cut |= (hashes == new.raw) | (hashes == new.meaning)
        return cut

    def _is_recent(self, column: ColumnPair) -> Mask:
        recent = self._files.form("after", column, "recent")
        return np.zeros(len(self._to), np.bool_) if recent is None else take(recent, self._to) == 1

    def _is_merged(self, old: Values, new: Values) -> Mask:
        both, mask = old.present & new.present, np.zeros(len(self._to), np.bool_)
        mask[both] = merged(old.meaning[both], new.meaning[both])
        return mask

    def _others(self, column: ColumnPair) -> Iterator[ColumnPair]:
        ordered = sorted(self._targets, key=lambda each: each.before is not None)
        return (each for each in ordered[:MAX_TARGETS] if each is not column)

    def _old(self, column: ColumnPair) -> Values:
        return self._files.values("before", column)

    def _new(self, column: ColumnPair) -> Values:
        """Return the values afterwards, in the order of the old rows."""
        return self._files.values("after", column)[self._to]


def duplicate_of(column: ColumnPair) -> ColumnPair | None:
    """Return another column of the table that has, in every row, the value that this one had."""
    before, key = column.on("before"), column.table.key("after")
    for other in column.table.columns:
        after = other.after
        if after is None or other in key or after.derived or not has_same(before, after):
            continue
        if before.is_telling or are_named_alike(before, after):
            return other
    return None


def _distinct(values: Hashes) -> int:
    return len(np.unique(values[values != NULL]))
