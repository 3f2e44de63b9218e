"""The command line of `load-dump`, and the choice of the database that a dump goes into."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from . import Refused, mariadb, postgres, sqlite
from .files import Dump, find_dump, keep
from .script import Piece, blank
from .undo import undone_on_failure

SERVICES = Path("/opt/previewer/release/services")
SCRATCH = Path("/var/tmp")
# The first of these in a script says which program wrote it. After the first row, none does.
_SIGNS = re.compile(
    rb"^(?:(?P<postgres>-- PostgreSQL database|SET (?:statement_timeout|client_encoding)|COPY )"
    rb"|(?P<mariadb>-- (?:MySQL|MariaDB) dump|-- phpMyAdmin|/\*M?!\d{5})"
    rb"|(?P<sqlite>PRAGMA )|(?i:INSERT))",
    re.MULTILINE,
)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="load-dump",
        description="Load a dump of PostgreSQL, MariaDB, MySQL or SQLite into the preview's "
        "database, without its owners and grants.",
    )
    parser.add_argument(
        "file", nargs="?", help="A file, a folder, or - for standard input. Default: $PREVIEW_DUMP."
    )
    parser.add_argument("--database", metavar="NAME", help="The one to load, if it has several.")
    parser.add_argument("--into", metavar="FILE", type=Path, help="The app's SQLite file.")
    asked = parser.parse_args()
    if not (name := asked.file or os.environ.get("PREVIEW_DUMP")):
        # So that a fork's preview, which gets no dump, can have the same step.
        print("This preview has no dump, so nothing was loaded.")
        return
    # `exec` sends the first when its connection ends. Half a dump must not stay loaded then.
    for each in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(dir=SCRATCH, prefix="load-dump-") as folder:
            dump = find_dump(_as_file(name, Path(folder)), Path(folder))
            print(f"Loaded the dump into {_load(dump, asked.database, asked.into)}.")
    except Refused as error:
        sys.exit(f"Error: {error}")
    except (OSError, UnicodeError) as error:
        sys.exit(f"Error: The dump cannot be loaded. {error}")


def _as_file(name: str, workspace: Path) -> Path:
    if name == "-":
        return keep(sys.stdin.buffer, workspace)
    if (path := Path(name)).is_file() or path.is_dir():
        return path.resolve()
    if name == os.environ.get("PREVIEW_DUMP"):
        raise Refused("$PREVIEW_DUMP is there only during the step seed. Name a file.")
    with path.open("rb") as pipe:
        return keep(pipe, workspace)


def _load(dump: Dump, database: str | None, into: Path | None) -> str:
    """Load the dump, and return the name of the place where it now is."""
    services = [each.name.removeprefix("other-") for each in SERVICES.glob("*")]
    url = os.environ.get("DATABASE_URL", "")
    engine = engine_of(dump) or ("sqlite" if into else _own_engine(url, services))
    if engine == "sqlite":
        if (target := into or sqlite.file_in(url)) is None:
            raise Refused("Name the app's SQLite file, as in `load-dump --into db.sqlite3`.")
        sqlite.load(dump, target)
        return str(target)
    if into:
        raise Refused(f"The dump is for {engine}, and --into is for SQLite. Leave that out.")
    if engine not in services:
        raise Refused(f'The dump is for {engine}. Add "{engine}" to machine.services.')
    if dump.form == "postgres archive":
        pieces = postgres.pieces(postgres.archive_lines(dump.path))
        _feed(postgres.CLIENT, (each.text for each in pieces), postgres.FAILURE)
        return engine
    dialect = postgres if engine == "postgres" else mariadb
    # This first reading also finds a damaged dump before any of it is loaded.
    chosen = choose_database(dialect.pieces(dump.lines()), database, dialect.OWN_DATABASES)
    if engine == "mariadb":
        _feed(mariadb.ALLOW_LONG_ROWS, (), "MariaDB does not answer, so nothing was loaded.")
    with undone_on_failure(SCRATCH) if engine == "mariadb" else nullcontext():
        _feed(dialect.CLIENT, script_for(chosen, dialect.pieces(dump.lines())), dialect.FAILURE)
    return engine


def engine_of(dump: Dump) -> str | None:
    """Return the kind of database that the dump is of, or None for plain SQL."""
    if dump.form != "script":
        return dump.form.split()[0]
    head = dump.head().replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return found.lastgroup if (found := _SIGNS.search(head)) else None


def _own_engine(url: str, services: Collection[str]) -> str:
    if url.startswith(("sqlite", "file:")):
        return "sqlite"
    order = ("mariadb", "postgres") if url.startswith("m") else ("postgres", "mariadb")
    return next((each for each in order if each in services), "sqlite")


def choose_database(pieces: Iterable[Piece], asked: str | None, own: Collection[str]) -> str:
    """Return which of a dump's databases to load. `own` are those that every server has."""
    has_data: dict[str, bool] = {}
    for each in pieces:
        if each.database and each.database not in own:
            has_data[each.database] = has_data.get(each.database, False) or each.has_data
    names = [name for name, filled in has_data.items() if filled] or list(has_data)
    if asked and has_data:
        if asked not in has_data:
            raise Refused(f"The dump has no database {asked}. It has {', '.join(names[:20])}.")
        return asked
    if len(names) > 1:
        listed = ", ".join(names[:20])
        raise Refused(f"The dump has several databases: {listed}. Choose one with --database.")
    return names[0] if names else ""


def script_for(database: str, pieces: Iterable[Piece]) -> Iterator[bytes]:
    """Yield what a dump has for one database, and what it has before it names any."""
    return (each.text if each.database in ("", database) else blank(each.text) for each in pieces)


def _feed(command: Sequence[str], script: Iterable[bytes], failure: str) -> None:
    client = subprocess.Popen(command, stdin=subprocess.PIPE)
    assert client.stdin
    try:
        # A client that stops reading has said why.
        with suppress(BrokenPipeError):
            client.stdin.writelines(script)
            client.stdin.close()
        client.wait()
    finally:
        # The kill comes first, since psql would commit at the end of its input.
        client.kill()
        client.wait()
        with suppress(BrokenPipeError):
            client.stdin.close()
    if client.returncode:
        raise Refused(failure)
