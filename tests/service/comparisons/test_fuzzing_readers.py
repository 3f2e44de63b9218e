"""The readers of PostgreSQL and MariaDB, on real servers that hold any names and any values."""

import json
from contextlib import contextmanager

import pytest
from hypothesis import example, given

from previewer.server.comparisons.db_reader.__main__ import survey
from previewer.server.comparisons.db_reader.discovery import Found
from previewer.server.comparisons.db_reader.mariadb import MariaDB
from previewer.server.comparisons.db_reader.postgres import Postgres
from previewer.server.comparisons.measure.survey import Survey
from tests.support.fuzzing import fewer_examples
from tests.support.odd_tables import NAME, ROWS, create_table, quoted

pytestmark = pytest.mark.long
on_each_engine = pytest.mark.parametrize("engine", ["postgres", "mariadb"])


@contextmanager
def reading(server, engine, name):
    place = ["env", "-i", *map("=".join, server.variables.items())]
    databases = Postgres.all(place, "preview") if engine == "postgres" else MariaDB.all(place)
    try:
        yield next(each for each in databases if each.name == name)
    finally:
        if client := databases[0]._client._process:
            client.communicate()


def surveyed(database):
    (found := Found()).databases.append(database)
    answer = json.dumps(survey(found, {"max_bytes": 2**31, "positions": {}}))
    return Survey.model_validate_json(answer).databases[0]


@on_each_engine
@fewer_examples(10)
@given(NAME, NAME, ROWS)
def test_a_table_is_counted_and_read_back_whatever_its_names_and_values(
    servers, engine, name, column, rows
):
    server = servers.server(engine)
    server.load(create_table(engine, name, column, rows))
    with reading(server, engine, "app") as database:
        (table,), (listed,) = surveyed(database).tables, database.tables()
        assert (table.name, table.role, table.rows) == (name, "data", len(rows))
        assert [each.name for each in table.columns] == ["id", column, "data"]
        read = [[], [], []]
        for batch in database.read(listed, listed["columns"]):
            for values, each, printed in zip(read, listed["columns"], batch, strict=True):
                values += database.decode(each, printed)

    for at in (0, 1):
        written = [each[at] for each in rows]
        assert table.columns[at + 1].values == len(written) - written.count(None)
        assert read[at + 1] == [as_read(database, each) for each in written]


def as_read(database, value):
    if value is None:
        return database.null
    data = value.encode() if isinstance(value, str) else value
    # MariaDB's client prints the word for both, so the reader spells the value otherwise.
    return b"NULL!" if (database.engine, data) == ("mariadb", b"NULL") else data


@on_each_engine
@fewer_examples(10)
@given(NAME)
@example(name="A\n\"'b")
@example(name="a;\\`b\r\nc")
def test_a_database_is_read_whatever_its_name(servers, engine, name):
    server, sql = servers.server(engine), quoted(engine, name)
    server.load("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    if engine == "postgres":
        server.run(f"CREATE DATABASE {sql} TEMPLATE app", "template1")
    else:
        server.run(f"CREATE DATABASE {sql}; RENAME TABLE t TO {sql}.t")
    try:
        with reading(server, engine, name) as database:
            assert [(each.name, each.rows) for each in surveyed(database).tables] == [("t", 1)]
    finally:
        server.run(f"DROP DATABASE {sql}")


def test_a_reference_has_its_columns_own_spelling(servers):
    (server := servers.server("mariadb")).load(
        """SET foreign_key_checks = 0; CREATE TABLE a (b int, FOREIGN KEY (b) REFERENCES b (ID));
        CREATE TABLE b (id int PRIMARY KEY)"""
    )
    with reading(server, "mariadb", "app") as database:
        links = [link for each in surveyed(database).tables for link in each.references]
    assert [(each.table, each.to) for each in links] == [("b", ["id"])]
