"""A mask file: for each table a rule for each column, or `empty`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from previewer.common.config.document import parse_toml
from previewer.common.config.files import read_start
from previewer.common.errors import Invalid

MAX_BYTES = 4 * 1024 * 1024
MAX_LISTED = 20
MAX_PASSWORD = 72
MAX_PATHS = 500
KEEP, NULL, EMPTY, TO_DO = "keep", "null", "empty", "todo"
# The rules that invent text, and those that keep a value's shape.
INVENTED = (
    *("name", "first_name", "last_name", "username", "email", "company"),
    *("address", "street", "city", "postcode", "url", "ip", "text"),
)
SCRAMBLED = ("phone", "date", "number", "token")
_NAMES = (KEEP, NULL, *INVENTED, *SCRAMBLED)
_FORMS = '{ constant = "…" }, { password = "…" } or { json = { PATH = "RULE" } }'


@dataclass(frozen=True)
class Rule:
    name: str
    # A constant, or a password.
    value: str | int | float | bool | None = None
    # For a document: the rule of each path.
    paths: Mapping[str, "Rule"] = field(default_factory=dict)


# For each table, its columns' rules, or None if it is emptied.
Rules = Mapping[str, Mapping[str, Rule] | None]


class _Fault(Exception):
    pass


def read_rules(path: Path) -> Rules:
    try:
        return parse_rules(read_start(path, MAX_BYTES), path.name)
    except OSError as error:
        hint = "The server's user must be able to read it."
        raise Invalid(
            f"The mask file {path.name} cannot be read: {error.strerror}.", hint
        ) from None


def parse_rules(data: bytes, name: str) -> Rules:
    document, rules = parse_toml(data, name, MAX_BYTES), dict[str, dict[str, Rule] | None]()
    tables = document.pop("tables", {})
    faults = [f"{key} is not a known key; write [tables.{key}]" for key in document]
    if not isinstance(tables, dict):
        raise refusal(name, ["tables must be a table"])
    for table, columns in tables.items():
        if isinstance(columns, dict):
            rules[table] = own = {}
            for column, written in columns.items():
                try:
                    own[column] = _rule(written)
                except _Fault as fault:
                    faults.append(f"{table}.{column} {fault}")
        elif str(columns).strip().lower() == EMPTY:
            rules[table] = None
        else:
            faults.append(f'{table} must be "{EMPTY}", or a table with a rule for each column')
    if faults:
        raise refusal(name, faults)
    return rules


def refusal(name: str, faults: Sequence[str]) -> Invalid:
    """Return one error that lists the faults of the mask file called `name`."""
    hint = "`previewer dump rules` writes a line for each column."
    if len(faults) == 1:
        return Invalid(f"{name}: {faults[0][:500]}.", hint)
    lines = [f"- {each[:500]}." for each in faults[:MAX_LISTED]]
    lines += [f"- and {len(faults) - MAX_LISTED} more."] if len(faults) > MAX_LISTED else []
    return Invalid("\n".join([f"{name} has {len(faults)} faults:", *lines]), hint)


def nearest(written: str, known: Sequence[str]) -> str:
    """Return a clause that suggests one of the known names, or nothing."""
    by_spelling = {each.lower(): each for each in known}
    found = get_close_matches(written[:200].strip().lower(), by_spelling, n=1, cutoff=0.75)
    return f'; the nearest is "{by_spelling[found[0]]}"' if found else ""


def _rule(written: object, *, in_document: bool = False) -> Rule:
    if isinstance(written, str):
        if (name := written.strip().lower()) in _NAMES:
            return Rule(name)
        if name == TO_DO:
            raise _Fault("still needs a rule")
        others = nearest(name, _NAMES) or f"; the rules are {', '.join(_NAMES)}"
        raise _Fault(f'has "{name[:40]}", which is no rule{others}')
    match list(written.items()) if isinstance(written, dict) else None:
        case [("constant", str() | int() | float() as value)]:
            return Rule("constant", value)
        case [("constant", _)]:
            raise _Fault("needs text in quotes, a number, true or false as its constant")
        case [("password", str() as password)]:
            if not 0 < len(password.encode()) <= MAX_PASSWORD or "\0" in password:
                raise _Fault(f"needs a password of 1 to {MAX_PASSWORD} bytes")
            return Rule("password", password)
        case [("json", dict() as paths)] if not in_document:
            return _document({path: _at(path, each) for path, each in paths.items()})
    raise _Fault(f"must be a rule's name, or one of {_FORMS}. A name with a dot needs quotes")


def _document(paths: Mapping[str, Rule]) -> Rule:
    """Refuse an exception to `keep`, since a misspelling of it would keep the real value."""
    if len(paths) > MAX_PATHS:
        raise _Fault(f"has over {MAX_PATHS} paths")
    for kept in (path for path, rule in paths.items() if rule.name == KEEP):
        for hidden in (path for path, rule in paths.items() if rule.name != KEEP):
            above, below = ([] if each == "." else each.split(".") for each in (kept, hidden))
            pairs = zip(above, below, strict=False)
            if len(above) <= len(below) and all(key in ("*", other) for key, other in pairs):
                raise _Fault(f"keeps {kept}, which includes {hidden}; name each path to keep")
    return Rule("json", paths=paths)


def _at(path: str, written: object) -> Rule:
    try:
        return _rule(written, in_document=True)
    except _Fault as fault:
        raise _Fault(f"at {path} {fault}") from None
