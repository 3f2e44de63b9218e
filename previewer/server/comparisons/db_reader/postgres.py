"""PostgreSQL, through psql."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from . import postgres_sums
from .client import Client, unescape
from .database import Batch, Column, Database, Sums, Table, Unreadable, new_table
from .kinds import typed

# Whatever a database or a role sets, values print the same, and no row is hidden in silence.
_SETTINGS = (
    "statement_timeout=0 lock_timeout=30s timezone=UTC datestyle=ISO intervalstyle=postgres "
    "extra_float_digits=3 row_security=off synchronize_seqscans=off jit=off "
    "max_parallel_workers_per_gather=0 default_transaction_read_only=off"
)
_TABLES = r"""
WITH RECURSIVE tree(root, member) AS (
    SELECT oid, oid FROM pg_class WHERE relkind IN ('r', 'p', 'm', 'f') AND NOT relispartition
        AND relnamespace::regnamespace::text !~ '^(pg_|information_schema$)'
    UNION ALL SELECT root, oid FROM tree JOIN pg_inherits ON inhparent = member
        JOIN pg_class ON oid = inhrelid AND relispartition
), listed AS (SELECT root, array_agg(member) AS members FROM tree GROUP BY root)
SELECT jsonb_strip_nulls(jsonb_build_object(
    'name', concat(nullif(nspname || '.', 'public.'), relname),
    'sql', CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || format('%I.%I', nspname, relname),
    'id', root::text,
    'role', CASE WHEN relkind = 'm' THEN 'derived' WHEN relkind = 'f' THEN 'unread' END,
    'empty', NOT relispopulated,
    'bytes', (SELECT sum(pg_total_relation_size(each)) FROM unnest(members) AS each),
    'files', (
        SELECT jsonb_object_agg(oid, relfilenode::text) FROM pg_class WHERE oid = ANY (members)),
    'columns', (
        SELECT jsonb_agg(jsonb_build_object(
            'name', attname, 'sql', quote_ident(attname), 'id', attnum,
            'type', format_type(atttypid, atttypmod),
            'base', CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) END,
            'options', concat(attnotnull, pg_get_expr(adbin, adrelid)),
            'derived', to_jsonb(a) ->> 'attgenerated' <> '',
            'serial', attidentity <> '' OR pg_get_expr(adbin, adrelid) ~ '^nextval|uuid',
            'labels', CASE typtype WHEN 'e' THEN (
                SELECT jsonb_agg(enumlabel) FROM pg_enum WHERE enumtypid = atttypid) END
        ) ORDER BY attnum)
        FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = root AND attnum > 0 AND NOT attisdropped),
    'keys', (
        SELECT jsonb_agg(jsonb_build_array(contype, conkey, confrelid::text, confkey))
        FROM pg_constraint WHERE conrelid = root AND contype IN ('p', 'f')),
    'on_update', (
        SELECT string_agg(prosrc || encode(tgargs, 'escape'), ' ')
        FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
        WHERE tgrelid = root AND tgtype & 18 = 18 AND NOT tgisinternal),
    'indexes', (
        SELECT jsonb_object_agg(i.relname, regexp_replace(pg_get_indexdef(i.oid), ' ON \S+', ''))
        FROM pg_index JOIN pg_class i ON i.oid = indexrelid
        WHERE indrelid = root AND NOT EXISTS (
            SELECT FROM pg_constraint WHERE conindid = i.oid AND conrelid = root)),
    'constraints', (
        SELECT jsonb_object_agg(conname, pg_get_constraintdef(oid))
        FROM pg_constraint WHERE conrelid = root AND contype <> 'n'),
    'write_locks', ({write_locks})
))
FROM listed JOIN pg_class c ON c.oid = root JOIN pg_namespace n ON n.oid = relnamespace
"""
# A lock that blocks only writes is in no log, so this lists what takes one to make: an index's
# file, a trigger, and a foreign key, which puts triggers on both its tables. An index that was
# built concurrently was made valid by a later transaction than the one that gave it its columns.
# A bare LOCK TABLE in such a mode makes nothing, and so is not seen.
_WRITE_LOCKS = """
SELECT jsonb_agg(made) FROM (
    SELECT 'index ' || i.relfilenode FROM pg_index x JOIN pg_class i ON i.oid = indexrelid
    JOIN pg_attribute a ON (attrelid, attnum) = (indexrelid, 1)
    WHERE indrelid = ANY (members) AND i.relkind = 'i'
        AND (x.xmin = a.xmin OR (i.xmin <> x.xmin AND i.relfilenode <> i.oid))
    UNION ALL
    SELECT concat('trigger ', oid, tgenabled) FROM pg_trigger WHERE tgrelid = ANY (members)
) AS marks(made)
"""
_LARGE_OBJECTS = "(large objects)"
# The start of the log's present file, and the next transaction. The clone's own log goes on, so
# its end is no longer where it was when the snapshot was taken.
_POSITION = """
SELECT lsn - (pg_walfile_name_offset(lsn)).file_offset || ' '
    || txid_snapshot_xmax(txid_current_snapshot()) % 4294967296
FROM pg_current_wal_lsn() AS lsn
"""
# Locks against reads are logged, so that a standby can take them too. The server runs pg_waldump,
# since only it knows where that is. The first run fails if that part of the log is gone. The second
# may end in the middle of a record.
_LOCKS = r"""
CREATE TEMPORARY TABLE logged (line text);
SELECT format('COPY logged FROM PROGRAM %L', format(
    '%1$s -n 1 >/dev/null && {{ %1$s -r Standby -e %2$s || true; }}',
    format('%L -p pg_wal -t %s -s {start}', setting || '/pg_waldump', timeline_id),
    pg_current_wal_flush_lsn()))
