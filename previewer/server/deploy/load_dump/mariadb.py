"""MariaDB's and MySQL's dumps, without all that belongs to the server which they came from."""

import re
from collections.abc import Iterable, Iterator

from . import CUT_SHORT, Refused
from .script import Piece, Quote, Script, Syntax, blank, pattern

# The address is fixed, since a secret can point DATABASE_URL at a real database.
LOGIN = (
    *("--no-defaults", "--host=127.0.0.1", "--port=3306", "--skip-ssl"),
    *("--user=preview", "--password=preview"),
)
CONNECTION = ("mariadb", *LOGIN, "--database=preview")
# Without --binary-mode, the client turns CRLF into LF even inside a value.
CLIENT = (
    *CONNECTION,
    *("--binary-mode", "--comments", "--max-allowed-packet=1G", "--default-character-set=utf8mb4"),
    # The statement can hold rows, and a deploy's log should not.
    "--skip-print-query-on-error",
)
ALLOW_LONG_ROWS = (*CONNECTION, "--execute=SET GLOBAL max_allowed_packet = 1073741824")
FAILURE = "MariaDB refused the dump, so its database was put back as it was."
OWN_DATABASES = ("mysql", "sys", "information_schema", "performance_schema")

_NAME = rb"""(?:(?:`[^`]*`)+|'[^']*'|"[^"]*"|[\w$%.\x80-\xff-]+)"""
# The server runs what is inside a comment such as /*!50003 ... */.
_SPACE = rb"(?:\s|/\*M?!\d*|\*/)"
_BOUNDARY = re.compile(rb"^-- (?:(?:MySQL|MariaDB) dump \d|(Dump completed))", re.MULTILINE)
# The first line of MariaDB's dumps is a command to the client, and has no delimiter.
_SANDBOX = pattern(rb"/\*M?!999999\\-.*?\*/")
_DELIMITER = pattern(rb"DELIMITER[ \t]+\S+\s*")
_USE = pattern(rb"USE\s+(?:`((?:[^`]|``)*)`|([\w$]+))")
_SQL_MODE = pattern(rb"%b*SET\s+sql_mode\s*=(.*)" % _SPACE)
_DATA = pattern(rb"(?:CREATE\s+(?:OR\s+REPLACE\s+)?TABLE|(?P<rows>INSERT|REPLACE))\s")
_DROPPED = pattern(
    rb"%b*(?:GRANT|REVOKE|USE|FLUSH|(?:CREATE|DROP)\s+(?:OR\s+REPLACE\s+)?(?:DATABASE|SCHEMA)"
    rb"|(?:CREATE|ALTER|DROP)\s+(?:OR\s+REPLACE\s+)?(?:USER|ROLE)"
    rb"|SET\s+(?:PASSWORD|(?:DEFAULT\s+)?ROLE|GLOBAL|@@GLOBAL)"
    rb"|(?:CHANGE|START|STOP)\s+(?:ALL\s+)?(?:MASTER|REPLICATION|SLAVES?|REPLICAS?))\b" % _SPACE
)
_ALTER_DATABASE = pattern(rb"(%b*ALTER\s+DATABASE\s+)(?:`[^`]*`)+" % _SPACE)
_DEFINER = pattern(
    rb"(%(s)b*CREATE(?:%(s)b|OR\s+REPLACE|ALGORITHM\s*=\s*\w+)+)DEFINER\s*=\s*%(n)b(?:@%(n)b)?"
    % {b"s": _SPACE, b"n": _NAME}
)


def pieces(lines: Iterable[bytes]) -> Iterator[Piece]:
    """Yield a script's parts, as they are to be loaded."""
    script, database, unfinished = Script(lines), "", 0
    syntax = _syntax(b";", escapes := True)
    while script.has_more():
        if gap := script.gap(syntax) or script.take(_SANDBOX):
            unfinished += sum(-1 if end else 1 for end in _BOUNDARY.findall(gap))
            yield Piece(database, blank(gap) or b" ")
        elif command := script.take(_DELIMITER):
            syntax = _syntax(command.split()[1], escapes)
            yield Piece(database, b"DELIMITER %b\n" % syntax.delimiter)
        else:
            statement = script.statement(syntax)
            if found := _USE.match(statement):
                database = b"".join(found.groups(b"")).replace(b"``", b"`").decode(errors="replace")
            elif found := _SQL_MODE.match(statement):
                escapes = b"NO_BACKSLASH_ESCAPES" not in found[1].upper()
                syntax = _syntax(syntax.delimiter, escapes)
            data = _DATA.match(statement)
            yield Piece(database, _rewrite(statement), bool(data), bool(data and data["rows"]))
    if unfinished > 0:
        raise Refused(CUT_SHORT)


def _syntax(delimiter: bytes, escapes: bool) -> Syntax:
    rest = rb"(?:[^Q\\]++|\\.)*+Q" if escapes else rb"[^Q]*+Q"
    single, double = (rest.replace(b"Q", mark) for mark in (b"'", b'"'))
    return Syntax(
        # Whole strings are part of it, since one statement can have many thousands.
        ordinary=re.compile(
            rb"""(?:[^%b'"`#/-]++|'%b)++""" % (re.escape(delimiter[:1]), single), re.DOTALL
        ),
        quotes=(
            Quote(pattern(b"'"), pattern(single)),
            Quote(pattern(b'"'), pattern(double)),
            Quote(pattern(b"`")),
        ),
        line_comment=pattern(rb"(?:#|--(?!\S)).*"),
        block_comment=pattern(rb"/\*(?!M?!)"),
        delimiter=delimiter,
    )


def _rewrite(statement: bytes) -> bytes:
    if _DROPPED.match(statement):
        return blank(statement)
    if found := _ALTER_DATABASE.match(statement):
        return found[1] + b"preview" + statement[found.end() :]
    if found := _DEFINER.match(statement):
        return found[1] + statement[found.end() :]
    return statement
