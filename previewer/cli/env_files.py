"""Reading .env files. They have no standard, so a value on which loaders differ is not read."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from dotenv.parser import parse_stream

from previewer.common.errors import Invalid

# The manifests of Node.js, Ruby and PHP, whose loaders differ from Python's in further ways.
OTHER_LOADERS = ("package.json", "Gemfile", "composer.json")

_ASSIGNMENT = re.compile(r"\s*(?:export[ \t]+)?([^=\s]+)[ \t]*=([ \t]*)(.*)", re.DOTALL)
# Hosting tools write JSON without escaping its quotes. The loaders that accept it drop the outer
# pair, but take a # for a comment.
_JSON = re.compile(r'"([{\[][^#\n]*[}\]])"\s*')
_RUBY_ESCAPE = re.compile(r"""(?:"[^"]*|"[{\[].*|(?!['"])[^#\n]*)\\""")


@dataclass(frozen=True)
class Entry:
    """A variable, or a comment, which has no name."""

    line: int
    # The text as it is written, with the blank lines before it.
    text: str
    name: str | None = None
    # The value is None for a bare name, and wherever `ambiguity` is set.
    value: str | None = None
    # What loaders read in different ways, in words that do not quote the value.
    ambiguity: str | None = None


def read_entries(
    text: str, source: str, *, other_loaders: bool, ruby: bool = False
) -> Iterator[Entry]:
    """Yield a file's entries, with nothing substituted. Raise Invalid at a line that is none.

    With `other_loaders`, the app may be one of Node.js, Ruby or PHP. With `ruby`, it may be one
    of Ruby, whose loader drops a backslash outside single quotes, and no longer expands \\n.
    """
    for binding in parse_stream(io.StringIO(text, newline=None)):
        original, name, value = binding.original.string, binding.key, binding.value
        line = binding.original.line + original.count("\n", 0, -len(original.lstrip()) or None)
        assignment = _ASSIGNMENT.match(original)
        if binding.error:
            if not (assignment and (json := _JSON.fullmatch(assignment[3]))):
                # An open quote may have swallowed the lines after it.
                raise Invalid(
                    f"{source} cannot be read at line {line}.",
                    "Write it as NAME=value, and check its quotes.",
                )
            name, value = assignment[1], json[1].replace(r"\n", "\n").replace(r"\r", "\r")
            ambiguity = _of_escapes(json[1], "nr")
        elif name and value and assignment:
            if assignment[2] and assignment[3].startswith("#"):
                value = ""  # older releases of python-dotenv take this comment for the value
            ambiguity = _find_ambiguity(assignment[3], value, other_loaders)
        else:
            ambiguity = None
        if ruby and assignment and _RUBY_ESCAPE.match(assignment[3]) and value:
            ambiguity = ambiguity or "a backslash outside single quotes"
        yield Entry(line, original, name, None if ambiguity else value, ambiguity)


def _find_ambiguity(written: str, value: str, other_loaders: bool) -> str | None:
    if quoted := re.match(r"'((?:\\.|[^'\\])*)'", written, re.DOTALL):
        return None if quoted[1] == value else "a backslash in single quotes"
    if quoted := re.match(r'"((?:\\.|[^"\\])*)"', written, re.DOTALL):
        return _of_escapes(quoted[1], "nr" if other_loaders else 'nrt"\\')
    if value.startswith("`"):
        return "a value in backticks"
    return "a # outside quotes" if other_loaders and "#" in value else None


def _of_escapes(written: str, agreed: str) -> str | None:
    escaped = re.findall(r"\\(.?)", written, re.DOTALL)
    return None if set(escaped) <= set(agreed) else "a backslash in double quotes"
