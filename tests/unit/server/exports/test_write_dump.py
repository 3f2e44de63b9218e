"""The guest's side of exporting a SQLite file. tests/e2e/test_dumps.py has the real servers."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.resources import files

import pytest

from previewer.server.deploy.load_dump import sqlite
from previewer.server.deploy.load_dump.files import find_dump

pytestmark = pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs sqlite3")

PROGRAM = (sys.executable, "-IS", files("previewer.server.exports") / "write-dump")


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_the_app_writes_while_a_slow_client_reads_a_whole_dump(tmp_path, journal):
    with closing(sqlite3.connect(tmp_path / "app.db", timeout=0, isolation_level=None)) as app:
        app.executescript(
            f"PRAGMA journal_mode={journal}; PRAGMA user_version=7; CREATE TABLE t(a);"
            "CREATE VIRTUAL TABLE words USING fts5(a); INSERT INTO words VALUES ('found');"
        )
        app.executemany("INSERT INTO t VALUES (?)", [("x" * 100_000,)] * 10)
        with subprocess.Popen([*PROGRAM, tmp_path / "app.db"], stdout=subprocess.PIPE) as export:
            start = export.stdout.read(1000)
            app.execute("DELETE FROM t")
            (tmp_path / "dump").write_bytes(start + export.stdout.read())
    assert export.returncode == 0
    sqlite.load(find_dump(tmp_path / "dump", tmp_path), tmp_path / "new.db")
    asked = (
        "SELECT (SELECT count(*) FROM t), a, user_version FROM words('found'), pragma_user_version"
    )
    with closing(sqlite3.connect(tmp_path / "new.db")) as new:
        assert new.execute(asked).fetchall() == [(10, "found", 7)]


def test_a_damaged_file_fails(tmp_path):
    (tmp_path / "app.db").write_bytes(b"SQLite format 3\0" + bytes(5000))
    done = subprocess.run([*PROGRAM, tmp_path / "app.db"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"SQLite cannot read {tmp_path}/app.db: ")
