"""Masking on PostgreSQL. Rows travel in the text form of COPY."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO

from previewer.server.deploy.load_dump import postgres
from previewer.server.deploy.load_dump.script import Piece, pattern

from . import Json, stored_columns
from .engine import Codec, Engine, input_of, output_of

# A partition is read through its root, and an extension fills its own tables when it is created.
_TABLES = """
WITH RECURSIVE types (id, base, modifier, not_null) AS (
    SELECT oid, oid, -1, false FROM pg_type WHERE typtype <> 'd'
    UNION ALL
    SELECT oid, base, greatest(modifier, typtypmod), not_null OR typnotnull
    FROM pg_type JOIN types ON typbasetype = id WHERE typtype = 'd'),
uniques AS (
    SELECT coalesce(pg_partition_root(indrelid), indrelid) AS root, attname,
        indnkeyatts = 1 AND indpred IS NULL AND indexprs IS NULL AS alone, indisprimary
    FROM pg_index JOIN pg_attribute ON attrelid = indrelid
    WHERE (indisunique OR indisexclusion) AND (attnum = ANY (indkey[:indnkeyatts - 1])
        OR indexprs IS NOT NULL AND EXISTS (SELECT FROM pg_depend WHERE objid = indexrelid
            AND classid = 'pg_class'::regclass AND refobjid = indrelid AND refobjsubid = attnum)))
