"""What the db_reader needs of each kind of database."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

BATCH_BYTES = 1024**2

# For each column that was asked for, its values in some of the rows, as text.
Batch = Sequence[Sequence[bytes]]
# The fields of these three in measure/survey.py, where they are described. A column and a table
# also have `sql`, which is how a query names them, and a definition is still text.
Column = dict[str, Any]
Table = dict[str, Any]
Sums = dict[str, Any]


class Unreadable(Exception):
    """It carries none of the client's words, since those may quote a row."""


def new_table(name: str, sql: str, **fields: object) -> Table:
    empty: Table = {"columns": [], "key": [], "references": [], "indexes": {}, "constraints": {}}
    return {"name": name, "sql": sql, **empty, **fields}


class Database(ABC):
    engine: str
    name: str
    # What stands for NULL in a batch.
    null: bytes

    @abstractmethod
    def tables(self) -> list[Table]:
        """Everything in the catalogue that holds rows, even if it cannot be read."""

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def count(self, table: Table) -> int: ...

    @abstractmethod
    def read(self, table: Table, columns: Sequence[Column]) -> Iterator[Batch]:
        """Yield the values as the engine prints them. The caller must take every batch."""

    def summarize(self, table: Table) -> tuple[int, list[Sums]] | None:
        """Return a table's number of rows and its columns' sums, if the engine can compute them."""
        return None

    def decode(self, column: Column, values: Sequence[bytes]) -> Sequence[bytes]:
        """Undo the engine's escapes, so that a value is the same in every engine."""
        return values

    def position(self) -> str | None:
        """Where its log stands."""
        return None

    def locked_since(self, position: str) -> set[str] | None:
        """The ids of the tables that have been locked against reads, if the log shows that."""
        return None
