"""Which row afterwards is which from before: by its key, or by what has stayed the same."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from previewer.server.comparisons.measure.arrays import (
    NULL,
    Hashes,
    Places,
    find,
    frequency,
    match,
    mix,
    mix_all,
    take,
)
from previewer.server.comparisons.measure.hashes import HashFiles
from previewer.server.comparisons.measure.pairing import ColumnPair, TablePair
from previewer.server.comparisons.measure.survey import SIDES

# The most columns that are each tried alone, for rows that nothing else has matched.
MAX_SINGLES = 8


@dataclass
class Rows:
    # For each old row, its place afterwards.
    to: Places
    # For each old row, a hash that only the rows which cannot be told from it share.
    identity: Hashes

    def identity_afterwards(self, count: int) -> Hashes:
        identity = mix(np.arange(count), np.full(count, -2))
        identity[self.to[self.to >= 0]] = self.identity[self.to >= 0]
        return identity


def align(
    files: HashFiles, table: TablePair, unsettled: Collection[ColumnPair], *, followed: bool
) -> Rows:
    """Match a table's rows. The `unsettled` columns refer to tables that are yet to be matched.

    `followed` says that references to the table have changed, as they do when its keys have.
    """
    common = [each for each in table.columns if each.before and each.after]
    keys = [key for side in SIDES if (key := table.key(side)) and set(key) <= set(common)]
    content = [each for each in common if each is not table.surrogate and each not in unsettled]
    read = [each for each in content if each in files]
    by_key = _Matching(files, table)
    for key in keys:
        by_key.add(key)
    if any(all(each.is_intact for each in key) for key in keys) and _is_anchored(content, keys):
        return by_key.rows
    if (
        keys
        and table.surrogate is None
        and by_key.rows.to.max(initial=-1) >= 0
        and len(keys[0]) == 1
    ):
        # A key that means something is not exchanged for another, unless every one of them is.
        return by_key.rows
    by_content = _Matching(files, table)
    by_content.add_by_content([*(keys[0] if keys else ()), *read], read)
    for key in keys:
        by_content.add(key)
    if not keys or (table.surrogate and table.surrogate.after is None):
        by_content.add_in_order()
    if not keys:
        return by_content.rows
    # A key that is lost counts as one value, so that a shuffled column is not taken for new keys.
    scored = [each for each in common if each in files and each not in unsettled]
    gain = by_content.score(scored) - by_key.score(scored)
    is_rekeyed = gain > 0 or (
        gain == 0 and followed and by_content.score(read) > by_key.score(read)
    )
    if not is_rekeyed and not read and table.rows("before") == table.rows("after"):
        by_key.add_in_order()
    return by_content.rows if is_rekeyed else by_key.rows


def _is_anchored(content: Sequence[ColumnPair], keys: Sequence[list[ColumnPair]]) -> bool:
    """Whether the rows that have the keys are known to be those that had them."""
    others = [each for each in content if not any(each in key for key in keys)]
    varied = [each for each in others if (sums := each.on("before").sums) and not sums.uniform]
    return not varied or any(each.is_intact for each in varied)


class _Matching:
    def __init__(self, files: HashFiles, table: TablePair) -> None:
        self._files = files
        self._free = np.ones(table.rows("after"), np.bool_)
        count = table.rows("before")
        self.rows = Rows(np.full(count, -1), mix(np.arange(count), np.full(count, -3)))

    def add(self, columns: Sequence[ColumnPair], *, unique: bool = False) -> None:
        """Match the rows that are left by these columns. With `unique`, leave twins."""
        old, new = np.flatnonzero(self.rows.to < 0), np.flatnonzero(self._free)
        if not (len(old) and len(new) and columns):
            return
        was, now = self._signatures(columns, old, new)
        if unique:
            alone = (frequency(was) == 1) & (was != mix(np.full(1, NULL))[0])
            old, was, single = old[alone], was[alone], frequency(now) == 1
            new, now = new[single], now[single]
        found = take(new, find(was, now) if unique else match(was, now))
        self._record(old[found >= 0], found[found >= 0], was[found >= 0])

    def add_by_content(self, whole: Sequence[ColumnPair], content: Sequence[ColumnPair]) -> None:
        self.add(whole)
        self.add(content)
        stable = list(self._stable(content))
        if any(each.on("before").is_telling for each in stable) or len(stable) > 1:
            self.add(stable)
        for each in [one for one in content if one.on("before").is_telling][:MAX_SINGLES]:
            self.add([each], unique=True)

    def add_in_order(self) -> None:
        """Match the rows that are left as they come, so that what differs counts as overwritten."""
        old, new = np.flatnonzero(self.rows.to < 0), np.flatnonzero(self._free)
        count = min(len(old), len(new))
        self._record(old[:count], new[:count], np.zeros(count, np.int64))

    def score(self, columns: Sequence[ColumnPair]) -> int:
        """Count the values that the matched rows have kept."""
        kept = 0
        for each in columns:
            old = self._files.values("before", each)
            kept += int(
                (old.present & old.equal(self._files.values("after", each)[self.rows.to])).sum()
            )
        return kept

    def _stable(self, columns: Sequence[ColumnPair]) -> Iterator[ColumnPair]:
        """Yield the columns in which the rows that are left have the values that they had."""
        old, new = np.flatnonzero(self.rows.to < 0), np.flatnonzero(self._free)
        for each in columns if len(old) and len(new) else ():
            if (match(*self._signatures([each], old, new)) >= 0).sum() == min(len(old), len(new)):
                yield each

    def _signatures(
        self, columns: Sequence[ColumnPair], old: Places, new: Places
    ) -> tuple[Hashes, Hashes]:
        was, now = [], []
        for each in columns:
            before, after = self._files.values("before", each), self._files.values("after", each)
            # Either form can be the one in which the two sides agree.
            by_meaning = not (before.is_plain and after.is_plain) and (
                (find(before.meaning, after.meaning) >= 0).sum()
                >= (find(before.raw, after.raw) >= 0).sum()
            )
            was.append((before.meaning if by_meaning else before.raw)[old])
            now.append((after.meaning if by_meaning else after.raw)[new])
        return mix_all(was, len(old)), mix_all(now, len(new))

    def _record(self, old: Places, new: Places, identity: Hashes) -> None:
        self.rows.to[old], self.rows.identity[old], self._free[new] = new, identity, False
