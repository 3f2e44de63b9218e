"""Patterns of branches' names, as in a workflow's `branches` filter."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

import re2
from pydantic import AfterValidator, Field

MAX_PATTERNS = 20
MAX_LENGTH = 255
_WILDCARDS = {"**": ".*", "*": "[^/]*"}
# Git does not say who pushed. These bots name their branches so, and put unreviewed code on them.
_BOTS = re.compile(r"(dependabot|renovate)[/_-]")


def matching_branches(patterns: Sequence[str], names: Iterable[str]) -> list[str]:
    """Return the names that match, in the order of their patterns. A later `!` takes names out.

    A bot's branch matches only a pattern that begins with the bot's name.
    """
    candidates, found = sorted(names), dict[str, None]()
    for pattern in patterns:
        parts = re.split(r"(\*\*?)", pattern.removeprefix("!"))
        # RE2 takes linear time, however many wildcards there are.
        regex = re2.compile("".join(_WILDCARDS.get(each) or re2.escape(each) for each in parts))
        for name in filter(regex.fullmatch, candidates):
            if pattern.startswith("!"):
                found.pop(name, None)
            elif not (bot := _BOTS.match(name)) or pattern.startswith(bot[1]):
                found[name] = None
    return list(found)


def _check(pattern: str) -> str:
    """Refuse what would never match."""
    name = (pattern := pattern.strip()).removeprefix("!")
    if name.startswith("refs/heads/"):
        raise ValueError('must be the name of a branch alone, without "refs/heads/"')
    if re.search(r"\{[^{}]*,[^{}]*\}", name):
        raise ValueError("must not hold {a,b}; list each pattern")
    if not name.isprintable() or re.search(r"[ ~^:?\[\\]|\.\.", name) or "" in name.split("/"):
        raise ValueError('must be the name of a branch, with * or ** at most, such as "release/*"')
    if re.search(r"(^|/)\.", name):
        raise ValueError('must have no part that begins with a dot; "*" alone matches any text')
    return pattern


def _check_first(patterns: tuple[str, ...]) -> tuple[str, ...]:
    if patterns and patterns[0].startswith("!"):
        raise ValueError('begins with a "!" pattern, which only takes out what earlier ones match')
    return patterns


BranchPattern = Annotated[str, Field(max_length=MAX_LENGTH), AfterValidator(_check)]
BranchPatterns = Annotated[
    tuple[BranchPattern, ...], Field(max_length=MAX_PATTERNS), AfterValidator(_check_first)
]
