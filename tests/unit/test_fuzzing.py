"""Whatever bytes a parser gets, it answers, or refuses with an error of our own.

The files named `test_fuzzing_*.py` have more. `tests/conftest.py` says how to run them for long.
"""

import asyncio
import base64
import json
import re
import socket
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from multidict import CIMultiDict

from previewer.cli.secrets import parse_env
from previewer.common.config.schedule import check_schedule, schedule_pattern
from previewer.common.errors import Invalid
from previewer.common.protocol import Route, Site
from previewer.common.proxy.headers import encode_head, is_well_formed, to_client
from previewer.common.proxy.routes import Address
from previewer.node.egress.sni import parser_for
from previewer.node.runtimes.gvisor.channel import Channel
from previewer.server.comparisons.measure.survey import Survey, Unmeasured, take_survey
from previewer.server.forges import markdown, slash
from previewer.server.forges.events import JSON, BranchEvent, CommentEvent, InstallationEvent
from previewer.server.forges.github.events import WEBHOOKS
from previewer.server.source.migrations.risks import read_migration
from previewer.server.source.submodules import locate
from previewer.server.upkeep.crashes import looping
from tests.support.fuzzing import must_reach, nearly, phrase, reached, soup

NAME = st.text("abc", min_size=1, max_size=5)
REQUEST = phrase(
    ["GET / HTTP/1.1", "\r\nPOST http://b.example/ HTTP/1.0"],
    ["\r\nHost: ", "\nhost:", "\r\nA: b\r\nHOST:\t"],
    NAME,
    [".example", ".example:80"],
    ["\r\n\r\n", "\n\n", "\r\n\r\nHost: body.example\r\n\r\n"],
)


@must_reach
@given(nearly(REQUEST, ("\r\n", "\nHost:", "\x16\x03\x01", "[::1]")), st.integers(1, 60))
def test_a_guests_first_bytes_name_the_same_hosts_however_they_are_cut(text, cut):
    data = text.encode()
    with suppress(OSError):
        names = parser_for(data).feed(data)
        parser = parser_for(data[:cut])
        early = parser.feed(data[:cut])
        assert names == (parser.feed(data[cut:]) if early is None else early)
        assert all(name.encode("latin-1") in data for name in names or ())
        reached(names)


EXIT = phrase("previewer: ", NAME, " exited at ", st.integers(10**11, 10**12 - 1), "\n")


@must_reach
@given(nearly(EXIT, ("9" * 5000, "٣", "previewer: ", " exited at ")), st.lists(EXIT, max_size=2))
def test_a_guests_console(line, others):
    console = line * 3 + "".join(others)
    names = looping(console, datetime(2000, 1, 1, tzinfo=UTC))
    assert all(console.count(f"previewer: {name} exited at ") >= 3 for name in names)
    reached(names)


HEADER = st.one_of(
    phrase("Set-Cookie:", ["", "__Host-"], NAME, "=b", ["", "; Domain=preview.test", "; Path=/"]),
    phrase("Location:", ["", "http://localhost", "http://localhost:8000", "//a.test"], "/", NAME),
    phrase(["Connection:", "X-A:"], NAME),
    phrase("Content-Length:", st.integers(0, 999)),
)


@must_reach
@given(nearly(HEADER, ("\r", "\n", "\r\nA: b", "%0d%0a", "; Domain=", "[", "²")))
def test_a_guests_header_never_becomes_two(line):
    name, _, value = line.partition(":")
    address = Address("shop", "https", "shop.preview.test", "shop.preview.test", "443")
    if is_well_formed("OK", headers := CIMultiDict({name: value})):
        route = Route(label="shop", prefix="", port=8000, host_header="localhost")
        site = Site(name="shop", scheme="https", domain="preview.test", port=443, routes=(route,))
        passed = to_client(headers, address, site, route)
        assert len(encode_head("HTTP/1.1 200 OK", passed).splitlines()) == len(passed) + 2
        reached()


MESSAGE = st.builds(
    lambda id, kind, data: b"%s %s %s\n" % (id, kind, base64.b64encode(data)),
    st.sampled_from([b"open", b"other"]),
    st.sampled_from([b"data", b"credit", b"reset", b"dial"]),
    st.binary(max_size=9) | st.sampled_from([b"-99999999", b"9" * 5000]),
)


