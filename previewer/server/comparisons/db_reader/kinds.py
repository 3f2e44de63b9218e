"""The kinds of value that types hold, from the names that the engines and frameworks give them."""

import re

from .database import Column

# The first that matches counts. Any other type's values are understood only as their own text.
_KINDS = {
    "json": r".*\[\]$|jsonb?\b",
    "boolean": r"bool",
    "integer": r"(tiny|small|medium|big|unsigned big )?int(eger|\d)?\b|year|oid$",
    "decimal": r"numeric|decimal|money",
    "single": r"real|float\b",
    "float": r"double",
    "instant": r"timestamp.* with time zone|timestamptz",
    "timestamp": r"timestamp|datetime",
    "date": r"date$",
    "time": r"time\b",
    "uuid": r"uuid",
    "enum": r"enum\b",
    "bytes": r"bytea|\w*blob|\w*binary",
    "text": r"\w*text|\w*char|clob|string|name$",
}
_KIND = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
_SIZES = re.compile(r"\((\d{1,9})(?:, ?(\d{1,3}))?\)")


def typed(type: str) -> Column:
    """Return a column's fields that follow from its type's name."""
    found, sizes = _KIND.match(type), _SIZES.search(type)
    kind = found.lastgroup if found else "other"
    column: Column = {"type": type, "kind": kind}
    if kind == "integer":
        column["scale"] = 0
    elif sizes and kind in ("text", "bytes"):
        column["length"] = int(sizes[1])
    elif sizes and kind == "decimal":
        column["scale"] = int(sizes[2] or 0)
    elif sizes and kind in ("timestamp", "instant"):
        column["scale"] = min(int(sizes[1]), 6)
    return column
