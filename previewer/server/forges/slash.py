"""Finding `/preview` commands in a comment, and understanding them. Pure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from markdown_it import MarkdownIt

from previewer.common.errors import Invalid

PREFIX = "/preview"
# Everything that previewer writes begins with this mark. With a token, its author can be a person.
OWN_MARK = "<!-- previewer"
# This mark begins the one comment that has a preview's state.
STATUS_MARKER = f"{OWN_MARK} -->"
MAX_READ = 16_000
MAX_LINE = 200
MAX_COMMANDS = 5
# Each verb, and the argument that it takes.
VERBS = {
    "deploy": "[SHA]",
    "checkpoint": "NAME",
    "restore": "NAME",
    "reset": "",
    "accept-loss": "SHA",
    "keep": "",
    "destroy": "",
    "help": "",
}
# The command line's names for the same verbs.
_SYNONYMS = {"redeploy": "deploy", "save": "checkpoint", "rm": "destroy"}
# Only the rules that make text something other than its writer's own words.
_MARKDOWN = MarkdownIt("zero", {"html": True}).enable(
    ["blockquote", "code", "fence", "html_block", "backticks", "html_inline"]
)
_ZERO_WIDTH = re.compile("[\u200b-\u200f\u2060\ufeff]")


@dataclass(frozen=True)
class Invocation:
    verb: str
    argument: str | None = None


def command_lines(body: str) -> tuple[str, ...]:
    """Return a comment's `/preview` lines, tidied.

    They are cut just past the limits, so that `parse` still notices what was too much.
    """
    if body.startswith(OWN_MARK) or PREFIX not in body.lower():
        return ()
    if len(body) > MAX_READ:
        body = body[:MAX_READ].rpartition("\n")[0]
    lines = (" ".join(line.split()) for line in _own_words(_ZERO_WIDTH.sub("", body)))
    commands = [line for line in lines if line.partition(" ")[0].lower() == PREFIX]
    return tuple(line[: MAX_LINE + 1] for line in commands[: MAX_COMMANDS + 1])


def parse(lines: Sequence[str]) -> list[Invocation]:
    if len(lines) > MAX_COMMANDS:
        raise Invalid(f"A comment can hold at most {MAX_COMMANDS} commands.", "Split it up.")
    return [_parse_line(line) for line in lines]


def _own_words(body: str) -> Iterator[str]:
    for token in _MARKDOWN.parse(body):
        # Anything deeper is in a quotation.
        if token.type == "inline" and token.level == 1:
            parts = (each for each in token.children or () if not each.content.startswith("<!--"))
            yield from "".join(f"{p.markup}{p.content}{p.markup}" for p in parts).split("\n")


def _parse_line(line: str) -> Invocation:
    if len(line) > MAX_LINE:
        raise Invalid(f"A command can have at most {MAX_LINE} characters.", "Shorten it.")
    verb, *arguments = line.replace("`", " ").split()[1:] or ["help"]
    if (takes := VERBS.get(verb.lower())) is None:
        close = get_close_matches(verb.lower(), [*VERBS, *_SYNONYMS], n=1)
        hint = f"Did you mean {_usage(_SYNONYMS.get(close[0], close[0]))}?" if close else None
        raise Invalid(f"There is no command `{verb}`.", hint)
    if len(arguments) > (1 if takes else 0) or (takes.isalpha() and not arguments):
        raise Invalid(
            f"That is not how `{verb.lower()}` is written.",
            f"Put {_usage(verb.lower())} on a line of its own.",
        )
    return Invocation(verb.lower(), *arguments)


def _usage(verb: str) -> str:
    return "`" + f"{PREFIX} {verb} {VERBS[verb]}".strip() + "`"
