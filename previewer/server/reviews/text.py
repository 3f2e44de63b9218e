"""The lines of a page's text that a commit has changed, without those that vary by themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

# How much of a long line is shown before its first change.
CONTEXT = 80
# These bound the work on a page's text: the words that a line is split into, and how many lines
# further on its edited form is looked for.
WORDS, WINDOW = 60, 5

Lines = Sequence[str]


@dataclass
class TextChange:
    # The numbers of the lines that have changed, on the base and on the commit.
    removed: list[int] = field(default_factory=list)
    added: list[int] = field(default_factory=list)
    # The numbers of the lines that vary on each side, so that their pixels say nothing.
    varying: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))
    diff: list[str] = field(default_factory=list)


class _Side:
    """One side's first capture, and what its second shows to vary."""

    def __init__(self, first: Lines, second: Lines) -> None:
        self.lines, self.seen, self.later = first, {*first, *second}, set(second) - set(first)
        # By line, the numbers of the words that vary in a line which is otherwise steady.
        self.slots: dict[int, set[int]] = {}
        self.random: set[int] = set()
        for own, other in _differences(first, second):
            for index, twin in zip(own, other if len(own) == len(other) else (), strict=False):
                if _is_similar(words := _words(first[index]), twins := _words(second[twin])):
                    self.slots[index] = {
                        at for span, _ in _differences(words, twins) for at in span
                    }
            self.random |= set(own) - self.slots.keys()
        self.shuffles = not {first[at] for at in self.random}.isdisjoint(second)


def compare_text(before: tuple[Lines, Lines], after: tuple[Lines, Lines]) -> TextChange:
    """Compare two captures of the base with two of the commit."""
    old, new = _Side(*before), _Side(*after)
    change = TextChange(varying=({*old.slots, *old.random}, {*new.slots, *new.random}))
    for went, came in _differences(old.lines, new.lines):
        removed, added = _steady_part(old, went, new, came)
        change.removed += removed
        change.added += added
        change.varying[0].update(set(went) - set(removed))
        change.varying[1].update(set(came) - set(added))
        change.diff += _diff([old.lines[at] for at in removed], [new.lines[at] for at in added])
    return change


def _steady_part(old: _Side, went: range, new: _Side, came: range) -> tuple[list[int], list[int]]:
    """Return those of some differing lines that chance cannot explain."""
    # A list in random order has the same lines elsewhere.
    shuffles = old.shuffles or new.shuffles
    in_new, in_old = (new.seen, old.seen) if shuffles else (new.later, old.later)
    removed = [at for at in went if old.lines[at] not in in_new and at not in old.random]
    added = [at for at in came if new.lines[at] not in in_old and at not in new.random]
    has_random = not (old.random.isdisjoint(went) and new.random.isdisjoint(came))
    if not has_random and old.slots.keys().isdisjoint(went) and new.slots.keys().isdisjoint(came):
        return removed, added
    pairs, unpaired = [], list(added)
    for at in removed:
        words, near = _words(old.lines[at]), unpaired[:WINDOW]
        twin = next((each for each in near if _is_similar(words, _words(new.lines[each]))), None)
        if twin is not None:
            pairs.append((at, twin))
            unpaired.remove(twin)
    edits = [pair for pair in pairs if _has_steady_edit(old, new, *pair)]
    lone = set(removed) - {at for at, _ in pairs} - old.slots.keys()
    lone_added = set(unpaired) - new.slots.keys()
    if has_random and len(lone) != len(lone_added):
        # Beside random lines, one that only one side has twice may be so by chance.
        lone, lone_added = set(), set()
    return sorted({at for at, _ in edits} | lone), sorted({at for _, at in edits} | lone_added)


def _words(line: str) -> list[str]:
    return line.split(maxsplit=WORDS)


def _has_steady_edit(old: _Side, new: _Side, at: int, twin: int) -> bool:
    slots, twin_slots = old.slots.get(at, set()), new.slots.get(twin, set())
    edits = _differences(_words(old.lines[at]), _words(new.lines[twin]))
    return any(slots.isdisjoint(went) and twin_slots.isdisjoint(came) for went, came in edits)


def _differences(one: Lines, other: Lines) -> Iterator[tuple[range, range]]:
    for tag, start, end, other_start, other_end in SequenceMatcher(None, one, other).get_opcodes():
        if tag != "equal":
            yield range(start, end), range(other_start, other_end)


def _is_similar(words: Lines, others: Lines) -> bool:
    return SequenceMatcher(None, words, others).ratio() >= 0.5


def _diff(removed: Lines, added: Lines) -> list[str]:
    """Return the lines with their signs. A long edited line begins shortly before its change."""
    if len(removed) == len(added):
        # The cut is between words, or it could leave part of a secret unmasked.
        cuts = [
            one.rfind(" ", 0, max(0, _shared_start(one, other) - CONTEXT)) + 1
            for one, other in zip(removed, added, strict=True)
        ]
        removed, added = (
            [f"…{line[cut:]}" if cut else line for line, cut in zip(side, cuts, strict=True)]
            for side in (removed, added)
        )
    return [*(f"- {each}" for each in removed), *(f"+ {each}" for each in added)]


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
