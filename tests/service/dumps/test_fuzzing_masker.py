"""The masker, on real dumps that hold any names and any values."""

import json
import subprocess

import pytest
from hypothesis import given

from tests.support.database_servers import Servers
from tests.support.fuzzing import fewer_examples
from tests.support.masking import PLANTED, LocalMasker, make_dump
from tests.support.odd_tables import NAME, ROWS, create_table, quoted

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def servers():
    with Servers() as servers:
        yield servers


def content(server, engine, database, table, column):
    name, table = quoted(engine, column), quoted(engine, table)
    client = (
        ["psql", "-XAtUpreview"] if engine == "postgres" else ["mariadb", "-N", "--binary-mode"]
    )
    query = f"SELECT id, md5({name}), md5(data) FROM {table} ORDER BY id".encode()
    options = [] if engine == "postgres" else ["--default-character-set=utf8mb4"]
    return subprocess.check_output([*client, *options, database], input=query, env=server.variables)


@pytest.mark.parametrize("engine", ["postgres", "mariadb"])
@fewer_examples(20)
@given(NAME, NAME, ROWS)
def test_kept_values_arrive_unchanged_and_masked_ones_never(
    servers, tmp_path_factory, engine, table, column, rows
):
    server = servers.server(engine)
    script = create_table(engine, table, column, rows)
    script += f"ALTER TABLE {quoted(engine, table)} ADD note text;"
    script += f"UPDATE {quoted(engine, table)} SET note = concat('PLANT', 'ED', "
    dump = make_dump(server, engine, f"{script}{quoted(engine, column)})")
    rules = f'[tables.{json.dumps(table)}]\nid = "keep"\n{json.dumps(column)} = "keep"\n'
    rules += 'data = "keep"\nnote = "text"\n'

    masker = LocalMasker(server, tmp_path_factory.mktemp("masker"))
    assert PLANTED not in masker.mask(dump, rules) + masker.said
    before, after = (content(server, engine, each, table, column) for each in ("app", "masked"))
    assert after == before
