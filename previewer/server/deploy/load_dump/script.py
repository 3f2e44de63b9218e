"""Reading an SQL script a statement at a time, so that no text in a string is taken for one."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import CUT_SHORT, Refused

Pattern = re.Pattern[bytes]


def pattern(text: bytes) -> Pattern:
    return re.compile(text, re.IGNORECASE | re.DOTALL)


class Quote(NamedTuple):
    """A kind of string or quoted name."""

    start: Pattern
    # The rest of it, with its end. None if it ends with the text that it starts with.
    rest: Pattern | None = None


@dataclass(frozen=True)
class Syntax:
    # A run of text that neither starts a comment, nor leaves a quote open, nor ends the statement.
    ordinary: Pattern
    quotes: Sequence[Quote]
    line_comment: Pattern
    block_comment: Pattern
    comments_nest: bool = False
    delimiter: bytes = b";"


class Piece(NamedTuple):
    """A part of a dump, as it is to be loaded."""

    # The database that the dump had chosen by then, or "".
    database: str
    text: bytes
    # Whether it makes or fills a table.
    has_data: bool = False
    # Whether it is all or part of a statement that adds rows.
    is_rows: bool = False


def blank(text: bytes) -> bytes:
    """Return only the text's line ends, so that a later error has the dump's own line number."""
    return b"\n" * text.count(b"\n")


_SPACE = pattern(rb"\s+")
_LINE = pattern(rb".*")
_BYTE = pattern(rb".")
_TO_COMMENT_MARK = pattern(rb".*?(?:/\*|\*/)")
_TO_COMMENT_END = pattern(rb".*?\*/")


class Script:
    """A position in a script. Each method moves past the text that it returns."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        self.lines = iter(lines)
        self._line, self._at = b"", 0

    def has_more(self) -> bool:
        while self._at == len(self._line):
            if (line := next(self.lines, None)) is None:
                return False
            self._line, self._at = line, 0
        return True

    def take(self, wanted: Pattern) -> bytes:
        """Return what the pattern matches here, within the line, or nothing."""
        if not (self.has_more() and (found := wanted.match(self._line, self._at))):
            return b""
        self._at = found.end()
        return found[0]

    def rest_of_line(self) -> bytes:
        return self.take(_LINE) if self._at < len(self._line) else b""

    def gap(self, syntax: Syntax) -> bytes:
        """Return the space and the comments before the next statement."""
        parts = []
        while part := self.take(_SPACE) or self._comment(syntax):
            parts.append(part)
        return b"".join(parts)

    def statement(self, syntax: Syntax) -> bytes:
        """Return a statement with its delimiter, which the script's last one may lack."""
        parts = []
        while self.has_more():
            if self._line.startswith(syntax.delimiter, self._at):
                self._at += len(syntax.delimiter)
                parts.append(syntax.delimiter)
                break
            parts.append(
                self.take(syntax.ordinary)
                or self._quoted(syntax)
                or self._comment(syntax)
                or self.take(_BYTE)
            )
        return b"".join(parts)

    def _quoted(self, syntax: Syntax) -> bytes:
        for start, rest in syntax.quotes:
            if mark := self.take(start):
                return mark + self._through(rest or re.compile(b"(?s).*?" + re.escape(mark)))
        return b""

    def _comment(self, syntax: Syntax) -> bytes:
        if not (text := self.take(syntax.block_comment)):
            return self.take(syntax.line_comment)
        depth = 1
        while depth:
            text += self._through(_TO_COMMENT_MARK if syntax.comments_nest else _TO_COMMENT_END)
            depth += 1 if text.endswith(b"/*") else -1
        return text

    def _through(self, end: Pattern) -> bytes:
        parts = []
        while not (last := self.take(end)):
            if not self.has_more():
                raise Refused(CUT_SHORT)
            parts.append(self.take(_LINE))
        return b"".join([*parts, last])
