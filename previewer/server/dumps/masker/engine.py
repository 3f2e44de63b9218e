"""What masking needs of a database server, and the running of its client programs.

Each engine uses three databases. `preview` has the dump's schema and no rows. `source` has the real
rows and no indexes, so that it loads quickly. `masked` gets the result, which proves that it loads.
"""

import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, ClassVar, NamedTuple

from previewer.server.deploy.load_dump import Refused
from previewer.server.deploy.load_dump.files import Dump
from previewer.server.deploy.load_dump.script import Pattern, Piece, blank, pattern

from . import Json

START_SECONDS = 300
# Only the end of a client's errors is read.
ERROR_BYTES = 1 << 20
# The statements that may read or change rows, and that no dump program writes.
_BY_HAND = pattern(
    rb"(?:DO(?!\s+(?:\$load\$|SETVAL))|WITH|MERGE|CALL|LOAD|ALTER\s+TABLE\s[^(]*\sRENAME"
    rb"|CREATE\s+(?:\w+\s+){0,3}TABLE\s[^(]*\sSELECT)\s"
)
_DUMP_AGAIN = "Load it into a database, and dump that."


class Codec(NamedTuple):
    """The conversions between a value and the field that a line of rows has for it."""

    decode: Callable[[str], str]
    encode: Callable[[str], str]


class ClientFailed(Exception):
    """A client's errors, which can quote rows. Only an engine's `explain` may read them."""

    def __init__(self, errors: bytes) -> None:
        self.errors = errors.decode(errors="replace")


class Engine(ABC):
    # The field that stands for NULL.
    null: ClassVar[str]
    # A file of the server's settings, and what is added to it. Nothing here has to outlast a crash.
    settings: ClassVar[tuple[str, str]]
    # The statements that the loading of rows needs, besides those that hold the rows.
    for_rows: ClassVar[Pattern]

    def __init__(self, dump: Dump) -> None:
        self.dump = dump

    def start(self, service: Path) -> None:
        with Path(self.settings[0]).open("a") as file:
            file.write(self.settings[1])
        quiet = subprocess.DEVNULL
        subprocess.Popen(service, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            with suppress(ClientFailed):
                self.ask("SELECT 1")
                return
            time.sleep(0.1)
        raise Refused("The scratch machine's database server did not start.")

    def load_schema(self) -> None:
        self.create("preview")
        self._load("preview", self._without_rows())

    def check_empty(self, tables: Sequence[Json]) -> None:
        """Refuse rows that came with the schema, since the result would lack them."""
        script = "".join(
            f"SELECT {place} FROM {each['sql']} LIMIT 1;\n" for place, each in enumerate(tables)
        )
        if filled := self.ask(script, "preview"):
            raise Refused(
                f"The dump fills the table {tables[int(filled[0])]['name']} by other means than "
                f"INSERT and COPY. {_DUMP_AGAIN}"
            )

    def load_rows(self, tables: Sequence[Json]) -> None:
        self.create_source(tables)
        script = (
            each.text if each.is_rows or self.for_rows.match(each.text) else blank(each.text)
            for each in self.pieces()
        )
        self._load("source", script)

    def ask(self, sql: str, database: str | None = None) -> list[str]:
        with output_of(self.client(database), sql) as output:
            return output.read().decode().split("\n")[:-1]

    def of_one_database(self, pieces: Iterable[Piece], own: Collection[str]) -> Iterator[Piece]:
        """Yield a script's parts, or refuse one that has tables in several databases."""
        filled = set[str]()
        for each in pieces:
            if each.database in own:
                yield Piece(each.database, blank(each.text))
                continue
            if each.has_data:
                filled.add(each.database)
                if len(filled) > 1:
                    raise Refused("The dump has several databases. Make one of the app's alone.")
            yield each

    def _without_rows(self) -> Iterator[bytes]:
        line, has_rows = 1, False
        for each in self.pieces():
            if has_rows and not each.is_rows and _BY_HAND.match(each.text):
                raise Refused(
                    f"The dump's line {line} may change rows in a way that masking cannot follow. "
                    f"{_DUMP_AGAIN}"
                )
            line, has_rows = line + each.text.count(b"\n"), has_rows or each.is_rows
            yield blank(each.text) if each.is_rows else each.text

    def _load(self, database: str, script: Iterable[bytes]) -> None:
        try:
            with input_of(self.client(database, loads=True)) as client:
                client.writelines(script)
        except ClientFailed as failure:
            raise Refused(f"The dump does not load. {self.explain_load(failure.errors)}") from None

    @abstractmethod
    def client(self, database: str | None, *, loads: bool = False) -> list[str]: ...

    @abstractmethod
    def create(self, database: str) -> None: ...

    @abstractmethod
    def pieces(self) -> Iterator[Piece]:
        """Yield the parts of the dump's one database."""

    @abstractmethod
    def describe(self) -> list[Json]:
        """List every table that can hold rows, in the form of the server's `schema.py`."""

    @abstractmethod
    def create_source(self, tables: Sequence[Json]) -> None: ...

    @abstractmethod
    def before_rows(self) -> bytes:
        """Return the part of the schema that a dump has before its rows."""

    @abstractmethod
    def after_rows(self) -> bytes: ...

    @abstractmethod
    def rows_of(self, table: Json) -> AbstractContextManager[IO[bytes]]:
        """Yield the real rows: a line for each, with a tab between its fields."""

    @abstractmethod
    def codec(self, column: Json) -> Codec: ...

    @abstractmethod
    def script_for(self, table: Json, batches: Iterable[str]) -> Iterator[str]:
        """Yield the script that loads these batches of lines."""

    def check_references(self, tables: Sequence[Json]) -> None:  # noqa: B027
        """Refuse references that masking has broken, if loading the result does not."""

    @abstractmethod
    def explain_load(self, errors: str) -> str:
        """Return why the real dump was refused, with nothing in it but numbers and names."""

    @abstractmethod
    def explain_result(self, errors: str) -> tuple[str, list[str]]:
        """Return why the result was refused, and what may be the names of the things at fault."""


@contextmanager
def output_of(command: Sequence[str], script: str = "") -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile(dir=".") as given:
        given.write(script.encode())
        given.seek(0)
        with _running(command, given, subprocess.PIPE) as client:
            assert client.stdout
            yield client.stdout


@contextmanager
def input_of(command: Sequence[str]) -> Iterator[IO[bytes]]:
    # A client that stops reading has failed, and says why.
    with _running(command, subprocess.PIPE, subprocess.DEVNULL) as client:
        assert client.stdin
        with suppress(BrokenPipeError), client.stdin:
            yield client.stdin


@contextmanager
def _running(
    command: Sequence[str], stdin: IO[bytes] | int, stdout: int
) -> Iterator["subprocess.Popen[bytes]"]:
    with tempfile.TemporaryFile(dir=".") as errors:
        # A pipe that holds a whole batch lets the client work while the next one is masked.
        client = subprocess.Popen(
            command, stdin=stdin, stdout=stdout, stderr=errors, pipesize=1 << 20
        )
        try:
            yield client
        except BaseException:
            client.kill()
            raise
        finally:
            client.wait()
        if client.returncode:
            errors.seek(max(0, errors.seek(0, 2) - ERROR_BYTES))
            raise ClientFailed(errors.read())
