"""Hiding secrets in their host's answers, without telling a guest how near a guess came. Pure.

A guest can have a host return any text, so each rule here is one that it can ask questions of.
Only one rule looks at a value, and it asks whether the whole value is there. A rule that matched a
piece would let a guest spell out the rest. So an echo that is cut is found by the public text
before it, its *lead*, or by its shape, and a stream is held back by the kinds of its bytes alone.

So this misses a value that a host has changed, as in a zip file, in capitals or over two messages.
It also misses the last four characters that some hosts show, a part after the host's own words in
any answer but a 401, and a start that has only small letters. And it can replace an innocent word
that looks like a key, such as a request's id in a 401.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from previewer.common.masking import placeholder
from previewer.node.egress.spellings import LONGEST_USUAL, Pattern, in_any_case, whole_value

# Every value gets the same number of stars, so that they do not reveal its length.
STARS = b"*" * len(placeholder(""))
# This header is sent before a request's others, and sorts before them too. Where it comes back,
# the host is quoting the request.
TRACER = (b"Added-By", b"previewer-secret-proxy")

_LINE = bytes([0, *range(0x20, 0x7F)])  # with the zeros of UTF-16
_WORD = _LINE.translate(None, b" \"'<>,()[]{}")
_BYTES_PER_CHARACTER = 8  # at most, once it is escaped
_LONGEST_VALUE = 4096
_CONTEXT = 512  # bytes, enough for a lead

_KEY = re.compile(rb"(?!\$)(?:[%s]|\\+[/u])++" % re.escape(_WORD.replace(b"\\", b"")))
_BASE64_KEY = re.compile(rb"(?=[A-Za-z0-9+/\\%]{16})(?![A-Za-z][a-z]+\b)" + _KEY.pattern)
# Ordinary words, as in `Bearer token is missing`, `Basic realm="api"` and `"x-api-key": 1`.
_PROSE = re.compile(rb"[A-Za-z]?[a-z]{0,13}[.:;]?|[a-z_]+=|realm=.*|\d{1,3}|%s")
# A slug, as in the branch `octocat:fix-login` after the Basic user `octocat`.
_SLUG = re.compile(rb"(?:[a-z]{1,12}|v?\d{1,4})(?:[-/.](?:[a-z]{1,12}|\d{1,4}))*")
# A word that is too short to be much of a key, or a manual's `YOUR_API_KEY`.
_EXAMPLE = re.compile(rb".{0,7}|[A-Z_]+\W*|(?i:\D*(?:your|token)\D*)")
_KEY_SHAPED = re.compile(rb"(?!.*://)(?=.*\d)(?=.*[A-Za-z]{2}).{12,}")
_AFTER_NAME = r"""(?:\\?["']? ?[:=] ?\[?\\?["']?|\\?["'], ?\\?["'])"""
# This byte replaces a whole value while the other rules search. No word or lead contains it.
_BLANK = b"\x01"


class Value:
    """A secret's value, and what is needed to find it."""

    def __init__(self, text: str) -> None:
        self.text = text
        # This is all that the pace of a stream reveals about the value.
        self.is_one_word = len(text) <= LONGEST_USUAL and set(text.encode()) <= set(_WORD)

    @cached_property
    def pattern(self) -> Pattern:
        return whole_value(self.text)


class Lead(NamedTuple):
    """The public text that comes right before a value in a header, such as `Bearer `."""

    header: str
    text: str  # if it is empty, the header's name is all that comes before the value

    @property
    def pads(self) -> bool:
        """Whether the lead is longer than what usually stands before a key in this header."""
        usual = "Bearer " if self.header.lower().endswith("authorization") else ""
        return len(self.text) > len(usual)


class _Leads(NamedTuple):
    # The usual leads are in many innocent answers, so more words are spared after them. Longer
    # leads can push a value to where the host cuts its echo short.
    usual: Pattern
    padding: Pattern
    basic: Pattern  # base64 makes a value longer, and so pads it too


@lru_cache(256)
def _patterns(leads: frozenset[Lead]) -> _Leads:
    ordered = sorted(leads)
    return _Leads(
        usual=Pattern(_spelled(each) for each in ordered if not each.pads),
        padding=Pattern(_spelled(each) for each in ordered if each.pads),
        basic=Pattern(_spelled(each) for each in ordered if each.text.lower() == "basic "),
    )


def _spelled(lead: Lead) -> str:
    if lead.text:
        return in_any_case(lead.text)
    return "[-_]".join(map(in_any_case, lead.header.split("-"))) + _AFTER_NAME


class Mask:
    """A filter that replaces echoes of secrets in one stream with asterisks."""

    def __init__(
        self,
        values: Sequence[Value],
        leads: frozenset[Lead],
        *,
        in_error: bool = False,
        in_rejection: bool = False,
    ) -> None:
        """Set `in_rejection` for the body of a 401, which may quote a key after any words."""
        self._values = values
        self._leads = _patterns(leads)
        self._in_error = in_error
        self._in_rejection = in_rejection
        self._quoting = False
        words = all(each.is_one_word for each in values)
        self._unfinished = _WORD if words else _LINE
        self._most_held = _BYTES_PER_CHARACTER * (LONGEST_USUAL if words else _LONGEST_VALUE)
        self._passed = self._held = b""
        self.found_value = False

    def feed(self, data: bytes) -> bytes:
        """Return the masked text, but hold back its last, unfinished word, whatever that is."""
        data = self._held + data
        tail = data[-self._most_held :]
        return self._release(data, len(data) - len(tail) + len(tail.rstrip(self._unfinished)))

    def finish(self, data: bytes = b"") -> bytes:
        """Return the rest of a text that has come to its proper end. Another text may follow."""
        data = self._held + data
        rest, self._passed = self._release(data, len(data)), b""
        return rest

    def _release(self, data: bytes, ready: int) -> bytes:
        at = len(self._passed)
        text, ready, parts = self._passed + data, at + ready, []
        values = [span for each in self._values for span in each.pattern.spans(text)]
        self.found_value |= bool(values)
        # A guest chooses the leads, and must not learn whether one of them occurs in a value.
        rest = _blanked(text, values)
        for start, end in sorted([*values, *self._parts(rest)]):
            if start >= max(ready, at):
                break
            if start >= at:
                parts += [text[at:start], STARS]
            at = max(at, end)
        ready = max(ready, at)
        self._passed, self._held = rest[max(0, ready - _CONTEXT) : ready], text[ready:]
        return b"".join([*parts, text[at:ready]])

    def _parts(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Yield the span of each word that may be the start of a value."""
        self._quoting |= TRACER[1] in text
        yield from _words_after(self._leads.basic, _BASE64_KEY, text)
        for leads, strict in ((self._leads.padding, True), (self._leads.usual, self._in_error)):
            for start, end in _words_after(leads, _KEY, text):
                if self._quoting or not _is_innocent(text, start, end, strict=strict):
                    yield start, end
        if self._in_rejection:
            yield from (each.span() for each in _KEY.finditer(text) if _KEY_SHAPED.match(each[0]))


def _blanked(text: bytes, spans: Sequence[tuple[int, int]]) -> bytes:
    if not spans:
        return text
    rest = bytearray(text)
    for start, end in spans:
        rest[start:end] = _BLANK * (end - start)
    return bytes(rest)


def _is_innocent(text: bytes, start: int, end: int, *, strict: bool) -> bool:
    """Whether this word after a lead is left alone."""
    word, after_user = text[start:end], text.endswith(b":", 0, start)
    spared = [_PROSE, *([_SLUG] if after_user else []), *([] if strict else [_EXAMPLE])]
    return any(each.fullmatch(word) for each in spared)


def _words_after(leads: Pattern, word: re.Pattern[bytes], text: bytes) -> Iterator[tuple[int, int]]:
    reached = 0
    for start, end in leads.spans(text):
        # Many a repository has `https://x-access-token:TOKEN@` in its files.
        in_url = text.endswith(b"://", 0, start)
        if end >= reached and not in_url and (found := word.match(text, end)):
            reached = found.end()
            yield found.span()
