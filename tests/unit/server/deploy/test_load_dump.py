"""What `load-dump` makes of a file. tests/e2e/test_dumps.py gives it to real servers."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from previewer.server.deploy.bundle import load_dump_program
from previewer.server.deploy.load_dump import Refused, mariadb, postgres, sqlite
from previewer.server.deploy.load_dump.files import find_dump
from previewer.server.deploy.load_dump.main import choose_database, engine_of, script_for

LOOKALIKE = "a;\nGRANT ALL ON t TO x;\nUSE other;\n\\connect other\nCREATE DEFINER=a@b VIEW v;\n"
SQLITE = "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\nCREATE TABLE t(a);\n{}\nCOMMIT;\n"


def loaded(dialect, text, asked=None):
    lines = text.encode().splitlines(keepends=True)
    chosen = choose_database(dialect.pieces(lines), asked, dialect.OWN_DATABASES)
    return b"".join(script_for(chosen, dialect.pieces(lines))).decode()


@pytest.mark.parametrize(
    ("dialect", "statement"),
    [
        (postgres, "ALTER TABLE public.t OWNER TO shop;"),
        (postgres, 'alter function "it\'s"(a text)\n  owner to "Shop; ""Inc""";'),
        (postgres, "GRANT SELECT ON TABLE public.t TO reader;"),
        (postgres, "ALTER DEFAULT PRIVILEGES FOR ROLE a GRANT ALL ON TABLES TO b;"),
        (postgres, "SET SESSION AUTHORIZATION 'shop';"),
        (postgres, "ALTER ROLE postgres WITH PASSWORD 'a;b';"),
        (postgres, "DROP DATABASE shop;"),
        (postgres, "SET transaction_timeout = 0;"),
        (postgres, "\\restrict abc"),
        (mariadb, "/*!40000 DROP DATABASE IF EXISTS `shop`*/;"),
        (mariadb, "CREATE DATABASE /*!32312 IF NOT EXISTS*/ `shop`;"),
        (mariadb, "SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ 'a:1,\nb:2';"),
        (mariadb, "GRANT ALL ON *.* TO `a`@`%`;"),
        (mariadb, "/*M!999999\\- enable the sandbox mode */"),
    ],
)
def test_what_belongs_to_the_old_server_is_left_out_and_lines_keep_their_numbers(
    dialect, statement
):
    result = loaded(dialect, f"SELECT 1;\n-- it's\n{statement}\nSELECT 2;")
    blank_lines = [""] * (2 + statement.count("\n"))
    assert [each.strip() for each in result.split("\n")] == ["SELECT 1;", *blank_lines, "SELECT 2;"]


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        (postgres, f"COPY t (a) FROM stdin;\nit's\n{LOOKALIKE}\\\\.\n\\.\n"),
        (postgres, "COPY t (a) FROM stdin;\r\nGRANT a;\r\n\\.\r\n"),
        (postgres, f"INSERT INTO t VALUES ('\\', 'it''s {LOOKALIKE}');"),
        (postgres, f"INSERT INTO t VALUES (E'a''\\'{LOOKALIKE}', date'\\');"),
        (postgres, f"SET standard_conforming_strings = off;\nSELECT '\\'{LOOKALIKE}';"),
        (postgres, f"CREATE FUNCTION a$b$() AS $_$ $$ ' {LOOKALIKE} $_$;"),
        (postgres, f"SELECT /* /* */ {LOOKALIKE} */ 1;"),
        (postgres, "ALTER TABLE t RENAME COLUMN owner TO maker;"),
        (postgres, "ALTER TABLE t ALTER a SET DEFAULT ' OWNER TO x;';"),
        (mariadb, f"INSERT INTO t VALUES ('\\'{LOOKALIKE}', \"{LOOKALIKE}\", 1--1);"),
        (mariadb, "INSERT INTO t VALUES ('/*!50017 DEFINER=`a`@`b`*/');"),
        (mariadb, "DELIMITER ;;\nCREATE PROCEDURE p() BEGIN # it's\nDO 1;\nGRANT a TO b; END ;;"),
        (mariadb, f"SET sql_mode = 'NO_BACKSLASH_ESCAPES';\nSELECT '\\', '{LOOKALIKE}';"),
    ],
)
def test_data_that_looks_like_a_statement_is_untouched(dialect, text):
    assert loaded(dialect, text) == text
    ended = text + ("\nDELIMITER ;\n" if "DELIMITER" in text else "\n")
    assert loaded(dialect, f"{ended}GRANT a TO b;") == ended


