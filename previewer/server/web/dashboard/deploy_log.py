"""One page of a deploy's log, in a section for each step. Pure."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from previewer.common.terminal import plain
from previewer.server.model import Deploy, StepResult
from previewer.server.web.dashboard.colours import Colours

PAGE_LINES = 5000
PAGE_CHARACTERS = 1024 * 1024

_FAILURE = re.compile(r"(?i:(?<![\w-])(error|fatal|panic|traceback)(?![\w-]))|\w(Error|Exception):")


class _Line(NamedTuple):
    number: int
    # The index of its step, or -1 before the first.
    step: int
    text: str


@dataclass(frozen=True)
class Section:
    # None for what comes before the first step.
    step: StepResult | None
    lines: list[tuple[int, Markup]]
    open: bool


@dataclass(frozen=True)
class LogPage:
    sections: list[Section]
    first: int
    last: int
    total: int
    # The line that was asked for, or else the first that tells of the failure.
    marked: int | None


def log_page(deploy: Deploy, texts: Iterable[str], asked: int | None) -> LogPage:
    """Return the page of the log that has the marked line, or else the last page."""
    page: list[_Line] = []
    chosen, marked = None, None
    for page in _pages(_numbered(deploy, texts)):
        if chosen is None and (marked := _find(deploy, page, asked)):
            chosen = page
    total, lines = page[-1].number if page else 0, chosen or page
    if marked is None and deploy.status == "failed":
        marked = total
    colours, sections = Colours(), []
    for index, group in groupby(lines, lambda each: each.step):
        own = [(each.number, colours.html(each.text)) for each in group]
        is_open = own[0][0] <= (marked or total) <= own[-1][0]
        sections.append(Section(deploy.steps[index] if index >= 0 else None, own, is_open))
    return LogPage(
        sections, *((lines[0].number, lines[-1].number) if lines else (0, 0)), total, marked
    )


def _numbered(deploy: Deploy, texts: Iterable[str]) -> Iterator[_Line]:
    step = -1
    for number, text in enumerate(texts, 1):
        if text.startswith("==> "):
            name = text.removeprefix("==> ").removesuffix(": nothing to do")
            step += any(each.name == name for each in deploy.steps[step + 1 : step + 2])
        yield _Line(number, step, text)


def _pages(lines: Iterable[_Line]) -> Iterator[list[_Line]]:
    page: list[_Line] = []
    size = 0
    for line in lines:
        if len(page) == PAGE_LINES or size > PAGE_CHARACTERS:
            yield page
            page, size = [], 0
        page.append(line)
        size += len(line.text)
    yield page


def _find(deploy: Deploy, page: list[_Line], asked: int | None) -> int | None:
    if asked:
        return asked if page and asked <= page[-1].number else None
    failed = [index for index, each in enumerate(deploy.steps) if each.status == "failed"]
    telling = (each for each in page if each.step in failed and _FAILURE.search(plain(each.text)))
    return next((each.number for each in telling), None)
