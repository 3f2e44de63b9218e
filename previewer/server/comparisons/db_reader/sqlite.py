"""A SQLite file."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from .database import BATCH_BYTES, Batch, Column, Database, Table, Unreadable, new_table
from .kinds import typed

# Its name, if it has one, and its condition to a depth of three brackets.
_CHECK = re.compile(
    r"""(?:CONSTRAINT\s+["`]?(\w+)["`]?\s+)?\bCHECK\s*"""
    r"(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))",
    re.IGNORECASE,
)
_MODULE = re.compile(r"\bUSING\s+(\w+)", re.IGNORECASE)
_CONTENT = re.compile(r"""\bcontent\s*=\s*['"`\[]?(\w*)""", re.IGNORECASE)
# These modules only show what other tables hold.
_DERIVED = ("fts5vocab", "fts4aux", "fts3tokenize", "dbstat")
_SHADOW = re.compile(r"(.+)_[a-z\d]+")


class SQLite(Database):
    engine, null = "sqlite", b"\0\xffnull"

    def __init__(self, path: str, name: str, size: int) -> None:
        self.name = name
        self._path = path
        self._size = size

    def tables(self) -> list[Table]:
        kinds = dict(self._ask("SELECT name, type FROM pragma_table_list WHERE schema = 'main'"))
        listed = dict(self._ask("SELECT name, sql FROM sqlite_schema WHERE type = 'table'"))
        roles = {
            name: self._role(name, sql) for name, sql in listed.items() if kinds[name] == "virtual"
        }
        # A virtual table whose rows cannot be read is stood for by the tables that hold them.
        opaque = {name for name, role in roles.items() if role == "unread"}
        for name in listed.keys() - roles.keys():
            if owner := _owner(name, opaque):
                roles[name], roles[owner] = "opaque", "hidden"
            elif kinds[name] == "shadow":
                roles[name] = "hidden"
        on_update: dict[str, str] = {}
        for name, sql in self._ask(
            "SELECT tbl_name, sql FROM sqlite_schema WHERE type = 'trigger'"
        ):
            on_update[name] = on_update.get(name, "") + sql.lower().partition("begin")[2]
        tables = [
            self._table(name, sql, roles.get(name, "data"), on_update.get(name, ""))
            for name, sql in listed.items()
            if roles.get(name) != "hidden"
        ]
        _resolve_references(tables)
        return tables

    def size(self) -> int:
        return self._size

    def count(self, table: Table) -> int:
        return int(self._ask(f"SELECT count(*) FROM {table['sql']}")[0][0])

    def read(self, table: Table, columns: Sequence[Column]) -> Iterator[Batch]:
        # A cast prints only 15 of a real's digits.
        form = "ifnull(CAST(iif(typeof({0}) = 'real', quote({0}), {0}) AS BLOB), x'{1}')"
        values = (form.format(each["sql"], self.null.hex()) for each in columns)
        rows, size = [], 0
        with _errors():
            for row in self._connection.execute(f"SELECT {', '.join(values)} FROM {table['sql']}"):
                rows.append(row)
                if (size := size + sum(map(len, row), 8 * len(row))) > BATCH_BYTES:
                    yield list(zip(*rows, strict=True))
                    rows, size = [], 0
        if rows:
            yield list(zip(*rows, strict=True))

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        # For writing, so that it can recover from the end of the app.
        return sqlite3.connect(self._path, timeout=30)

    def _ask(self, query: str, *values: str) -> list[Any]:
        with _errors():
            return self._connection.execute(query, values).fetchall()

    def _role(self, name: str, sql: str) -> str:
        """Return a virtual table's role. A full-text index has its rows, or only their words."""
        module, content = _MODULE.search(sql), _CONTENT.search(sql)
        if (module and module[1].lower() in _DERIVED) or (content and content[1]):
            return "derived"
        try:
            self._ask(f"SELECT * FROM {_quote(name)} LIMIT 1")
        except Unreadable:
            return "unread"
        return "unread" if content else "data"

    def _table(self, name: str, sql: str, role: str, on_update: str) -> Table:
        table = new_table(name, _quote(name), role=role)
        if role in ("unread", "derived"):
            return table | {"empty": True}
        # `hidden` is 1 for a virtual table's own columns, and more for a generated one.
        listed = self._ask(
            'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?) '
            "WHERE hidden <> 1",
            name,
        )
        for column, type, required, default, _, hidden in listed:
            fields = {"name": column, "sql": _quote(column), "options": f"{required} {default}"}
            fields |= {"derived": hidden > 1, "stamped": column.lower() in on_update}
            table["columns"].append(_typed(type.lower()) | fields)
        table["key"] = [each[0] for each in sorted(listed, key=lambda each: each[4]) if each[4]]
        self._add_indexes(table)
        self._add_constraints(table, sql)
        return table

    def _add_indexes(self, table: Table) -> None:
        for index, unique, origin in self._ask(
            'SELECT name, "unique", origin FROM pragma_index_list(?)', table["name"]
        ):
            members = self._ask("SELECT ifnull(name, '') FROM pragma_index_info(?)", index)
            columns = ", ".join(each for (each,) in members)
            if origin == "c":
                table["indexes"][index] = f"{unique} {columns}"
            elif origin == "u":
                table["constraints"][f"unique ({columns})"] = ""

    def _add_constraints(self, table: Table, sql: str) -> None:
        constraints, references = table["constraints"], dict[int, dict[str, Any]]()
        if table["key"]:
            constraints["primary key"] = ", ".join(table["key"])
        for id, _, parent, column, to, *rules in self._ask(
            "SELECT * FROM pragma_foreign_key_list(?) ORDER BY id, seq", table["name"]
        ):
            constraints[f"foreign key ({column})"] = f"{parent} {to} {rules}"
            own = references.setdefault(id, {"table": parent, "columns": [], "to": []})
            own["columns"].append(column)
            own["to"] += [to] if to else []
        table["references"] = list(references.values())
        for number, (check, condition) in enumerate(_CHECK.findall(sql), 1):
            constraints[check or f"check {number}"] = condition


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    # SQLite quotes a damaged schema in its complaint, which then cannot be decoded.
    except (sqlite3.Error, UnicodeDecodeError):
        raise Unreadable from None


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _typed(type: str) -> Column:
    column = typed(type)
    # Every real has eight bytes, and a `STRING` column turns text into numbers.
    kind = {"single": "float"}.get(column["kind"], column["kind"])
    return column | {"kind": "other" if type.startswith("string") else kind}


def _owner(name: str, virtual: set[str]) -> str | None:
    """Return the virtual table that keeps its rows in the table of this name."""
    while shadow := _SHADOW.fullmatch(name):
        if (name := shadow[1]) in virtual:
            return name
    return None


def _resolve_references(tables: Sequence[Table]) -> None:
    """Give each foreign key its parent's own spelling, and the parent's key if it names none."""
    by_name = {each["name"].lower(): each for each in tables}
    for own in (reference for table in tables for reference in table["references"]):
        if parent := by_name.get(own["table"].lower()):
            names = {each["name"].lower(): each["name"] for each in parent["columns"]}
            own["table"] = parent["name"]
            own["to"] = [names.get(each.lower(), each) for each in own["to"]] or parent["key"]