@given(st.lists(MESSAGE | st.binary(max_size=30), max_size=12))
def test_a_gvisor_guests_channel_is_still_understood_afterwards(pieces):
    async def read():
        (ours, theirs), (stream, its_end) = socket.socketpair(), socket.socketpair()
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        channel, heard = Channel(reader, writer), []
        with theirs, its_end:
            channel.carry("open", stream)
            theirs.sendall(b"".join(pieces) + b"\nlast word \n")
            theirs.shutdown(socket.SHUT_WR)
            await channel.serve(lambda *message: heard.append(message))
            await channel.reset_all()
            writer.close()
        return heard

    assert asyncio.run(read())[-1] == ("last", "word", b"")


# For each kind of file: what comes before a table's name, and after it.
MIGRATIONS = {
    "migrations/1_a.sql": (
        ["DROP TABLE ", "-- up\nUPDATE a SET b = 1;\nALTER TABLE a DROP COLUMN "],
        [";\n", ";\n-- down\nDROP TABLE b;"],
    ),
    "shop/migrations/0001_a.py": (
        [
            "def upgrade():\n    op.drop_table('",
            "class Migration:\n    operations = migrations.RunSQL('DROP TABLE ",
        ],
        "')\n",
    ),
    "db/migrate/1_a.rb": ("def up\n  drop_table :", "\nend\n"),
    "migrations/1_a.js": ("exports.up = (knex) => {\n  knex.schema.dropTable('", "');\n};\n"),
    "database/migrations/1_a.php": ("<?php\nfunction up() {\n  Schema::drop('", "');\n}\n"),
    "priv/repo/migrations/1_a.exs": ("def up do\n  drop table(:", ")\nend\n"),
}
MIGRATION_WORDS = ("\n", "\r", "$$", "/*", "#", "'", "(", "end", "execute", "<<~SQL", "-- down")


@pytest.mark.parametrize("path", MIGRATIONS)
@must_reach
@given(st.data())
def test_a_migration(path, data):
    before, after = MIGRATIONS[path]
    text = data.draw(nearly(phrase(before, NAME, after), MIGRATION_WORDS))
    lines, risks = (
        text.count("\n") + text.count("\r") + 1,
        read_migration(path, text.encode()).risks,
    )
    assert all(1 <= risk.line <= lines for risk in risks)
    reached(risks)


ADDRESS = phrase(
    ["https://host/", "http://u:p@host:81/", "git@host:", "ssh://git@host:22/", "../", "./"],
    NAME,
    ["", "/b.git"],
)


@must_reach
@given(nearly(ADDRESS, ("file://", "ext::", "../", "@", ":99999", "[", "\n")))
def test_a_submodules_address(text):
    if url := locate(text, "https://host/a/b"):
        assert url.startswith(("http://", "https://")) and "@" not in url
        reached()


COMMENT = phrase(
    ["", "Thanks.\n", "> /preview destroy\n\n", "/preview reset\n"],
    ["/preview ", "/PREVIEW  "],
    ["deploy ", "restore ", "checkpoint "],
    NAME,
)


@must_reach
@given(nearly(COMMENT, ("\n/preview ", "```", "`", "<!--", "\u200b")))
def test_a_comment(text):
    lines = slash.command_lines(text)
    with suppress(Invalid):
        commands = slash.parse(lines)
        assert len(commands) == len(lines) and all(each.verb in slash.VERBS for each in commands)
        reached(commands)


@given(soup("```", "**", "[a](b)", "<b>", "http://a.example", "&amp;", "word"))
def test_a_strangers_text_renders_as_text(text):
    parse = MarkdownIt().parse
    assert [token.type for token in parse(markdown.block(text))] == ["fence"]
    for quoted in (markdown.code(text), markdown.prose(text)):
        _, line, _ = parse(f"Said: {quoted}")
        assert {token.type for token in line.children} <= {"text", "code_inline"}


VARIABLE = phrase(
    ["", "export ", "# a\n"], NAME, "=", ["", "b", "'${A}'", '"a\\nb"', "b # c"], "\n"
)


@must_reach
@given(nearly(st.lists(VARIABLE, min_size=1, max_size=3).map("".join), ("=", "'", '"', "\n", "-")))
def test_an_env_file(text):
    with suppress(Invalid):
        variables = parse_env(text)
        assert all(name.isidentifier() and name in text for name in variables)
        reached(variables)


