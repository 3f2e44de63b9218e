"""One SQLite file, shared by threads, and its schema's versions.

Versions are numbered SQL files and `PRAGMA user_version`. A migration library's lock table would
outlive a SIGKILL.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.resources import files
from pathlib import Path

from previewer.common.errors import Conflict, Unavailable


class Database:
    """The SQLite connections. Writers share one, and readers another that waits for no sync."""

    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._writer, self._write_lock = _connect(path), threading.RLock()
        self._writing_thread: int | None = None
        # Rises with each commit, before its writer goes on, so that a cache can tell that it is
        # stale.
        self.commits = 0
        self._callbacks: list[Callable[[], None]] = []
        _migrate(self._writer, path)
        self._reader, self._read_lock = _connect(path), threading.Lock()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run a block of writes, which are durable when the outermost block ends.

        A block that raises has changed nothing, even if an outer one catches the error.
        """
        with self._write_lock:
            if self._writing_thread is not None:
                with self._savepoint():
                    yield
                return
            self._writer.execute("BEGIN IMMEDIATE")
            self._writing_thread = threading.get_ident()
            callbacks = self._callbacks = []
            try:
                with self._writer:
                    yield
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                    raise
                raise Unavailable(
                    "The server's disk is full, so nothing was stored.",
                    "Free some of the disk that holds state_dir, and try again.",
                ) from error
            finally:
                self._writing_thread = None
                self.commits += 1
        for callback in callbacks:
            callback()

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Run the callback once other threads can read what the open transaction has written."""
        with self.transaction():
            self._callbacks.append(callback)

    def write(self, sql: str, values: Sequence[object]) -> int:
        # One statement is atomic by itself, and needs no savepoint.
        with nullcontext() if self._is_writing() else self.transaction():
            return self._writer.execute(sql, values).rowcount

    def read(self, sql: str, values: Sequence[object] = ()) -> list[sqlite3.Row]:
        if self._is_writing():
            return self._writer.execute(sql, values).fetchall()
        with self._read_lock:
            return self._reader.execute(sql, values).fetchall()

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()

    def _is_writing(self) -> bool:
        return self._writing_thread == threading.get_ident()

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        earlier = len(self._callbacks)
        self._writer.execute("SAVEPOINT nested")
        try:
            yield
        except BaseException:
            del self._callbacks[earlier:]
            # On a full disk, SQLite may have rolled the whole transaction back already.
            if self._writer.in_transaction:
                self._writer.execute("ROLLBACK TO nested")
                self._writer.execute("RELEASE nested")
            raise
        self._writer.execute("RELEASE nested")


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    connection.row_factory = sqlite3.Row
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
    )
    return connection


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    # A script and its version commit together, so a kill leaves neither half a schema nor a lock.
    scripts = sorted(files("previewer.server.store").joinpath("schema").iterdir(), key=str)
    (current,) = connection.execute("PRAGMA user_version").fetchone()
    if current > len(scripts):
        raise Conflict(
            f"{path} has schema version {current}, but this previewer knows only {len(scripts)}.",
            "Install the newer previewer that wrote it.",
        )
    for version, script in enumerate(scripts[current:], start=current + 1):
        connection.executescript(
            f"BEGIN; {script.read_text('utf-8')} PRAGMA user_version = {version}; COMMIT;"
        )
