"""Whatever a model passes to an MCP tool, and whatever the db_reader finds in a SQLite file."""

import asyncio
import shlex
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import ValidationError

from previewer.cli import openssh
from previewer.cli.client import Client
from previewer.cli.mcp.server import server_for
from previewer.cli.mcp.tools import Tools
from previewer.common.errors import PreviewerError
from previewer.server.comparisons.db_reader import meanings
from previewer.server.comparisons.db_reader.__main__ import survey
from previewer.server.comparisons.db_reader.discovery import discover
from tests.support.fuzzing import damaged, fewer_examples, must_reach, phrase, reached, soup

WORDS = ("/", "../", "?a=b", "//other.test", "@other.test", "shop", "'" * 19_000)
NAMED = st.text("abc", min_size=1, max_size=5)
PATH = phrase(["/", "//", "/../", "/@"], NAMED, ["", ".test", "?a=b"])
EXPECTED = (PreviewerError, ValidationError)
SERVER = server_for(Tools(Client("http://ci.test", "token")))
TOOLS = {each.name: each.input_schema["properties"] for each in asyncio.run(SERVER.list_tools())}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "previewer.toml").write_text('processes.web = { run = "serve", port = 80 }')
    git = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@a.test"]
    for words in ("init -q", "add .", "commit -q --no-gpg-sign -m a"):
        subprocess.run([*git, *words.split()], check=True)
    return str(folder)


@pytest.mark.parametrize("tool", sorted(set(TOOLS) - {"ls"}))
@must_reach
@fewer_examples(3)
@given(st.data())
def test_a_tools_arguments_reach_only_the_server_and_the_preview(checkout, tool, data):
    asked, run = [], []

    def execution(client, preview, *words):
        run.append(words)
        return ["true", shlex.join(words)]

    def answer(transport, request):
        asked.append(request.url)
        if request.method == "GET" and request.url.raw_path.count(b"/") == 4:
            found = {"url": "http://shop.test", "urls": {}, "deploy": None, "sha": ""}
            return httpx.Response(200, json=found)
        return httpx.Response(404, json={"error": "There is no such thing."})

    tables = [name for name, schema in TOOLS[tool].items() if "object" in str(schema)]
    texts = [name for name, schema in TOOLS[tool].items() if "string" in str(schema)]
    texts = [name for name in texts if name not in tables]
    sound = {"path": PATH, "folder": st.just(checkout), "width": st.just("phone")}
    arguments = {name: data.draw(sound.get(name, NAMED)) for name in texts}
    arguments |= {name: data.draw(st.dictionaries(NAMED, NAMED, max_size=1)) for name in tables}
    # Not all of them, since the first that is refused hides the rest.
    for name in data.draw(st.lists(st.sampled_from(texts), max_size=2)):
        arguments[name] = data.draw(damaged(arguments[name], words=WORDS) | soup(*WORDS))
    with (
        patch.object(httpx.HTTPTransport, "handle_request", answer),
        patch("ssl.create_default_context", lambda: False),
        patch.object(openssh, "execution", execution),
    ):
        try:
            asyncio.run(SERVER.call_tool(tool, arguments))
        except ToolError as error:
            assert any(isinstance(each, EXPECTED) for each in causes(error)), causes(error)
    assert {url.host for url in asked} <= {"ci.test", "shop.test"}
    assert all(url.path.startswith("/api/v1/") for url in asked if url.host == "ci.test")
    reached(asked or run)


def causes(error):
    return [error, *causes(error.__cause__)] if error else []


NAME = soup("CHECK (", "select", "rowid").filter(lambda name: "\0" not in name)
VALUE = st.none() | st.integers(-9, 9) | st.floats() | st.text(max_size=3) | st.binary(max_size=3)


def surveyed(folder):
    return survey(discover([], [folder]), {"positions": {}, "max_bytes": 2**30})["databases"]


def make_database(folder, table, column, values):
    table, column = ('"' + each.replace('"', '""') + '"' for each in (table, column))
    with closing(sqlite3.connect(path := Path(folder, "db"))) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("PRAGMA page_size = 512")
        database.execute(f"CREATE TABLE {table} ({column} CHECK ({column} IS NOT 'never'))")
        database.executemany(f"INSERT INTO {table} VALUES (?)", [(each,) for each in values])
    return path


@given(NAME, NAME, st.lists(VALUE, max_size=5))
def test_a_sqlite_table_is_counted_whatever_its_names_and_values(table, column, values):
    with TemporaryDirectory() as folder:
        make_database(folder, table, column, values)
        ((found,),) = (each["tables"] for each in surveyed(folder))
    # SQLite stores NaN as NULL.
    present = sum(each is not None and each == each for each in values)
    assert (found["name"], found["rows"]) == (table, len(values))
    assert [(each["name"], each["sums"]["values"]) for each in found["columns"]] == [
        (column, present)
    ]


@given(st.data())
def test_a_damaged_sqlite_file_does_not_hide_the_one_beside_it(data):
    with TemporaryDirectory() as folder:
        sound = (path := make_database(folder, "notes", "text", ["a", "b"])).read_bytes()
        changed = data.draw(damaged(sound, words=(b"\xff" * 4, b"\0")))
        path.with_name("other").write_bytes(changed.ljust(len(sound), b"\0")[: len(sound)])
        found = {each["name"]: each for each in surveyed(folder)}
    assert found["db"]["tables"][0]["rows"] == 2


def test_a_sqlite_file_whose_schema_is_not_text_is_unreadable(tmp_path):
    path = make_database(tmp_path, "notes", "text", [])
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE", b"CREATE \xff\xff\xff\xff\xff"))
    assert surveyed(str(tmp_path)) == [{"engine": "sqlite", "name": "db", "unreadable": True}]


KINDS = st.sampled_from([*meanings._MEANINGS, "bytes"])
PIECES = ("0001-01-01", "9999-12-31", "T23:59:59", ".9999999", "+14:00", "Z", "-1.50", "e999", "[")


@given(
    soup(*PIECES, '{"a": 1e999}', '"\\ud800"', "NaN", "9" * 300), KINDS, KINDS, st.integers(0, 6)
)
def test_any_text_in_any_type_has_a_meaning_and_cuts_and_parts(text, kind, target, size):
    value = text.encode(errors="replace")
    cuts = meanings.cuts_for(kind, {"kind": target, "scale": size, "length": size})
    assert all(isinstance(form(value), bytes) for form in (meanings.meaning_in(kind), *cuts))
    assert len(meanings.parts_of(value, words=True)) <= meanings.MAX_PARTS