SCHEDULE = phrase(
    ["* ", "*/5 ", "0 ", "59 ", "1,30-40/2 "],
    ["* ", "0 ", "23 ", "9-17\t"],
    ["* ", "1 ", "28 ", "*/10 "],
    ["* ", "2 ", "JAN-mar "],
    ["*", "0", "7", "mon-fri"],
)


@must_reach
@given(nearly(SCHEDULE, ("*", "/0", "-", ",", "60", "L", "W", "#2", "²", "٣", "9" * 5000)))
def test_a_schedule(text):
    try:
        schedule = check_schedule(text)
    except ValueError as refusal:
        assert str(refusal).startswith(("must be five cron fields", "cannot use L, W or #"))
        return
    assert len(schedule.split()) == 5 and check_schedule(schedule) == schedule
    # The guest gets only numbers, and at least one for each field.
    pattern = schedule_pattern(schedule)
    assert re.fullmatch(r"\^[0-9 ()|.]+\$", pattern) and "()" not in pattern
    reached()


def webhooks(number):
    repository = {"id": number, "full_name": "acme/shop", "private": False}
    repository |= {"clone_url": "https://host/acme/shop.git", "default_branch": "main"}
    user, sha = {"login": "ann", "type": "User"}, "a" * 40
    payloads = {
        "pull_request": {"action": "opened", "number": number},
        "issue_comment": {
            "action": "created",
            "issue": {"number": number, "pull_request": {}},
            "comment": {"id": 1, "body": "/preview reset", "user": user},
        },
        "check_run": {
            "action": "rerequested",
            "check_run": {"id": 1, "head_sha": sha, "external_id": f"{number}-a"},
        },
        "check_suite": {
            "action": "rerequested",
            "check_suite": {"head_sha": sha, "pull_requests": [{"number": number}]},
        },
        "push": {"ref": "refs/heads/main"},
        "installation": {"repositories": [{"id": number}]},
    }
    common = {"repository": repository, "installation": {"id": 5}, "sender": user}
    return {name: each | common for name, each in payloads.items()}


@must_reach
@given(st.sampled_from(list(webhooks(1))), st.data())
def test_a_webhook_names_only_its_own_repository_and_numbers_that_can_be_stored(name, data):
    sound = st.integers(1, 9999).map(lambda number: webhooks(number)[name])
    payload = data.draw(nearly(sound, ("created", "closed", "a/../b", "a/b\n", "7")))
    try:
        event = WEBHOOKS.parse(name, JSON, json.dumps(payload).encode())
    except Invalid:
        return
    if isinstance(event, InstallationEvent):
        assert all(0 <= int(id) < 2**63 for id in (event.installation_id, *event.repository_ids))
    elif event:
        assert event.repository.id == str(int(payload["repository"]["id"]))
        assert re.fullmatch(r"[\w.-]+/[\w.-]+", event.repository.full_name)
        subject = event.comment if isinstance(event, CommentEvent) else event
        number = None if isinstance(event, BranchEvent) else subject.number
        assert number is None or 0 < number < 2**31
    reached(event)


def survey(name, rows):
    sums = {
        "values": 2,
        "width": 9,
        "longest": 9,
        "uniform": False,
        "digest": 1,
        "row_digest": 1,
    }
    column = {"name": "a", "type": "text", "options": 0, "sums": sums}
    table = {"name": name, "id": None, "file": None, "rows": rows, "key": ["a"]}
    table |= {"indexes": {"i": 1}, "constraints": {}, "columns": [column]}
    database = {"engine": "postgres", "name": "db", "position": "0/1A 7", "tables": [table]}
    return {"databases": [database], "skipped": ["redis"]}


SURVEY = st.builds(survey, NAME, st.integers(0, 2**63 - 1))


@must_reach
@given(nearly(SURVEY).map(json.dumps) | nearly(SURVEY.map(json.dumps), ("[", '"', "-", "\\ud800")))
def test_a_guests_survey(text):
    with suppress(Unmeasured):
        found = take_survey(lambda request, output: output(text.encode()), None)
        assert Survey.model_validate_json(found.model_dump_json()) == found
        tables = [table for each in found.databases for table in each.tables]
        assert all(0 <= table.rows < 2**63 for table in tables)
        reached(tables)
