"""Masking on MariaDB. Each field travels as a literal of SQL."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from typing import IO

from previewer.server.deploy.load_dump import Refused, mariadb
from previewer.server.deploy.load_dump.script import Piece, pattern

from . import Json, has_mask, stored_columns
from .engine import Codec, Engine, output_of

_LOGIN = ("--user=preview", "--password=preview", "--default-character-set=utf8mb4")
_TABLES = """
SELECT JSON_ARRAY(table_name, engine) FROM information_schema.tables
WHERE table_schema = 'preview' AND table_type NOT IN ('VIEW', 'SEQUENCE') ORDER BY 1"""
_COLUMNS = """
SELECT JSON_ARRAY(table_name, column_name, IF(column_type = 'tinyint(1)', 'bool', data_type),
    character_maximum_length, is_nullable, is_generated)
FROM information_schema.columns WHERE table_schema = 'preview' ORDER BY ordinal_position"""
_UNIQUES = """
SELECT JSON_ARRAY(table_name, index_name, column_name) FROM information_schema.statistics
WHERE table_schema = 'preview' AND NOT non_unique ORDER BY 1"""
_REFERENCES = """
SELECT JSON_ARRAY(table_name, constraint_name, referenced_table_name, column_name,
    referenced_column_name)
FROM information_schema.key_column_usage
WHERE table_schema = 'preview' AND referenced_table_schema = 'preview' ORDER BY 1"""
_CHECKS = """
SELECT JSON_ARRAY(table_name, check_clause) FROM information_schema.check_constraints
WHERE constraint_schema = 'preview'"""
# The definition of a table of any other engine can hold another server's password.
_ENGINES = ("InnoDB", "Aria", "MyISAM", "MEMORY", "CSV", "ARCHIVE")
_SESSION = "SET NAMES utf8mb4, time_zone = '+00:00', foreign_key_checks = 0, unique_checks = 1;\n"
_HISTORY = pattern(rb"(?:/\*M?!\d*\s*)?SET\s.*system_versioning_insert_history")
_LENIENT = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES"
_BINARY = re.compile("bit$|.*(blob|binary|point|linestring|polygon)$|geometry|vector")
_ESCAPES = {
    "\\": "\\\\",
    "'": "\\'",
    "\t": "\\t",
    "\n": "\\n",
    "\r": "\\r",
    "\0": "\\0",
    "\x1a": "\\Z",
}
_ESCAPING = str.maketrans(_ESCAPES)
_UNESCAPED = {new: old for old, new in _ESCAPES.items()}
_ERROR = re.compile(r"^ERROR (\d{4}) \(\w{5}\) at line (\d+): (.*)", re.MULTILINE)
_NAME = re.compile(r"(?:for key|for column|CONSTRAINT|failed for) (?:`\w+`\.)*[`']([^`']+)[`']")
_CAUSES = {
    "1048": "a NOT NULL constraint fails",
    "1062": "values that must be unique are not",
    "1114": "the scratch machine's disk is full, so raise limits.disk",
    "1264": "a number is out of range",
    "1265": "a value is not of its column's type",
    "1273": "a collation is unknown",
    "1292": "a value is not of its column's type",
    "1366": "a value is not of its column's type",
    "1406": "a value is too long",
    "4025": "a check constraint fails",
}


class MariaDB(Engine):
    null = "NULL"
    settings = (
        "/etc/mysql/mariadb.conf.d/90-previewer.cnf",
        "innodb_buffer_pool_size = 384M\ninnodb_log_file_size = 256M\ninnodb_doublewrite = 0\n"
        "innodb_flush_log_at_trx_commit = 0\nmax_allowed_packet = 1G\n",
    )
    for_rows = pattern(rb"(?:\s|/\*M?!\d*)*(?:SET|DELIMITER|UPDATE|DELETE|TRUNCATE)\b")

    def client(self, database: str | None, *, loads: bool = False) -> list[str]:
        manner = ("--comments",) if loads else ("--quick", "--raw", "-N")
        common = ("--batch", "--max-allowed-packet=1G", "--skip-print-query-on-error")
        # Without --binary-mode, the client turns CRLF into LF even inside a value or a name.
        options = (*_LOGIN, "--binary-mode", *common, *manner)
        return ["mariadb", *options, database or "information_schema"]

    def create(self, database: str) -> None:
        self.ask(f"SET foreign_key_checks = 0; CREATE OR REPLACE DATABASE {database}")

    def pieces(self) -> Iterator[Piece]:
        for each in self.of_one_database(mariadb.pieces(self.dump.lines()), mariadb.OWN_DATABASES):
            if _HISTORY.match(each.text):
                raise Refused("The dump has deleted rows too. Make one without --dump-history.")
            yield each

    def describe(self) -> list[Json]:
        tables: dict[str, Json] = {}
        for name, engine in self._list(_TABLES):
            if engine not in _ENGINES:
                raise Refused(f"The table {name} has the engine {engine}. Dump without that table.")
            tables[name] = {"name": name, "sql": _quote(name), "columns": [], "references": []}
        checks, columns = {*map(tuple, self._list(_CHECKS))}, dict[tuple[str, str], Json]()
        for table, name, type, length, nullable, generated in self._list(_COLUMNS):
            if table in tables:
                is_json = (table, f"json_valid({_quote(name)})") in checks
                columns[table, name] = {
                    "name": name,
                    "type": "json" if is_json else type,
                    "length": length if "char" in type or "text" in type else None,
                    "nullable": nullable == "YES",
                    "generated": generated == "ALWAYS",
                }
                tables[table]["columns"].append(columns[table, name])
        for (table, index), members in groupby(self._list(_UNIQUES), lambda each: each[:2]):
            own = [columns[table, each[2]] for each in members if (table, each[2]) in columns]
            for column in own:
                is_alone = len(own) == 1 or column.get("unique") == "alone"
                column["unique"] = "alone" if is_alone else "part"
                column["key"] = column.get("key") or index == "PRIMARY"
        # A reference that was made before its table keeps the case in which it was typed.
        spelt = {(table, name.lower()): name for table, name in columns}
        for (table, _, parent), members in groupby(self._list(_REFERENCES), lambda each: each[:3]):
            names, typed = zip(*(each[3:] for each in members), strict=True)
            to = [spelt.get((parent, each.lower()), each) for each in typed]
            tables[table]["references"].append({"table": parent, "columns": names, "to": to})
        return list(tables.values())

    def create_source(self, tables: Sequence[Json]) -> None:
        self.create("source")
        copies = (
            f"CREATE TABLE {each['sql']} ENGINE = MyISAM "
            f"SELECT {_names(each['columns'])} FROM preview.{each['sql']} LIMIT 0;"
            for each in tables
        )
        self.ask("\n".join(["SET sql_mode = '';", *copies]), "source")

    def before_rows(self) -> bytes:
        return _schema("--skip-triggers", "--routines", "--events") + _SESSION.encode()

    def after_rows(self) -> bytes:
        return b"SET foreign_key_checks = 1;\n" + _schema("--no-create-info", "--triggers")

    def rows_of(self, table: Json) -> AbstractContextManager[IO[bytes]]:
        fields = ", ".join(map(_field, stored_columns(table)))
        return output_of(self.client("source"), f"{_SESSION} SELECT {fields} FROM {table['sql']}")

    def codec(self, column: Json) -> Codec:
        if column["kind"] == "bytes":
            return Codec(
                lambda field: bytes.fromhex(field[2:-1]).decode(errors="surrogateescape"),
                lambda value: f"X'{value.encode(errors='surrogateescape').hex()}'",
            )
        return Codec(_unescape, _escape)

    def script_for(self, table: Json, batches: Iterable[str]) -> Iterator[str]:
        # Old rows may need the leniency that dumps have. A masked value must not be cut in silence.
        is_masked = any(map(has_mask, table["columns"]))
        yield f"SET sql_mode = '{_LENIENT}{',STRICT_ALL_TABLES' if is_masked else ''}';\n"
        start = f"INSERT INTO {table['sql']} ({_names(stored_columns(table))}) VALUES ("
        for each in batches:
            yield start + each.replace("\t", ",").replace("\n", "),(") + ");\n"

    def check_references(self, tables: Sequence[Json]) -> None:
        # MariaDB takes `Ann` for `ann`, and checks no reference in a dump.
        for table in (each for each in tables if not each["empty"]):
            masked = {e["name"] for e in table["columns"] if has_mask(e)}
            for link in (each for each in table["references"] if masked & {*each["columns"]}):
                own, to = ([*map(_quote, link[each])] for each in ("columns", "to"))
                query = (
                    f"SELECT count(*) FROM {table['sql']} WHERE {' IS NOT NULL AND '.join(own)} "
                    f"IS NOT NULL AND ({', '.join(own)}) NOT IN "
                    f"(SELECT {', '.join(to)} FROM {_quote(link['table'])})"
                )
                broken = int(self.ask(query, "masked")[0])
                if broken and broken > int(self.ask(query, "source")[0]):
                    raise Refused(
                        f"Masking breaks references from {table['name']} to {link['table']}, whose "
                        "values differ in case or in trailing spaces. Spell them alike."
                    )

    def explain_load(self, errors: str) -> str:
        if not (found := _ERROR.search(errors)):
            return "MariaDB stopped, perhaps for lack of memory or disk."
        why = _CAUSES.get(found[1], "its text could quote a row")
        return f"MariaDB gave the error {found[1]} at line {found[2]}: {why}."

    def explain_result(self, errors: str) -> tuple[str, list[str]]:
        code, text = (found[1], found[3]) if (found := _ERROR.search(errors)) else ("unknown", "")
        return _CAUSES.get(code, f"MariaDB gave the error {code}"), _NAME.findall(text)

    def _list(self, query: str) -> list[list[str]]:
        return [*map(json.loads, self.ask(query))]


def _schema(*options: str) -> bytes:
    with output_of(["mariadb-dump", *_LOGIN, "--no-data", *options, "preview"]) as output:
        return output.read()


def _field(column: Json) -> str:
    name = _quote(column["name"])
    if column["rule"] == "null":
        return "NULL"
    if _BINARY.match(column["type"]):
        # HEX leaves out a bit field's leading zero, which this kind of literal needs.
        return f"{name} + 0" if column["type"] == "bit" else f"CONCAT('X''', HEX({name}), '''')"
    if column["kind"] in ("integer", "decimal", "boolean", "date", "timestamp", "uuid"):
        return f"QUOTE({name})"
    return rf"REPLACE(REPLACE(REPLACE(QUOTE({name}), '\t', '\\t'), '\n', '\\n'), '\r', '\\r')"


def _names(columns: Iterable[Json]) -> str:
    return ", ".join(_quote(each["name"]) for each in columns)


def _quote(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def _escape(value: str) -> str:
    is_plain = value.isprintable() and "\\" not in value and "'" not in value
    return f"'{value if is_plain else value.translate(_ESCAPING)}'"


def _unescape(field: str) -> str:
    text = field[1:-1]
    return re.sub(r"\\.", lambda each: _UNESCAPED[each[0]], text) if "\\" in text else text
