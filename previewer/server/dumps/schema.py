"""A dump's tables, as the masker describes them."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from previewer.server.model import Value

Name = Annotated[str, Field(max_length=1000)]

# The first that matches a type's name counts.
_KINDS = {
    "text": r"(var|bp)?char|\w*text|name",
    "json": r"jsonb?",
    "integer": r"\w*(?<!po)int[248]?|year",
    "decimal": r"numeric|decimal|float[48]?|double",
    "boolean": r"bool",
    "date": r"date",
    "timestamp": r"timestamp(tz)?|datetime",
    "uuid": r"uuid",
    "inet": r"inet|cidr",
    "bytes": r"bytea|\w*blob|\w*binary",
    "enum": r"enum",
}
_KIND = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))


class Column(Value):
    name: Name
    # The engine's own name for the type, without its sizes.
    type: Name
    # The most characters that it holds, if its type says so.
    length: int | None = None
    nullable: bool = True
    generated: bool = False
    # Whether it is in the primary key.
    key: bool = False
    # `alone` if no two of its values may be equal, and `part` if it is in any other unique index.
    unique: Literal["alone", "part"] | None = None

    @property
    def kind(self) -> str:
        found = _KIND.fullmatch(self.type)
        return found.lastgroup if found and found.lastgroup else "other"


class Reference(Value):
    columns: tuple[Name, ...]
    table: Name
    to: tuple[Name, ...]


class Table(Value):
    # In PostgreSQL, the name begins with the schema's.
    name: Name
    # The name as a query spells it.
    sql: Name
    partitioned: bool = False
    columns: tuple[Column, ...]
    references: tuple[Reference, ...] = ()


class Schema(Value):
    engine: Literal["postgres", "mariadb"]
    tables: tuple[Table, ...]

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        """Refuse a reference to a column that is not there. Its whole table may be absent."""
        names = {table.name: {each.name for each in table.columns} for table in self.tables}
        if len(names) < len(self.tables):
            raise ValueError("two tables have one name")
        for table, link in ((one, link) for one in self.tables for link in one.references):
            to = {*link.to}
            is_known = {*link.columns} <= names[table.name] and to <= names.get(link.table, to)
            if not (is_known and 0 < len(link.columns) == len(link.to)):
                raise ValueError("a reference names other columns than its tables have")
        return self
