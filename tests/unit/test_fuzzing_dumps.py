"""Whatever a dump's file holds, `load-dump` takes it as it was written, or says why not."""

import io
import sqlite3
import tarfile
import zipfile
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from previewer.server.deploy.load_dump import Refused, mariadb, postgres, sqlite
from previewer.server.deploy.load_dump.files import Dump, find_dump
from tests.support.fuzzing import fewer_examples, must_reach, nearly, reached

MARKS = (*"'\"`\\;\n$#(", "--", "/*", "*/", "/*!50003 ", "$a$", "E'", "``", '""', "\\.\n", "\0")
WORDS = tuple(each.encode() for each in MARKS)
STATEMENTS = {
    postgres: (
        'CREATE TABLE "t;" (a text /* b /* c */ ; */);',
        "INSERT INTO t VALUES ('a;\nb', E'\\';', $x$;'$x$);",
        "COPY t (a) FROM stdin;\nGRANT a;\n\\.",
        "ALTER TABLE t\n  OWNER TO shop;",
        "ALTER DATABASE shop SET search_path TO a;",
        "CREATE SCHEMA a AUTHORIZATION b;",
        "CREATE POLICY p ON t TO a, b USING (true);",
        "DROP TABLE t;",
        "SET standard_conforming_strings = off;",
        "\\connect shop",
        '\\connect "a"',
        "\\connect -reuse-previous=on \"dbname='a'\"",
        "-- PostgreSQL database dump\n-- PostgreSQL database dump complete",
    ),
    mariadb: (
        "CREATE TABLE `t;` (a text) # b;\n;",
        "INSERT INTO t VALUES ('a;\\'\nb', \"c;\");",
        "USE `a`;",
        "USE shop;",
        "DELIMITER ;;\n/*!50003 CREATE*/ /*!50017 DEFINER=`a`@`b`*/ TRIGGER r a; b;;\nDELIMITER ;",
        "ALTER DATABASE `shop` CHARACTER SET utf8mb4;",
        "GRANT ALL\n  ON *.* TO a;",
        "/*!40101 SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO' */;",
        "/*M!999999\\- enable the sandbox mode */",
        "-- MariaDB dump 10.19\n-- Dump completed",
    ),
}


def scripts(statements):
    return st.lists(st.sampled_from(statements), min_size=1, max_size=5).map(
        lambda some: "".join(f"{each}\n" for each in some).encode()
    )


@pytest.mark.parametrize("dialect", STATEMENTS, ids=["postgres", "mariadb"])
@must_reach
@given(st.data())
def test_a_script_keeps_its_line_numbers(dialect, data):
    text = data.draw(nearly(scripts(STATEMENTS[dialect]), WORDS)) + b"\n"
    with suppress(Refused):
        loaded = b"".join(each.text for each in dialect.pieces(io.BytesIO(text)))
        # An unfinished last statement may get a line for its delimiter.
        assert loaded.count(b"\n") - text.count(b"\n") in (0, 1)
        reached()


VALUE = st.none() | st.binary(max_size=3) | st.lists(st.sampled_from(MARKS[:-1])).map("".join)


@must_reach
@fewer_examples(2)
@given(st.lists(VALUE, max_size=3), st.data())
def test_a_sqlite_script_loads_whole_or_not_at_all(tmp_path_factory, values, data):
    with closing(sqlite3.connect(":memory:")) as source:
        source.execute("CREATE TABLE t (a)")
        source.executemany("INSERT INTO t VALUES (?)", [(each,) for each in values])
        sound = "\n".join(source.iterdump()).encode()
    text = data.draw(nearly(st.just(sound), WORDS))

    with TemporaryDirectory(dir=tmp_path_factory.getbasetemp()) as folder:
        (file := Path(folder, "dump")).write_bytes(text)
        with closing(sqlite3.connect(target := Path(folder, "app.db"))) as loaded:
            try:
                sqlite.load(Dump("script", file), target)
            except Refused:
                assert text != sound
                assert not loaded.execute("SELECT name FROM sqlite_schema").fetchall()
            if text == sound:
                assert [each for (each,) in loaded.execute("SELECT a FROM t")] == values
                reached()


def packed(form, content):
    file = io.BytesIO()
    if form == "tar":
        with tarfile.open(fileobj=file, mode="w") as archive:
            (member := tarfile.TarInfo("é/a.sql")).size = len(content)
            archive.addfile(member, io.BytesIO(content))
        return file.getvalue()[:3072]
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("é/a.sql"), content, form)
    return file.getvalue()


@must_reach
@given(
    st.sampled_from(["tar", zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA]),
    scripts(STATEMENTS[postgres]),
    st.data(),
)
def test_an_archive_gives_its_dump_and_writes_nowhere_else(tmp_path_factory, form, script, data):
    sound = packed(form, script)
    content = data.draw(nearly(st.just(sound), (b"../", b"\0", b"\xff" * 4)))
    with TemporaryDirectory(dir=tmp_path_factory.getbasetemp()) as folder:
        (file := Path(folder, "dump")).write_bytes(content)
        (workspace := Path(folder, "work")).mkdir()
        try:
            dump = find_dump(file, workspace)
        # The command reports these two as it does a refusal.
        except (Refused, OSError, UnicodeError):
            assert content != sound
        else:
            assert content != sound or b"".join(dump.lines()) == script
            reached()
        assert {*Path(folder).iterdir()} == {file, workspace}
