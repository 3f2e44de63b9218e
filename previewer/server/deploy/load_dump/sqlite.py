"""SQLite's dumps: a database's file, or the script that `.dump` writes."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from . import CUT_SHORT, Refused
from .files import Dump
from .script import Quote, Script, Syntax, pattern

_SYNTAX = Syntax(
    ordinary=pattern(rb"""(?:[^'"`\[;/-]++|'[^']*+')++"""),
    quotes=(Quote(pattern(rb"""['"`]""")), Quote(pattern(rb"\["), pattern(rb"[^\]]*\]"))),
    line_comment=pattern(rb"--.*"),
    block_comment=pattern(rb"/\*"),
)
_TRANSACTION = re.compile(r"(?:(BEGIN)|(ROLLBACK)|COMMIT|END)[\s\w]*;?", re.IGNORECASE)
# After sqlite:/// Python's libraries read a relative path, and after sqlite3:/// Rails an absolute
# one. Prisma's relative file: starts at the schema's folder, which is not known here.
_URL = re.compile(
    r"(?:sqlite(?:\+\w+)?:(?:///|(?!//))|sqlite3:(?://(?=/)|(?!//))|file:(?://)?(?=/))"
    r"([^?:]+)(?:\?.*)?"
)
_ESCAPE = re.compile(r"\\(?:\\|u?([0-9a-fA-F]{4}))")


def file_in(url: str) -> Path | None:
    """Return the file that a DATABASE_URL names, if all frameworks would agree on which that is."""
    found = _URL.fullmatch(url)
    return Path(unquote(found[1])) if found else None


def load(dump: Dump, target: Path) -> None:
    """Load the whole dump into the database's file, or else leave that as it is."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(target, isolation_level=None, timeout=30)) as database:
            if dump.form == "script":
                _run(dump.lines(), database)
            elif database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise Refused(f"{target} has tables already. Load the dump first, or remove it.")
            else:
                _copy(dump.path, database)
    # ValueError is for text that is not UTF-8, and for a zero byte.
    except (sqlite3.Error, ValueError) as error:
        raise Refused(f"SQLite refused the dump, so nothing was loaded: {error}.") from None


def _copy(file: Path, database: sqlite3.Connection) -> None:
    # Reading a file in WAL mode would make others beside it, in a folder that may be read-only.
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?{mode}", uri=True)) as source:
        # This fails for a file that is shorter than its header says.
        source.execute("SELECT count(*) FROM sqlite_master")
        source.backup(database)


def _run(lines: Iterable[bytes], database: sqlite3.Connection) -> None:
    # From version 3.50 on, `.dump` writes control characters with this function.
    database.create_function("unistr", 1, _unescape)
    database.execute("BEGIN")
    is_unfinished = False
    for statement in _statements(lines):
        if not (found := _TRANSACTION.fullmatch(statement)):
            database.execute(statement)
        elif found[2]:
            raise Refused("sqlite3 met errors as it wrote the dump. Make it again, with .recover.")
        else:
            is_unfinished = bool(found[1])
    if is_unfinished:
        raise Refused(CUT_SHORT)
    database.execute("COMMIT")


def _statements(lines: Iterable[bytes]) -> Iterator[str]:
    script = Script(lines)
    while script.gap(_SYNTAX) or script.has_more():
        statement = script.statement(_SYNTAX).decode()
        # A trigger has semicolons inside it.
        while not sqlite3.complete_statement(statement) and script.has_more():
            statement += script.statement(_SYNTAX).decode()
        yield statement


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "\\", text)
