"""Tables whose names and values have the characters that clients and scripts treat specially."""

from hypothesis import strategies as st

_MARKS = [*"'\"`\\;:|\t\n\r é%,(.#", "{}", "--", "/*", "$$", "\r\n"]
# MariaDB allows no name that ends with a space.
NAME = st.lists(st.sampled_from(_MARKS), max_size=3).map(lambda marks: f"X{''.join(marks)}x")
_PIECES = st.sampled_from([*_MARKS, "NULL", "\\N", "\\.", "\x1a", "\b", "\U0001f600"])
_TEXT = st.lists(_PIECES, max_size=3).map("".join)
_BYTES = st.binary(max_size=4) | _TEXT.map(str.encode)
ROWS = st.lists(st.tuples(st.none() | _TEXT, st.none() | _BYTES), max_size=5)


def quoted(engine, name):
    mark = '"' if engine == "postgres" else "`"
    return mark + name.replace(mark, mark * 2) + mark


def create_table(engine, name, column, rows):
    """Return the script for a table with an `id`, the named column of text, and bytes as `data`."""
    is_postgres, table = engine == "postgres", quoted(engine, name)

    def literal(value):
        if value is None:
            return "NULL"
        if isinstance(value, bytes):
            return f"decode('{value.hex()}', 'hex')" if is_postgres else f"X'{value.hex()}'"
        data = literal(value.encode())
        return f"convert_from({data}, 'UTF8')" if is_postgres else data

    columns = f"id int PRIMARY KEY, {quoted(engine, column)} text, data "
    return f"CREATE TABLE {table} ({columns}{'bytea' if is_postgres else 'blob'});\n" + "".join(
        f"INSERT INTO {table} VALUES ({number}, {literal(text)}, {literal(data)});\n"
        for number, (text, data) in enumerate(rows)
    )
