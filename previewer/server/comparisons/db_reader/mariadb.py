"""MariaDB and MySQL, through their own client."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .client import Client, unescape
from .database import Batch, Column, Database, Table, new_table
from .kinds import typed

# With the login that the official images, and Bitnami's, take from these variables. Without
# --binary-mode, the client would read USE itself, and misread some names.
_CLIENT = """
user=${MARIADB_USER:-$MYSQL_USER} password=${MARIADB_PASSWORD:-$MYSQL_PASSWORD}
root=${MARIADB_ROOT_PASSWORD:-$MYSQL_ROOT_PASSWORD}
[ -z "$root" ] && [ -n "$user" ] || user=root password=$root
MYSQL_PWD=$password exec "$(command -v mariadb || command -v mysql)" --user="$user" \\
    --batch --quick --unbuffered --skip-column-names --default-character-set=utf8mb4 \\
    --binary-mode --max-allowed-packet=1G --init-command="SET time_zone = '+00:00', sql_mode = ''"
"""
_SYSTEM = {"information_schema", "mysql", "performance_schema", "sys"}
# Their rows are on another server, or belong to other tables.
_REMOTE = ("FEDERATED", "CONNECT", "SPIDER", "S3")
_DERIVED = ("MRG_MyISAM", "MRG_MYISAM")
_LABEL = re.compile(r"'((?:[^']|'')*)'")
_OWN = "FROM information_schema.{} WHERE table_schema = database()"


class MariaDB(Database):
    engine, null = "mariadb", b"NULL"

    def __init__(self, client: Client, database: str, name: str) -> None:
        self.name = name
        self._client = client
        self._database = database

    @classmethod
    def all(cls, place: Sequence[str], prefix: str = "") -> list[Database]:
        command = [*place, "sh", "-c", _CLIENT]
        client = Client(command, lambda name: f"USE {_quote(name)};", "SELECT '{}';")
        names = map(bytes.decode, unescape(client.lines_once_started("SHOW DATABASES")))
        return [cls(client, each, prefix + each) for each in names if each not in _SYSTEM]

    def tables(self) -> list[Table]:
        # A sequence is listed as a table too, and holds no data.
        listed = self._ask(
            "table_name, table_type, engine",
            f"{_OWN.format('tables')} AND table_type NOT LIKE '%VIEW' AND table_type <> 'SEQUENCE'",
        )
        tables = {name: new_table(name, _quote(name), role=_role(way)) for name, _, way in listed}
        self._add_columns(tables)
        self._add_indexes(tables)
        self._add_constraints(tables)
        versioned = (tables[name] for name, type, _ in listed if type == "SYSTEM VERSIONED")
        return [*tables.values(), *map(_history, versioned)]

    def size(self) -> int:
        return int(self._ask("coalesce(sum(data_length), 0)", _OWN.format("tables"))[0][0])

    def count(self, table: Table) -> int:
        return int(self._ask("count(*)", f"FROM {table['sql']}")[0][0])

    def read(self, table: Table, columns: Sequence[Column]) -> Iterator[Batch]:
        query = f"SELECT {', '.join(each['sql'] for each in columns)} FROM {table['sql']}"
        return self._client.batches(self._database, query, len(columns))

    def decode(self, column: Column, values: Sequence[bytes]) -> Sequence[bytes]:
        return unescape(values)

    def _add_columns(self, tables: dict[str, Table]) -> None:
        triggers = self._ask(
            "event_object_table, action_statement",
            "FROM information_schema.triggers WHERE trigger_schema = database() "
            "AND event_manipulation = 'UPDATE'",
        )
        on_update: dict[str, str] = {}
        for table, statement in triggers:
            on_update[table] = on_update.get(table, "") + statement.lower()
        for table, name, type, options, extra, expression in self._ask(
            "table_name, column_name, column_type, concat_ws(' ', is_nullable, column_default), "
            "lower(extra), generation_expression",
            f"{_OWN.format('columns')} ORDER BY ordinal_position",
        ):
            if table in tables:
                stamped = "on update" in extra or name.lower() in on_update.get(table, "")
                column = _column(name, type) | {"options": options, "stamped": stamped}
                column |= {"derived": bool(expression), "serial": "auto_increment" in extra}
                tables[table]["columns"].append(column)
                if expression == "ROW END":
                    tables[table]["row_end"] = _quote(name)

    def _add_indexes(self, tables: dict[str, Table]) -> None:
        for table, name, column, many in self._ask(
            "table_name, index_name, column_name, non_unique",
            f"{_OWN.format('statistics')} ORDER BY seq_in_index",
        ):
            indexes = tables[table]["indexes"]
            indexes[name] = f"{indexes.get(name, many)} {column}"
            if name == "PRIMARY" and _is_plain(tables[table], column):
                tables[table]["key"].append(column)

    def _add_constraints(self, tables: dict[str, Table]) -> None:
        rules = {
            (table, name): f"{on_update} {on_delete}"
            for table, name, on_update, on_delete in self._ask(
                "table_name, constraint_name, update_rule, delete_rule",
                "FROM information_schema.referential_constraints "
                "WHERE constraint_schema = database()",
            )
        }
        # A reference that was made before its table keeps the case in which it was typed.
        spelt = {(t, c["name"].lower()): c["name"] for t in tables for c in tables[t]["columns"]}
        references: dict[tuple[str, str], dict[str, Any]] = {}
        for table, name, column, parent, to in self._ask(
            "table_name, constraint_name, column_name, "
            "referenced_table_name, referenced_column_name",
            f"{_OWN.format('key_column_usage')} AND referenced_table_name IS NOT NULL "
            "ORDER BY ordinal_position",
        ):
            own = references.setdefault((table, name), {"table": parent, "columns": [], "to": []})
            own["columns"].append(column)
            own["to"].append(spelt.get((parent, to.lower()), to))
        for (table, name), own in references.items():
            tables[table]["references"].append(own)
            tables[table]["constraints"][name] = f"{own} {rules.get((table, name))}"
        for table, name, clause in self._checks():
            tables[table]["constraints"][name] = clause

    def _checks(self) -> list[Any]:
        fields = "table_name, constraint_name, check_clause"
        source = "FROM information_schema.check_constraints"
        # In MariaDB a check's name is its table's own. In MySQL it is the schema's.
        if "MariaDB" not in self._ask("version()", "")[0][0]:
            source += " JOIN information_schema.table_constraints"
            source += " USING (constraint_schema, constraint_name)"
        return self._ask(fields, f"{source} WHERE constraint_schema = database()")

    def _ask(self, fields: str, rest: str) -> list[Any]:
        lines = self._client.lines(self._database, f"SELECT json_array({fields}) {rest}")
        return [json.loads(line) for line in unescape(lines)]


def _quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _role(engine: str | None) -> str:
    return "unread" if engine in _REMOTE else "derived" if engine in _DERIVED else "data"


def _is_plain(table: Table, name: str) -> bool:
    """Whether a column of the key is not the one that system versioning adds to it."""
    return any(each["name"] == name and not each["derived"] for each in table["columns"])


def _column(name: str, type: str) -> Column:
    column, sql = typed(type) | {"name": name}, _quote(name)
    if column["kind"] in ("timestamp", "instant"):
        column.setdefault("scale", 0)
    if column["kind"] == "enum":
        column["labels"] = [each.replace("''", "'") for each in _LABEL.findall(type)]
    if column["kind"] == "single" or type.startswith("bit"):
        # A float prints only six of its digits.
        sql = f"{sql} + 0e0" if column["kind"] == "single" else f"{sql} + 0"
    elif column["kind"] in ("text", "bytes", "enum") or type.startswith("set"):
        # The client prints that word for NULL too. No function may copy the value, since a result
        # that is over max_allowed_packet becomes NULL.
        sql = f"if(length({sql}) = 4 AND hex({sql}) = '4E554C4C', 'NULL!', {sql})"
    return column | {"sql": sql}


def _history(table: Table) -> Table:
    """Return the earlier versions of a table's rows, as a table of their own."""
    end = table.get("row_end", "row_end")
    source = f"{table['sql']} FOR SYSTEM_TIME ALL WHERE {end} <= now(6)"
    return new_table(f"{table['name']} (history)", source, columns=table["columns"], role="history")