SELECT jsonb_build_object(
    'name', nspname || '.' || relname,
    'sql', format('%I.%I', nspname, relname),
    'partitioned', relkind = 'p',
    'columns', (SELECT coalesce(jsonb_agg(jsonb_build_object(
            'name', attname,
            'type', CASE WHEN typtype = 'e' THEN 'enum' WHEN typcategory = 'A' THEN 'array'
                ELSE typname END,
            'length', CASE WHEN typname IN ('varchar', 'bpchar')
                THEN nullif(greatest(atttypmod, modifier), -1) - 4 END,
            'nullable', NOT (attnotnull OR not_null),
            'generated', attgenerated <> '',
            'key', EXISTS (SELECT FROM uniques u
                WHERE root = c.oid AND u.attname = a.attname AND indisprimary),
            'unique', (SELECT CASE bool_or(alone) WHEN true THEN 'alone' WHEN false THEN 'part' END
                FROM uniques u WHERE root = c.oid AND u.attname = a.attname)
        ) ORDER BY attnum), '[]')
        FROM pg_attribute a JOIN types ON id = atttypid JOIN pg_type t ON t.oid = base
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
    'references', (SELECT coalesce(jsonb_agg(jsonb_build_object(
            'table', (SELECT nspname || '.' || relname FROM pg_class p
                JOIN pg_namespace s ON s.oid = relnamespace
                WHERE p.oid = coalesce(pg_partition_root(confrelid), confrelid)),
            'columns', (SELECT jsonb_agg(attname ORDER BY array_position(conkey, attnum))
                FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey)),
            'to', (SELECT jsonb_agg(attname ORDER BY array_position(confkey, attnum))
                FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey))
        )), '[]')
        FROM pg_constraint WHERE contype = 'f' AND conrelid = c.oid AND conparentid = 0))
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
    AND NOT EXISTS (SELECT FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
ORDER BY nspname, relname"""
# A user mapping holds the password of another server.
_DROP_USER_MAPPINGS = r"""
SELECT format('DROP USER MAPPING FOR %I SERVER %I', usename, srvname)
FROM pg_user_mappings \gexec"""
# Of the database's own settings only the search path is kept, since any other can be a secret.
# pg_sequences has no position for a sequence that was restarted and not used since.
_STATE = r"""
SELECT format('SELECT format(%L, %L, last_value, is_called) FROM %s',
    'SELECT pg_catalog.setval(%L, %s, %L);', name, name)
FROM pg_sequences, format('%I.%I', schemaname, sequencename) AS name \gexec
SELECT format('ALTER DATABASE preview SET %s;',
    regexp_replace(setting, '^search_path=""$', 'search_path='''''))
FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) AS setting
WHERE datname = 'preview' AND setting ~ '^search_path=.'"""
_FORMS = "SET client_encoding = UTF8; SET timezone = UTC; SET datestyle = ISO;"
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_ESCAPING = str.maketrans(_ESCAPES)
_UNESCAPED = {new: old for old, new in _ESCAPES.items()} | {"\\b": "\b", "\\f": "\f", "\\v": "\v"}
_ERROR = re.compile(r"^psql:<stdin>:(\d+): ERROR:  ([\dA-Z]{5}): (.*)", re.MULTILINE)
_MISSING = re.compile(
    r'(extension|type|role|collation) "[\w.-]{1,130}" (is not available|does not exist)'
)
_FIELD = re.compile(
    r"^(?:TABLE|COLUMN|CONSTRAINT) NAME:  (.+)|^CONTEXT:  COPY (\w+), line", re.MULTILINE
)
_CAUSES = {
    "22001": "a value is too long",
    "22003": "a number is out of range",
    "22007": "a value is no date",
    "22P02": "a value is not of its column's type",
    "23502": "a NOT NULL constraint fails",
    "23503": "a foreign key fails",
    "23505": "values that must be unique are not",
    "23514": "a check constraint fails",
    "23P01": "an exclusion constraint fails",
    "53100": "the scratch machine's disk is full, so raise limits.disk",
}


class Postgres(Engine):
    null = "\\N"
    settings = (
        "/var/lib/postgresql/data/postgresql.auto.conf",
        "fsync = off\nwal_level = minimal\nmax_wal_senders = 0\nautovacuum = off\n"
        "max_wal_size = 1GB\nmaintenance_work_mem = 256MB\nmax_locks_per_transaction = 1024\n",
    )
    for_rows = pattern(rb"(?:SET|UPDATE|DELETE|TRUNCATE|SELECT\s+pg_catalog\.set_config)\b")

    def client(self, database: str | None, *, loads: bool = False) -> list[str]:
        manner = ("--single-transaction", "--output=/dev/null") if loads else ("-At",)
        checks = ("--set=ON_ERROR_STOP=1", "--set=VERBOSITY=verbose")
        return ["psql", "-Xq", *checks, *manner, "-Upreview", "--file=-", database or "template1"]

    def create(self, database: str) -> None:
        self.ask(
            f"DROP DATABASE IF EXISTS {database}; CREATE DATABASE {database} TEMPLATE template0"
        )

    def pieces(self) -> Iterator[Piece]:
        if self.dump.form == "postgres archive":
            return postgres.pieces(postgres.archive_lines(self.dump.path))
        return self.of_one_database(postgres.pieces(self.dump.lines()), postgres.OWN_DATABASES)

    def describe(self) -> list[Json]:
        self.ask(_DROP_USER_MAPPINGS, "preview")
        return [*map(json.loads, self.ask(f"SET search_path = pg_catalog; {_TABLES}", "preview"))]

    def create_source(self, tables: Sequence[Json]) -> None:
        self.create("source")
        with input_of(self.client("source", loads=True)) as client:
            client.write(self.before_rows())

    def before_rows(self) -> bytes:
        return _schema("pre-data")

    def after_rows(self) -> bytes:
        # This section also fills the materialised views, from the masked rows.
        return "\n".join([*self.ask(_STATE, "preview"), ""]).encode() + _schema("post-data")

    def rows_of(self, table: Json) -> AbstractContextManager[IO[bytes]]:
        fields = ", ".join(map(_field, stored_columns(table)))
        source = table["sql"] if table["partitioned"] else f"ONLY {table['sql']}"
        query = f"{_FORMS} COPY (SELECT {fields} FROM {source}) TO STDOUT"
        return output_of(self.client("source"), query)

    def codec(self, column: Json) -> Codec:
        if column["kind"] == "bytes":
            return Codec(
                lambda field: bytes.fromhex(field[3:]).decode(errors="surrogateescape"),
                lambda value: "\\\\x" + value.encode(errors="surrogateescape").hex(),
            )
        return Codec(_unescape, _escape)

    def script_for(self, table: Json, batches: Iterable[str]) -> Iterator[str]:
        names = ", ".join(_quote(each["name"]) for each in stored_columns(table))
        yield f"COPY {table['sql']} {names and f'({names})'} FROM stdin;\n"
        yield from (f"{each}\n" for each in batches)
        yield "\\.\n\n"

    def explain_load(self, errors: str) -> str:
        if not (found := _ERROR.search(errors)):
            return "PostgreSQL stopped, perhaps for lack of memory or disk."
        missing = _MISSING.match(found[3]) if found[2][:2] in ("0A", "42", "58") else None
        why = missing[0] if missing else _CAUSES.get(found[2], "its text could quote a row")
        return f"PostgreSQL gave the error {found[2]} at line {found[1]}: {why}."

    def explain_result(self, errors: str) -> tuple[str, list[str]]:
        code = found[2] if (found := _ERROR.search(errors)) else "unknown"
        names = dict.fromkeys(map("".join, _FIELD.findall(errors)))
        return _CAUSES.get(code, f"PostgreSQL gave the error {code}"), list(names)


def _schema(section: str) -> bytes:
    without = ("owner", "privileges", "blobs", "subscriptions", "security-labels", "tablespaces")
    command = ["pg_dump", "-Upreview", "--encoding=UTF8", f"--section={section}", "preview"]
    with output_of([*command, *(f"--no-{each}" for each in without)]) as output:
        return output.read()


def _field(column: Json) -> str:
    if column["rule"] == "null":
        return "NULL"
    # The cast takes off the padding, so that the value equals the same one in another type.
    is_padded = column["type"] == "bpchar" and column["rule"] != "keep"
    return _quote(column["name"]) + ("::text" if is_padded else "")


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _escape(value: str) -> str:
    return value if value.isprintable() and "\\" not in value else value.translate(_ESCAPING)


def _unescape(field: str) -> str:
    return re.sub(r"\\.", lambda each: _UNESCAPED[each[0]], field) if "\\" in field else field