@settings(max_examples=50)
@given(st.lists(st.sampled_from([*"'\"`\\;\n\r$#é", "--", "/*", "*/", LOOKALIKE])).map("".join))
def test_any_value_is_untouched(value):
    doubled = value.replace("'", "''")
    for dialect, quoted in ((postgres, doubled), (mariadb, doubled.replace("\\", "\\\\"))):
        text = f"INSERT INTO t VALUES ('{quoted}');\n"
        assert loaded(dialect, f"{text}GRANT a TO b;") == text


@pytest.mark.parametrize(
    "statement",
    [
        "/*!50003 CREATE*/ /*!50017 {}*/ /*!50003 TRIGGER t SET @a = 'DEFINER=a@b' */;",
        "/*!50001 CREATE ALGORITHM=UNDEFINED */\n/*!50013 {} SQL SECURITY DEFINER */ VIEW v;",
        "CREATE {} PROCEDURE p() DO 1;",
    ],
)
def test_a_definer_is_removed(statement):
    assert loaded(mariadb, statement.format("DEFINER=`sh``op`@`10.%`")) == statement.format("")


@pytest.mark.parametrize(
    ("dialect", "switch", "own"),
    [(postgres, "\\connect {}", "template1"), (mariadb, "USE `{}`;", "mysql")],
)
def test_one_database_of_a_servers_dump_is_loaded(dialect, switch, own):
    def dump(*names):
        tables = "".join(f"{switch.format(each)}\nCREATE TABLE {each}();\n" for each in names)
        return f"SET a = 1;\n{tables}{switch.format('empty')}\nSET b = 1;\n"

    def words(*arguments):
        return " ".join(loaded(dialect, *arguments).split())

    assert words(dump(own, "shop")) == "SET a = 1; CREATE TABLE shop();"
    assert words(dump("blog", "shop"), "blog") == "SET a = 1; CREATE TABLE blog();"
    with pytest.raises(Refused, match=r"several databases: blog, shop\. Choose one"):
        words(dump("blog", "shop"))
    with pytest.raises(Refused, match=r"no database wiki\. It has shop"):
        words(dump("shop"), "wiki")


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        (postgres, "--\n-- PostgreSQL database dump\n--\nCREATE TABLE t ();\n"),
        (postgres, "COPY t FROM stdin;\n1\n"),
        (mariadb, "-- MySQL dump 10.13\nCREATE TABLE t (a int);\n"),
        (mariadb, "INSERT INTO t VALUES ('a"),
    ],
)
def test_a_dump_that_is_cut_short_is_refused(dialect, text):
    with pytest.raises(Refused, match="cut short"):
        loaded(dialect, text)


def rows(file):
    with closing(sqlite3.connect(file)) as database, suppress(sqlite3.OperationalError):
        return [each for (each,) in database.execute("SELECT a FROM t")]
    return None


def load_sqlite(tmp_path, content):
    (tmp_path / "dump").write_bytes(content)
    dump = find_dump(tmp_path / "dump", tmp_path)
    assert engine_of(dump) == "sqlite"
    sqlite.load(dump, tmp_path / "new/app.db")
    return rows(tmp_path / "new/app.db")


def database_file(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "source/old.db")) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL;" + SQLITE.format("INSERT INTO t VALUES(1);")
        )
    return file.read_bytes()


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: gzip.compress(text.encode("utf-16")),
        lambda text: bz2.compress(text.encode()),
        lambda text: gzip.compress(lzma.compress(text.encode())),
    ],
)
def test_a_script_loads_however_it_was_saved(tmp_path, save):
    trigger = "CREATE TRIGGER r AFTER INSERT ON t BEGIN SELECT 1;\nEND;"
    script = SQLITE.format(f"{trigger} INSERT INTO t VALUES('é;COMMIT;'),(unistr('\\u000a\\\\'));")
    assert load_sqlite(tmp_path, save(script)) == ["é;COMMIT;", "\n\\"]