FROM pg_config, pg_control_checkpoint() WHERE name = 'BINDIR' \gexec
SELECT DISTINCT coalesce(pg_partition_root(taken[3]::oid)::oid, taken[3]::oid)
FROM logged, regexp_matches(line, 'xid (\d+) db (\d+) rel (\d+)', 'g') AS taken
WHERE taken[1]::bigint >= {transaction:d}
    AND taken[2]::oid = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class Postgres(Database):
    engine, null = "postgres", b"\x01N"

    def __init__(self, client: Client, database: str, name: str) -> None:
        self.name = name
        self._client = client
        self._database = database

    @classmethod
    def all(cls, place: Sequence[str], user: str, prefix: str = "") -> list[Database]:
        """`place` is the start of a command that runs the rest of it beside the server."""
        options = " ".join(f"-c {each}" for each in _SETTINGS.split())
        variables = (f"PGUSER={user}", f"PGOPTIONS={options}", "PGCLIENTENCODING=UTF8")
        psql = ("psql", "-XAtqw", "-vON_ERROR_STOP=1", "--dbname=template1")
        client = Client([*place, "env", *variables, *psql], _connect, r"\echo {}")
        listing = (
            "SELECT to_json(datname) FROM pg_database WHERE NOT datistemplate AND datallowconn"
        )
        names = map(json.loads, client.lines_once_started(listing))
        return [cls(client, each, prefix + each) for each in names]

    def tables(self) -> list[Table]:
        listed = self._ask(_TABLES.replace("{write_locks}", _WRITE_LOCKS))
        by_id = {each["id"]: new_table(**each) for each in map(json.loads, listed)}
        for table in by_id.values():
            on_update = table.pop("on_update", "").lower()
            table["columns"] = [_column(each, on_update) for each in table["columns"]]
        for table in by_id.values():
            for kind, own, parent_id, theirs in table.pop("keys", ()):
                if kind == "p":
                    table["key"] = _names(table, own)
                elif parent := by_id.get(parent_id):
                    to = {"table": parent["name"], "to": _names(parent, theirs)}
                    table["references"].append({"columns": _names(table, own), **to})
        has_objects = self._ask("SELECT 1 FROM pg_largeobject_metadata LIMIT 1")
        return [*by_id.values(), *([_large_objects()] if has_objects else [])]

    def size(self) -> int:
        return int(self._ask("SELECT pg_database_size(current_database())")[0])

    def count(self, table: Table) -> int:
        return int(self._ask(f"SELECT count(*) FROM {table['sql']}")[0])

    def read(self, table: Table, columns: Sequence[Column]) -> Iterator[Batch]:
        query = f"SELECT {', '.join(each['sql'] for each in columns)} FROM {table['sql']}"
        copy = rf"COPY ({query}) TO STDOUT (NULL E'\001N')"
        return self._client.batches(self._database, copy, len(columns))

    def summarize(self, table: Table) -> tuple[int, list[Sums]]:
        return postgres_sums.summarize(self._ask, table)

    def decode(self, column: Column, values: Sequence[bytes]) -> Sequence[bytes]:
        if column["kind"] == "bytes":
            return [each if each == self.null else bytes.fromhex(each.decode()) for each in values]
        return unescape(values)

    def position(self) -> str | None:
        try:
            return self._ask(_POSITION)[0]
        except Unreadable:
            return None

    def locked_since(self, position: str) -> set[str] | None:
        start, transaction = position.split()
        try:
            if self._ask("SHOW wal_level") == ["minimal"]:
                return None
            return set(self._ask(_LOCKS.format(start=start, transaction=int(transaction))))
        except Unreadable:  # before version 12, or that part of the log is gone
            return None

    def _ask(self, query: str) -> list[str]:
        return [each.decode(errors="replace") for each in self._client.lines(self._database, query)]


def _connect(database: str) -> str:
    conninfo = "dbname='" + database.replace("\\", "\\\\").replace("'", "\\'") + "'"
    quoted = '"' + conninfo.replace('"', '""') + '"'
    # A line's end would end the command, and only single quotes have an escape for it.
    argument = quoted.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n")
    return f"\\connect -reuse-previous=on '{argument}'"


def _column(listed: dict[str, Any], on_update: str) -> Column:
    base = listed.pop("base", listed["type"])
    column = typed(base) | listed | ({"kind": "enum"} if "labels" in listed else {})
    # Each of these prints a value in the form that other types print it in.
    form = {"bytes": "encode({}, 'hex')", "single": "{}::float8"}.get(column["kind"], "{}")
    if base.endswith("[]"):
        form = "to_json({})"
    elif base == "money":
        form = "{}::numeric"
    elif base.startswith("character(") or base in ("inet", "bpchar"):
        form = "{}::text"
    stamped = column["name"].lower() in on_update
    return column | {"sql": form.format(column["sql"]), "stamped": stamped}


def _names(table: Table, numbers: Sequence[int]) -> list[str]:
    names = {each["id"]: each["name"] for each in table["columns"]}
    return [names[each] for each in numbers]


def _large_objects() -> Table:
    columns = [
        typed("oid") | {"name": "oid", "sql": "oid", "serial": True},
        typed("bytea") | {"name": "data", "sql": "encode(lo_get(oid), 'hex')"},
    ]
    return new_table(_LARGE_OBJECTS, "pg_largeobject_metadata", columns=columns, key=["oid"])
