"""Path patterns in gitignore syntax, matched against paths from the repository's root."""

from collections.abc import Iterable

from pathspec import GitIgnoreSpec


def select(patterns: Iterable[str], paths: Iterable[str]) -> list[str]:
    """The paths that the patterns match, in their given order."""
    spec = GitIgnoreSpec.from_lines(patterns)
    return [path for path in paths if spec.match_file(path)]


def matches(patterns: Iterable[str], path: str) -> bool:
    return bool(select(patterns, [path]))
