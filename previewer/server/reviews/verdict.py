"""What has become of one page, from its captures on the base and on the commit.

A difference counts only if each side agrees with itself about it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from previewer.server.model import PageChange
from previewer.server.reviews import pixels
from previewer.server.reviews.text import TextChange, compare_text
from previewer.server.tours.captures import MAX_HEIGHT, Box, Capture, Problem, Shot
from previewer.server.tours.itinerary import Place

# Numbers, ids, the hashes in the names of built files, and the names in minified code.
_INCIDENTAL = re.compile(
    r"\b\d+\b|(?=[\w-]*\d)[\w-]{8,}|(?<=[.-])[\w-]{4,}(?=\.(?:m?js|css)\b)|\b[A-Za-z_]{1,2}\b"
)
_STATUS = re.compile(r" answered \d+\Z")

Captures = Sequence[Capture]


class Marked(NamedTuple):
    picture: Path
    marks: Sequence[Box] = ()


@dataclass
class Verdict:
    change: PageChange = "same"
    note: str | None = None
    problems: list[str] = field(default_factory=list)
    diff: list[str] = field(default_factory=list)
    # By name, such as "before-desktop".
    pictures: dict[str, Marked] = field(default_factory=dict)
    # What was not compared: "varies", "fails" or "long".
    gaps: set[str] = field(default_factory=set)


def kind_of(capture: Capture) -> str:
    """Return what sort of answer a page gave. A redirect's is the pattern of its target."""
    if capture.leads_to:
        return Place.of(capture.leads_to).shape
    status = capture.status or 500
    if status >= 400:
        return "failing" if status >= 500 else "missing" if status in (404, 410) else "refused"
    return "page"


def is_identical(before: Capture, after: Capture) -> bool:
    """Whether two captures show the same, so that no further one is needed."""
    if kind_of(before) != kind_of(after):
        return False
    same_look = _look(before) == _look(after) and not _new_problems([after], before.problems)
    return same_look or kind_of(before) != "page"


def judge(before: Captures, after: Captures, usual: Sequence[Problem], *, is_new: bool) -> Verdict:
    """Judge a page.

    `usual` has the base's problems on any page. `is_new` says that only the commit links to it.
    """
    verdict, kinds = Verdict(), [{kind_of(each) for each in side} for side in (before, after)]
    if max(map(len, kinds)) > 1:
        verdict.gaps.add("varies")
    if any(e.layout.height > MAX_HEIGHT or e.layout.hidden for e in after[0].shots.values()):
        verdict.gaps.add("long")
    if not (shared := kinds[0] & kinds[1]):
        _judge_answers(verdict, before[0], after[0])
        verdict.problems = [each.text for each in _new_problems(after, usual)]
        if verdict.change == "added" and any(e.is_grave for e in _new_problems(after, usual)):
            verdict.change, verdict.note = "broken", "It is new, and has errors."
    elif kinds[0] == {"page"} and (failed := [e for e in after if (e.status or 0) >= 500]):
        _judge_answers(verdict, before[0], failed[0])
        verdict.note = f"It answered {failed[0].status} in one of two visits."
    elif "page" in shared:
        before, after = ([e for e in side if kind_of(e) == "page"] for side in (before, after))
        _judge_content(verdict, before, after)
    elif is_new and shared <= {"missing", "failing"}:
        verdict.change, verdict.note = (
            "broken",
            f"A new link leads to it, and it {_does(after[0])}.",
        )
    elif shared <= {"failing", "missing", "refused"}:
        verdict.gaps.add("fails")
    return verdict


def _judge_answers(verdict: Verdict, before: Capture, after: Capture) -> None:
    was, now = kind_of(before), kind_of(after)
    if now == "failing" or (was, now) == ("page", "refused"):
        verdict.change = "broken"
    else:
        verdict.change = (
            "added" if was == "missing" else "removed" if now == "missing" else "changed"
        )
    verdict.note = f"It {_does(after)}. On the default branch it {_does(before)}."
    for side, capture in (("before", before), ("after", after)):
        for width, shot in capture.shots.items():
            if shot.picture and kind_of(capture) != "missing":
                verdict.pictures[f"{side}-{width}"] = Marked(shot.picture)
    if (was, now) == ("missing", "page"):
        verdict.diff = [
            f"+ {line}" for shot in list(after.shots.values())[:1] for line in _text(shot)
        ]


