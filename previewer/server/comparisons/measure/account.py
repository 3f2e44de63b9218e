"""The account of one column's old values, as their fates are settled one by one."""

from collections import Counter
from dataclasses import dataclass, field

from previewer.server.comparisons.measure.arrays import Mask
from previewer.server.comparisons.measure.pairing import ColumnPair

FEW = 2


@dataclass
class Account:
    # The rows whose value is not yet accounted for. What is left at the end is lost.
    gone: Mask
    lost: Counter[str] = field(default_factory=Counter)
    converted: Counter[str] = field(default_factory=Counter)
    moved_to: list[ColumnPair] = field(default_factory=list)
    # Whether the values are in a related table under other rows, so that nothing excuses them.
    misplaced: bool = False

    def is_chance(self, found: Mask, offered: Mask) -> bool:
        """Whether the values found are a few among many, both here and where they were found."""
        count = int(found.sum())
        return count <= FEW and FEW * count < min(int(self.gone.sum()), int(offered.sum()))

    def keep(self, rows: Mask, target: ColumnPair | None = None) -> int:
        """Settle those of the rows that are open, and return how many they are."""
        count = int((self.gone & rows).sum())
        self.gone = self.gone & ~rows
        if count and target and target not in self.moved_to:
            self.moved_to.append(target)
        return count

    def convert(self, rows: Mask, how: str, target: ColumnPair | None = None) -> None:
        self.converted += Counter({how: self.keep(rows, target)})

    def lose(self, rows: Mask, how: str) -> None:
        self.lost += Counter({how: self.keep(rows)})
