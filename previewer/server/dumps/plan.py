"""Holding a mask file against a dump's schema, and the masker's orders if the two fit. Pure."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from previewer.server.dumps.rules import (
    EMPTY,
    INVENTED,
    KEEP,
    NULL,
    Rule,
    Rules,
    nearest,
    refusal,
)
from previewer.server.dumps.schema import Column, Schema, Table

# The kinds of column that a rule fits besides text. `keep`, `null` and a constant fit every kind.
_ALSO_FITS = {
    "date": ("date", "timestamp"),
    "number": ("integer", "decimal"),
    "token": ("uuid", "bytes"),
    "ip": ("inet",),
    "json": ("json",),
    "password": ("bytes",),
}
# The characters that a rule needs, and those that it needs to keep values apart.
_ROOM = {"email": (25, 25), "username": (13, 13), "url": (32, 32), "ip": (14, 25), "date": (10, 10)}
_ROOM_FOR_A_TAG = (1, 14)

Json = dict[str, object]
# A function that returns the hashes of a password, by the prefix of each kind.
Hasher = Callable[[str], Mapping[str, str]]


@dataclass
class _Style:
    unique: bool = False
    room: int | None = None


def plan_masking(schema: Schema, written: Rules, name: str, hasher: Hasher) -> Json:
    """Return the masker's request, or raise with all that the mask file called `name` lacks."""
    rules = _by_full_name(schema, written)
    if faults := list(_mismatches(schema, rules, written)):
        raise refusal(name, faults)
    ruled = [
        (table, column, own[column.name])
        for table in schema.tables
        if (own := rules[table.name]) is not None
        for column in table.columns
    ]
    styles = defaultdict[str, _Style](_Style)
    for _, column, rule in ruled:
        style = styles[rule.name]
        style.unique |= column.unique is not None
        style.room = min(filter(None, (style.room, column.length)), default=None)
        for each in rule.paths.values():
            styles.setdefault(each.name, _Style())
    faults = [
        f"{table.name}.{column.name} {fault}"
        for table, column, rule in ruled
        if (fault := misfit_of(column, rule, unique=styles[rule.name].unique))
    ]
    if faults := [*faults, *_broken_references(schema, rules)]:
        raise refusal(name, faults)
    return {
        "tables": [_table(each, rules[each.name], hasher) for each in schema.tables],
        "styles": {rule: vars(style) for rule, style in styles.items()},
    }


def _by_full_name(schema: Schema, rules: Rules) -> Rules:
    """Return the rules with `people` spelt `public.people`."""
    names = {each.name for each in schema.tables}
    return {
        f"public.{name}" if name not in names and f"public.{name}" in names else name: own
        for name, own in rules.items()
    }


def _mismatches(schema: Schema, rules: Rules, written: Rules) -> Iterator[str]:
    tables = {each.name: each for each in schema.tables}
    unruled = [name for name in tables if name not in rules]
    if len(rules) < len(written):
        twice = next(name for name in written if f"public.{name}" in written)
        yield f"the table {twice} has its rules twice"
    for name in (each for each in rules if each not in tables):
        yield f"the dump has no table {name}{nearest(name, unruled)}"
    yield from (f'the table {name} has no rules, and is not "{EMPTY}"' for name in unruled)
    for name, own in rules.items():
        if own is not None and name in tables:
            columns = [each.name for each in tables[name].columns]
            lacking = [each for each in columns if each not in own]
            for each in (one for one in own if one not in columns):
                yield f"the dump has no column {name}.{each}{nearest(each, lacking)}"
            yield from (f"the column {name}.{each} has no rule" for each in lacking)


def misfit_of(column: Column, rule: Rule, *, unique: bool) -> str | None:
    """Return why the rule cannot keep the column's constraints, if it must be `unique` or not."""
    if rule.name == KEEP:
        return None
    if column.generated:
        return f'is computed again from the masked columns, so its rule must be "{KEEP}"'
    if rule.name == NULL:
        return None if column.nullable else 'cannot be NULL; write { constant = "" } or the like'
    if rule.name in ("constant", "password") and column.unique == "alone":
        return 'is unique, so its rows cannot share one value; "token" keeps them apart'
    if rule.name == "constant":
        too_long = column.length and len(_text(rule.value)) > column.length
        return f"holds {column.length} characters, and the constant has more" if too_long else None
    if column.kind not in ("text", *_ALSO_FITS.get(rule.name, ())):
        fitting = [name for name, kinds in _ALSO_FITS.items() if column.kind in kinds]
        return (
            f'has the type {column.type}, which "{rule.name}" does not fit; '
            f"it can have {', '.join([KEEP, NULL, *fitting])} or a constant"
        )
    room = _ROOM.get(rule.name, _ROOM_FOR_A_TAG if rule.name in INVENTED else (0, 0))[unique]
    if column.length and column.length < room:
        purpose = " to keep values apart" if unique else ""
        return (
            f'holds {column.length} characters, and "{rule.name}" needs {room}{purpose}; '
            '"token" fits any length'
        )
    return None


def _broken_references(schema: Schema, rules: Rules) -> Iterator[str]:
    for table in schema.tables:
        if (own := rules[table.name]) is None:
            continue
        for link in table.references:
            # A reference with a NULL in it refers to nothing.
            if link.table not in rules or any(own[each].name == NULL for each in link.columns):
                continue
            if (parent := rules[link.table]) is None:
                yield (
                    f"{table.name}.{link.columns[0]} refers to {link.table}, which is emptied; "
                    f'empty both, or give it the rule "{NULL}"'
                )
                continue
            for name, to in zip(link.columns, link.to, strict=True):
                if own[name] != parent[to]:
                    target = f"{link.table}.{to}"
                    yield f"{table.name}.{name} refers to {target}, and needs the same rule"


def _table(table: Table, rules: Mapping[str, Rule] | None, hasher: Hasher) -> Json:
    columns = []
    for column in table.columns:
        rule = rules[column.name] if rules is not None else Rule(NULL)
        text = {"value": _text(rule.value)} if rule.name == "constant" else {}
        columns.append(column.model_dump() | {"kind": column.kind} | _rule(rule, hasher) | text)
    return table.model_dump() | {"columns": columns, "empty": rules is None}


def _rule(rule: Rule, hasher: Hasher) -> Json:
    if rule.name == "password":
        return {"rule": rule.name, "hashes": hasher(str(rule.value))}
    paths = {path: _rule(each, hasher) for path, each in rule.paths.items()}
    return {"rule": rule.name, "value": rule.value, "paths": paths}


def _text(constant: object) -> str:
    """Return a constant in a form that both engines read."""
    return str(int(constant) if isinstance(constant, bool) else constant)
