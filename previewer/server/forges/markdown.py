"""Strangers' text in a code host's Markdown.

Backslashes stop markup, but not mentions or references to issues. Only code is left alone.
"""

import re

# GitHub's parser does not count long runs exactly, so one could end the code that holds it.
_LONG_RUN = re.compile(r"(`{10})`+")
_WORD = re.compile(r"`(?P<quoted>[^`]+)`(?P<stop>[.,:;?!]?)(?= |$)|\S+")
_HARMLESS = re.compile(r"""[("']?[^\W_]+(['-][^\W\d_]+)*[)"']?[.,:;!?]?|[/=]""")


def code(text: str) -> str:
    """Return the text as inline code, on one line."""
    text = _LONG_RUN.sub(r"\1…", " ".join(text.split()))
    ticks, space = _longer_run(text), " " if "`" in text or not text else ""
    return f"{ticks}{space}{text}{space}{ticks}"


def block(text: str) -> str:
    """Return the text as a fenced block, to be placed at the start of a line."""
    text = _LONG_RUN.sub(r"\1…", text.strip("\n"))
    fence = _longer_run(text).ljust(3, "`")
    return f"{fence}text\n{text}\n{fence}"


def prose(text: str) -> str:
    """Return the text with each word that could be markup or a mention as code.

    The result must be placed after the start of a line.
    """

    def defuse(word: re.Match[str]) -> str:
        if word["quoted"]:
            return code(word["quoted"]) + word["stop"]
        return word[0] if _HARMLESS.fullmatch(word[0]) else code(word[0])

    return _WORD.sub(defuse, " ".join(text.split()))


def _longer_run(text: str) -> str:
    return max(re.findall("`+", text), key=len, default="") + "`"
