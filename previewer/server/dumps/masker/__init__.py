"""The program that masks a dump in a scratch machine. It needs only Python and `load_dump`.

The result is written from parts that are each asked for: the schema, and every table's masked rows.
So whatever else a dump holds, such as large objects, is left out.
"""

from typing import Any

# A table or a column as `describe` lists it, or as the server's plan has it.
Json = dict[str, Any]


def stored_columns(table: Json) -> list[Json]:
    """Return the columns that a dump has values for."""
    return [each for each in table["columns"] if not each["generated"]]


def has_mask(column: Json) -> bool:
    """Whether the column's values pass through a mask. The query itself gives those of `null`."""
    return column["rule"] not in ("keep", "null")