def _judge_content(verdict: Verdict, before: Captures, after: Captures) -> None:
    problems = _new_problems(after, [each for visit in before for each in visit.problems])
    verdict.problems = [each.text for each in problems]
    differs = bool(before[0].shots) != bool(after[0].shots)
    for width in (
        each for each in before[0].shots if all(each in e.shots for e in (*before, *after))
    ):
        old, new = ((side[0].shots[width], side[-1].shots[width]) for side in (before, after))
        marks: tuple[Sequence[Box], Sequence[Box]] = ((), ())
        if not any(_seen(one) == _seen(other) for one in old for other in new):
            text = compare_text((_text(old[0]), _text(old[1])), (_text(new[0]), _text(new[1])))
            marks = _marks(old, new, text)
            verdict.diff = verdict.diff or text.diff
            differs = differs or bool(text.diff or any(marks))
            moves = any(each.layout.moving for each in (*old, *new))
            verdict.gaps |= {"varies"} if moves else set()
        if _seen(old[0]) != _seen(old[1]) or _seen(new[0]) != _seen(new[1]):
            verdict.gaps.add("varies")
        for side, shot, boxes in zip(("before", "after"), (old[0], new[0]), marks, strict=True):
            if shot.picture:
                verdict.pictures[f"{side}-{width}"] = Marked(shot.picture, boxes)
    if any(each.is_grave for each in problems):
        verdict.change = "broken"
    elif differs or problems:
        verdict.change = "changed"


def _marks(
    old: tuple[Shot, Shot], new: tuple[Shot, Shot], text: TextChange
) -> tuple[list[Box], list[Box]]:
    """Return the boxes round what has changed, on the base's picture and on the commit's."""
    removed, added = _boxes(old[0], text.removed), _boxes(new[0], text.added)
    if text.diff and old[0].layout.height != new[0].layout.height:
        # All that is below the change has moved, and marking that would hide the change.
        return removed, added
    varying = [_boxes(each[0], lines) for each, lines in zip((old, new), text.varying, strict=True)]
    cells = _differing(old[0], new[0])
    noise = _differing(*old) | _differing(*new)
    ignored = [*varying[0], *varying[1], *pixels.boxes_of(noise)]
    for shot in (*old, *new):
        ignored += shot.layout.moving
        # Two frames of an animation can agree in a place where a third does not.
        ignored += [box for box in shot.layout.media if pixels.area(noise, box).any()]
    heights = [sum(box.bottom - box.top for box in boxes) for boxes in varying]
    if heights[0] != heights[1]:
        # Text of another length has moved all that is below it.
        cells[min(box.top for boxes in varying for box in boxes) // pixels.CELL :] = False
    pixels.clear(cells, ignored)
    found = pixels.boxes_of(cells)
    return found or removed, found or added


def _differing(one: Shot, other: Shot) -> pixels.Cells:
    assert one.picture and other.picture
    return pixels.differing_cells(one.picture, other.picture)


def _new_problems(after: Captures, known: Sequence[Problem]) -> list[Problem]:
    """Return the problems that every capture has and that are not known, the grave first."""
    steady = set.intersection(*({_gist(each) for each in visit.problems} for visit in after))
    new = steady - {_gist(each) for each in known}
    found = (each for each in after[0].problems if _gist(each) in new)
    return sorted(found, key=lambda each: not each.is_grave)


def _gist(problem: Problem) -> tuple[str, bool]:
    status = _STATUS.search(problem.text)
    return _INCIDENTAL.sub("", problem.text) + (status[0] if status else ""), problem.is_grave


def _does(capture: Capture) -> str:
    if capture.leads_to:
        return f"leads to {_target(capture.leads_to)}"
    return f"answers {capture.status}" if capture.status else "does not load"


def _target(url: str) -> str:
    return re.sub(r"\?[^#]*", "", Place.of(url).path)


def _look(capture: Capture) -> list[object]:
    return [_seen(each) for each in capture.shots.values()]


def _seen(shot: Shot) -> object:
    return shot.picture, _text(shot)


def _text(shot: Shot) -> list[str]:
    return [each.text for each in shot.layout.lines]


def _boxes(shot: Shot, lines: Sequence[int] | set[int]) -> list[Box]:
    """Return the lines' boxes. The title has none."""
    return [box for at in lines if (box := shot.layout.lines[at].box).bottom]
