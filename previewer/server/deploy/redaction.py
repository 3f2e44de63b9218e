"""Making a guest's output fit to show: no secrets, and no escapes but colours. Pure."""

import codecs
import re
from collections.abc import Iterable

from previewer.common.masking import forms_of
from previewer.common.terminal import coloured, plain

MASK = "***"
# Masking every "1" or "on" would hide nothing and ruin the log.
SHORTEST = 4
# An unfinished line waits for its end up to this length, and then loses its colours.
LONGEST_COLOURED = 4096
_UNFINISHED_ESCAPE = re.compile(r"\x1b(\[[0-?]{0,40})?\Z")


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        forms = {form for secret in secrets if len(secret) >= SHORTEST for form in forms_of(secret)}
        self._forms = sorted((f for f in forms if len(f) >= SHORTEST), key=len, reverse=True)
        self.longest = len(self._forms[0]) if self._forms else 0

    def __call__(self, text: str) -> str:
        text = plain(text)
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    def keeping_colours(self, text: str) -> str:
        """Redact the text and keep its colours, except on lines that hold a secret.

        A colour can begin in the middle of a secret, so such a line loses all its colours.
        """
        if "\x1b" not in text:
            return self(text)
        lines = coloured(text).split("\n")
        return "\n".join(each if self(each) == plain(each) else self(each) for each in lines)

    def reveals(self, host: str) -> bool:
        """Whether the host name contains a secret."""
        return any(form.lower() in host for form in self._forms)


class Stream:
    """A redactor for output that comes in pieces, any of which may end inside a secret."""

    def __init__(self, redact: Redactor) -> None:
        self.redact = redact
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes) -> str:
        lines, end, rest = (self._held + self._decoder.decode(data)).rpartition("\n")
        ready = self.redact.keeping_colours(lines + end)
        if "\x1b" in rest and len(rest) < LONGEST_COLOURED:
            self._held = rest
            return ready
        unfinished = found[0] if (found := _UNFINISHED_ESCAPE.search(rest)) else ""
        rest = self.redact(rest.removesuffix(unfinished))
        safe = max(rest.rfind("\n") + 1, len(rest) - self.redact.longest)
        self._held = rest[safe:] + unfinished
        return ready + rest[:safe]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self.redact.keeping_colours(held)
