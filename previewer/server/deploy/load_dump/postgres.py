"""PostgreSQL's dumps, without all that belongs to the server which they came from."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from . import CUT_SHORT, Refused
from .files import output_of
from .script import Piece, Quote, Script, Syntax, blank, pattern

# The address is fixed, since a secret can point DATABASE_URL at a real database.
CLIENT = (
    *("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--single-transaction"),
    *("--output=/dev/null", "--file=-", "postgresql://preview:preview@127.0.0.1:5432/preview"),
)
FAILURE = "PostgreSQL refused the dump, so nothing was loaded."
OWN_DATABASES = ("template0", "template1")

_NAME = rb'(?:(?:"[^"]*")+|[\w$\x80-\xff]+)'
_ESCAPED = pattern(rb"(?:[^'\\]++|\\.|'')*+'")
_SYNTAX = Syntax(
    ordinary=pattern(rb"""[^'"$;/-]+"""),
    quotes=(
        Quote(pattern(rb"(?<=(?<![\w$\x80-\xff])E)'"), _ESCAPED),
        Quote(pattern(rb"""['"]""")),
        Quote(pattern(rb"(?<![\w$\x80-\xff])\$(?:[a-z_\x80-\xff][\w\x80-\xff]*)?\$")),
    ),
    line_comment=pattern(rb"--.*"),
    block_comment=pattern(rb"/\*"),
    comments_nest=True,
)
_WITH_BACKSLASHES = replace(_SYNTAX, quotes=(Quote(pattern(b"'"), _ESCAPED), *_SYNTAX.quotes))
_CONFORMING = pattern(rb"SET\s+standard_conforming_strings\s*(?:=|TO)\s*'?(on|off)")
_BOUNDARY = re.compile(rb"^-- PostgreSQL database (?:cluster )?dump( complete)?\s*$", re.MULTILINE)
_COMMAND = pattern(rb"\\.*")
_CONNECT = pattern(rb"""\\c(?:onnect)?\s+(?:-reuse\S+\s+"dbname='(.*)'"|"(.*)"|([^\s;]+))""")
_COPY = pattern(rb"COPY\s.*\sFROM\s+stdin\b")
_DATA = pattern(rb"(?:CREATE\s+(?:UNLOGGED\s+)?TABLE|(?P<rows>INSERT|COPY))\s")
_DROPPED = pattern(
    rb"(?:GRANT|REVOKE|ALTER\s+DEFAULT\s+PRIVILEGES|SECURITY\s+LABEL|REASSIGN\s+OWNED"
    rb"|(?:RE)?SET\s+(?:SESSION\s+AUTHORIZATION|ROLE|default_tablespace)"
    rb"|(?:CREATE|ALTER|DROP|COMMENT\s+ON)\s+(?:ROLE|USER|GROUP|DATABASE|TABLESPACE|SUBSCRIPTION)"
    rb"|UPDATE\s+pg_catalog\.pg_database|DROP\s+EXTENSION\s+(?:IF\s+EXISTS\s+)?plpgsql"
    # A server before version 17 does not know this.
    rb"|SET\s+transaction_timeout)\b"
    # The whole dump is one transaction.
    rb"|(?:BEGIN|COMMIT)\s*;"
)
_OWNER = pattern(
    rb"""ALTER\s(?:"[^"]*"|(?!\bRENAME\b)[^'"])*?(?<!,)\sOWNER\s+TO\s+%b\s*;""" % _NAME
)
_DATABASE_SETTING = pattern(
    rb"ALTER\s+DATABASE\s+%b\s+SET\s+"
    rb"(?!\w*(?:tablespace|preload_libraries|read_only)|role\b)" % _NAME
)
_SCHEMA = pattern(rb"CREATE\s+SCHEMA\s+(%b)(?:\s+AUTHORIZATION\s+%b)?\s*;" % (_NAME, _NAME))
_POLICY_ROLES = pattern(
    rb"CREATE\s+POLICY\s+%(n)b\s+ON\s+%(n)b(?:\.%(n)b)?(?:\s+(?:AS|FOR)\s+\w+)*"
    rb"\s+TO\s+(%(n)b(?:\s*,\s*%(n)b)*)" % {b"n": _NAME}
)
# --clean drops each object first, and without --if-exists that fails in an empty database.
_CLEANING = pattern(
    rb"DROP\s|ALTER\s+(?:FOREIGN\s+)?TABLE\s+(?:ONLY\s+)?%(n)b(?:\.%(n)b)?\s+"
    rb"(?:DROP\s+CONSTRAINT|ALTER\s+COLUMN\s+%(n)b\s+DROP\s+DEFAULT)\b" % {b"n": _NAME}
)
_UNLINK = pattern(rb"SELECT\s+(pg_catalog\.lo_unlink\('\d+'\);)")
_MISSING = b"undefined_table OR undefined_object OR undefined_function OR invalid_schema_name"


