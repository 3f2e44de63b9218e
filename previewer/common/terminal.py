"""Text from a guest, made safe for a terminal."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)")
_COLOUR = re.compile(r"(\x1b\[[0-9;]{0,40}m)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def coloured(text: str) -> str:
    """Return the text as `plain` does, but keep the sequences that set a colour or a weight."""
    return "".join(
        part if index % 2 else plain(part) for index, part in enumerate(_COLOUR.split(text))
    )


def plain(text: str) -> str:
    """Return a guest's text without anything that a terminal would act on."""
    text = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("", text)
