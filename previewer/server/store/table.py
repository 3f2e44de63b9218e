"""Records as rows: a column for each field, with nested values in columns of type JSON."""

import json
import sqlite3
import time
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Generic, TypeVar

from pydantic_core import to_json, to_jsonable_python

from previewer.common.errors import NotFound
from previewer.server.model import Record
from previewer.server.store.database import Database

R = TypeVar("R", bound=Record)

# How many decoded rows a table remembers. One that has a row for each preview remembers more, or
# a list of them all would decode each anew.
FEW, MANY = 512, 10_000
# After this long a table starts anew, or it would fill up with rows that nobody reads any more.
REMEMBER_SECONDS = 600


class Table(Generic[R]):
    """The rows of one kind of record, which come in the order that they were added.

    Keyword arguments are column names, and `scripts/mypy_tables.py` has mypy check them against the
    record's fields. A table with generated columns is a subclass that lists them in `Generated`.
    """

    class Generated:
        """The columns that SQLite computes. They can select rows, but cannot be changed."""

    def __init__(self, database: Database, name: str, record: type[R], cached: int = FEW) -> None:
        self._cached = cached
        self._database = database
        self._name = name
        self._record = record
        columns = database.read(f"PRAGMA table_info({name})")
        self._remembered: dict[str, tuple[sqlite3.Row, R]] = {}
        self._forget_at = 0.0
        self._json = {column["name"] for column in columns if "JSON" in column["type"]}

    def get(self, id: str) -> R:
        if (record := self.last(id=id)) is None:
            raise NotFound(f"There is no {self._record.__name__.lower()} with the id {id}.")
        return record

    def all(self, **equal: object) -> list[R]:
        return self._select(equal, "ORDER BY rowid")

    def ids(self, **equal: object) -> list[str]:
        sql = f"SELECT id FROM {self._name} WHERE {_all_match(equal)} ORDER BY rowid"
        return [row["id"] for row in self._database.read(sql, self._encode(equal))]

    def pairs(self, column: str, /, **equal: object) -> list[tuple[str, str]]:
        """Return each row's id with its value in a column of text, without decoding the rows."""
        sql = f"SELECT id, {column} FROM {self._name} WHERE {_all_match(equal)} ORDER BY rowid"
        return [(row[0], row[1]) for row in self._database.read(sql, self._encode(equal))]

    def last(self, **equal: object) -> R | None:
        return next(iter(self._select(equal, "ORDER BY rowid DESC LIMIT 1")), None)

    def newest(self, limit: int, **equal: object) -> list[R]:
        return self._select(equal, f"ORDER BY rowid DESC LIMIT {limit:d}")

    def page(self, limit: int, before: str | None, /, **equal: object) -> list[R]:
        """Return the newest rows that are older than the one with the id `before`, if any has."""
        rows = self._database.read(f"SELECT rowid FROM {self._name} WHERE id = ?", [before])
        older = f"AND rowid < {rows[0][0]:d}" if rows else ""
        return self._select(equal, f"{older} ORDER BY rowid DESC LIMIT {limit:d}")

    def count(self, **equal: object) -> int:
        sql = f"SELECT count(*) FROM {self._name} WHERE {_all_match(equal)}"
        return int(self._database.read(sql, self._encode(equal))[0][0])

    def add(self, record: R) -> R:
        fields = vars(record)
        self._database.write(
            f"INSERT INTO {self._name} ({', '.join(fields)}) "
            f"VALUES ({', '.join('?' * len(fields))})",
            self._encode(fields),
        )
        return record

    def put(self, record: R) -> R:
        """Add the record, or change the fields that it sets explicitly in the stored one."""
        with self._database.transaction():
            if (stored := self.last(id=record.id)) is None:
                return self.add(record)
            given = {field: getattr(record, field) for field in record.model_fields_set}
            changes = {f: value for f, value in given.items() if getattr(stored, f) != value}
            return self.update(record.id, **changes) if changes else stored

    def update(self, id: str, /, **changes: object) -> R:
        """Change only these columns, so that writers of different columns never collide."""
        assignments = ", ".join(f"{column} = ?" for column in changes)
        with self._database.transaction():
            self._database.write(
                f"UPDATE {self._name} SET {assignments} WHERE id = ?", [*self._encode(changes), id]
            )
            return self.get(id)

    def update_each(self, ids: Sequence[str], /, **changes: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in changes)
        sql = f"UPDATE {self._name} SET {assignments} WHERE id IN (SELECT value FROM json_each(?))"
        self._database.write(sql, [*self._encode(changes), json.dumps(ids)])

    def delete(self, **equal: object) -> None:
        sql = f"DELETE FROM {self._name} WHERE {_all_match(equal)}"
        self._database.write(sql, self._encode(equal))

    def delete_older(self, than: datetime, **equal: object) -> None:
        sql = f"DELETE FROM {self._name} WHERE created_at < ? AND {_all_match(equal)}"
        self._database.write(sql, [to_jsonable_python(than), *self._encode(equal)])

    def _select(self, equal: dict[str, object], order: str) -> list[R]:
        sql = f"SELECT * FROM {self._name} WHERE {_all_match(equal)} {order}"
        return [self._decode(row) for row in self._database.read(sql, self._encode(equal))]

    def _encode(self, fields: dict[str, object]) -> list[object]:
        return [self._encode_one(column, value) for column, value in fields.items()]

    def _encode_one(self, column: str, value: object) -> object:
        if value is None:
            return None
        if column in self._json:
            return to_json(value).decode()
        return value if type(value) in (str, int, bool) else to_jsonable_python(value)

    def _decode(self, row: sqlite3.Row) -> R:
        """Return the row's record. Records are frozen, so an unchanged row's comes from a cache."""
        known = self._remembered.get(row["id"])
        if known is None and (
            len(self._remembered) >= self._cached or time.monotonic() >= self._forget_at
        ):
            self._remembered.clear()
            self._forget_at = time.monotonic() + REMEMBER_SECONDS
        if known is None or known[0] != row:
            known = self._remembered[row["id"]] = row, self._validate(row)
        return known[1]

    def _validate(self, row: sqlite3.Row) -> R:
        fields = dict(row)
        nested = {column: json.loads(fields[column]) for column in self._json if fields[column]}
        return self._record.model_validate(fields | nested)


def _all_match(equal: dict[str, object]) -> str:
    return _condition(*equal)


@cache
def _condition(*columns: str) -> str:
    return " AND ".join(f"{column} IS ?" for column in columns) or "TRUE"