def archive_lines(archive: Path) -> Iterator[bytes]:
    """Yield the script in a dump of the custom, tar or directory format."""
    # pg_restore reads no archive of a later version, so the newest in the machine does it.
    found = {int(each.parts[-3]): each for each in Path("/usr/lib/postgresql").glob("*/bin/psql")}
    for each in Path("/opt/languages").glob("postgres-*/bin/psql"):
        found[int(each.parts[-3].removeprefix("postgres-"))] = each
    with output_of([found[max(found)].with_name("pg_restore"), "--file=-", archive]) as output:
        yield from output


def pieces(lines: Iterable[bytes]) -> Iterator[Piece]:
    """Yield a script's parts, as they are to be loaded."""
    script, syntax, database, unfinished = Script(lines), _SYNTAX, "", 0
    while script.has_more():
        if gap := script.gap(syntax):
            unfinished += sum(-1 if end else 1 for end in _BOUNDARY.findall(gap))
            yield Piece(database, blank(gap) or b" ")
        elif command := script.take(_COMMAND):
            if found := _CONNECT.match(command):
                database = b"".join(found.groups(b"")).decode(errors="replace")
            is_dropped = found or command.startswith((b"\\restrict", b"\\unrestrict"))
            yield Piece(database, blank(command) if is_dropped else command)
        else:
            statement = script.statement(syntax)
            if found := _CONFORMING.match(statement):
                syntax = _SYNTAX if found[1].lower() == b"on" else _WITH_BACKSLASHES
            data = _DATA.match(statement)
            yield Piece(database, _rewrite(statement), bool(data), bool(data and data["rows"]))
            if _COPY.match(statement):
                yield Piece(database, script.rest_of_line(), is_rows=True)
                yield from (Piece(database, each, is_rows=True) for each in _rows(script))
    if unfinished > 0:
        raise Refused(CUT_SHORT)


def _rows(script: Script) -> Iterator[bytes]:
    """Yield the rows of a COPY in batches, with the line that ends them."""
    batch = bytearray()
    for line in script.lines:
        batch += line
        if line in (b"\\.\n", b"\\.\r\n", b"\\."):
            yield bytes(batch)
            return
        if len(batch) > 1 << 16:
            yield bytes(batch)
            batch.clear()
    raise Refused(CUT_SHORT)


def _rewrite(statement: bytes) -> bytes:
    if found := _DATABASE_SETTING.match(statement):
        return b"ALTER DATABASE preview SET " + statement[found.end() :]
    if _DROPPED.match(statement) or _OWNER.fullmatch(statement):
        return blank(statement)
    if found := _SCHEMA.fullmatch(statement):
        return b"CREATE SCHEMA IF NOT EXISTS %b;%b" % (found[1], blank(statement))
    if _CLEANING.match(statement):
        return _ignoring(_MISSING, statement)
    if found := _UNLINK.fullmatch(statement):
        return _ignoring(_MISSING, b"PERFORM " + found[1])
    if found := _POLICY_ROLES.match(statement):
        # A policy is part of the schema, and cannot exist without its roles.
        roles = (b"CREATE ROLE %b;" % each for each in re.findall(_NAME, found[1]))
        created = (b"EXECUTE $role$%b$role$;" % each for each in roles)
        exists = b"duplicate_object OR reserved_name"
        return b"".join(_ignoring(exists, each) for each in created) + statement
    return statement


def _ignoring(errors: bytes, statement: bytes) -> bytes:
    body = statement if statement.endswith(b";") else statement + b"\n;"
    return b"DO $load$ BEGIN %b EXCEPTION WHEN %b THEN NULL; END $load$;" % (body, errors)