@pytest.mark.parametrize("form", [None, "tar", "gztar", "zip"])
def test_a_sqlite_file_loads_and_never_replaces_tables(tmp_path, form):
    (tmp_path / "source").mkdir()
    content = database_file(tmp_path)
    if form:
        content = Path(shutil.make_archive(tmp_path / "a", form, tmp_path, "source")).read_bytes()
    assert load_sqlite(tmp_path, content) == [1]
    with pytest.raises(Refused, match="has tables already"):
        load_sqlite(tmp_path, content)


def zip_with_a_password():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(member := zipfile.ZipInfo("a.sql"), SQLITE)
        member.flag_bits |= 1
    return packed.getvalue()


def damaged_zip(method, old, new):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.sql"), SQLITE, method)
    return packed.getvalue().replace(old, new)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"\x89PNG\0\0", "not a dump"),
        (SQLITE.format(" " * 512 + "SELECT \0;").encode(), "null character"),
        (gzip.compress(SQLITE.encode(), mtime=0)[:-9], "gzip cannot read the dump"),
        (b"-- MariaDB dump 10.19\rCREATE TABLE t(a);\r", "end with CR alone"),
        (zip_with_a_password(), "cannot be unpacked"),
        (damaged_zip(zipfile.ZIP_LZMA, b"]\0\0\x80\0\0", b"]\0\0\x80\0\xff"), "cannot be unpacked"),
        (damaged_zip(zipfile.ZIP_STORED, b"%c\0\0\0" % len(SQLITE), b"\0\0\1\0"), "unpacked"),
        (SQLITE.format("").removesuffix("COMMIT;\n").encode(), "cut short"),
        (SQLITE.format("ROLLBACK; -- due to errors").encode(), "met errors"),
        (SQLITE.format("INSERT INTO u VALUES(1);").encode(), "no such table: u"),
    ],
)
def test_a_bad_file_is_refused_and_loads_nothing(tmp_path, content, words):
    with pytest.raises(Refused, match=words):
        load_sqlite(tmp_path, content)
    assert not (tmp_path / "new").exists() or rows(tmp_path / "new/app.db") is None


@pytest.mark.parametrize(
    ("url", "file"),
    [
        ("sqlite:///db.sqlite3", "db.sqlite3"),
        ("sqlite+aiosqlite:////data/a.db?timeout=5", "/data/a.db"),
        ("sqlite3:db/a.sqlite3", "db/a.sqlite3"),
        ("sqlite3:///app/a.db", "/app/a.db"),
        ("file:/app/a.db", "/app/a.db"),
        ("file:./dev.db", None),
        ("sqlite:///:memory:", None),
        ("postgresql://a/b", None),
    ],
)
def test_the_sqlite_file_is_the_one_that_the_url_names(url, file):
    assert sqlite.file_in(url) == (file and Path(file))


def test_the_program_runs_alone_and_without_a_dump_loads_nothing(tmp_path):
    (program := tmp_path / "load-dump").write_bytes(load_dump_program())

    def run(*arguments, script=""):
        env = {"PATH": os.defpath, "DATABASE_URL": "sqlite:///app.db"}
        command = [sys.executable, "-IS", program, *arguments]
        done = subprocess.run(
            command, input=script, env=env, cwd=tmp_path, capture_output=True, text=True
        )
        return done.returncode, (done.stdout + done.stderr).strip()

    assert run() == (0, "This preview has no dump, so nothing was loaded.")
    assert run("-", script=SQLITE.format("INSERT INTO t VALUES(2);"))[0] == 0
    assert rows(tmp_path / "app.db") == [2]
    hint = 'Error: The dump is for mariadb. Add "mariadb" to machine.services.'
    assert run("-", script="-- MariaDB dump 10.19\n") == (1, hint)


@pytest.mark.parametrize(("dialect", "line"), [(mariadb, "USE ``;"), (postgres, '\\connect ""')])
def test_a_database_with_an_empty_name_counts_as_none(dialect, line):
    assert loaded(dialect, f"{line}\nCREATE TABLE t (a int);").strip() == "CREATE TABLE t (a int);"
