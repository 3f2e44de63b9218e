"""Reports against the truth, for migrations whose effect is known."""

import sqlite3
from contextlib import closing
from random import Random

import pytest

from previewer.server.comparisons.db_reader.meanings import meaning_in
from previewer.server.comparisons.measure import plan, survey
from previewer.server.comparisons.measure.survey import Unmeasured
from tests.support.comparing import compare_folders, losses_in, migrate

NUMBERS = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)"
SHOP = f"""
CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, phone TEXT, city TEXT, admin INT, spare);
{NUMBERS} INSERT INTO users SELECT i, 'secret-name-' || i,
    CASE WHEN i <= 60 THEN '555-01' || i END, 'town ' || (i % 5), 0, NULL FROM n;
CREATE TABLE log (line TEXT);
INSERT INTO log VALUES ('same line'), ('same line'), ('other line');
CREATE TABLE django_migrations (name TEXT); INSERT INTO django_migrations VALUES ('0001');
"""
USERS = {"id": 1, "name": 1, "city": 1, "admin": 1}


@pytest.mark.parametrize(
    ("migration", "expected"),
    [
        ("ALTER TABLE users DROP phone", {"users.phone": {"dropped": 60}}),
        ("ALTER TABLE users DROP spare; DELETE FROM django_migrations", {}),
        ("UPDATE users SET phone = NULL WHERE id > 50", {"users.phone": {"nulled": 10}}),
        ("UPDATE users SET name = substr(name, 1, 13)", {"users.name": {"truncated": 91}}),
        ("UPDATE users SET admin = 1 WHERE id < 4", {"users.admin": {"overwritten": 3}}),
        ("UPDATE users SET phone = 'none' WHERE phone IS NULL", {}),
        ("DELETE FROM users WHERE id = 99", {f"users.{each}": {"deleted": 1} for each in USERS}),
        ("DELETE FROM log WHERE rowid = 1", {"log.line": {"deleted": 1}}),
        ("DROP TABLE log", {"log.line": {"dropped": 3}}),
        ("UPDATE users SET id = id + 1000", {}),
        ("UPDATE users SET name = city, city = name", {}),
        ("ALTER TABLE users ADD tel; UPDATE users SET tel = phone, phone = NULL", {}),
        (
            "ALTER TABLE users DROP admin; ALTER TABLE users ADD banned INT DEFAULT 0",
            {"users.admin": {"dropped": 100}},
        ),
        (
            "CREATE TABLE phones AS SELECT id, phone FROM users WHERE id <= 45;"
            "ALTER TABLE users DROP phone",
            {"users.phone": {"dropped": 15}},
        ),
        (
            "CREATE TABLE cities AS SELECT DISTINCT city FROM users; ALTER TABLE users DROP city",
            {"users.city": {"dropped": 100}},
        ),
        (
            "CREATE TABLE old AS SELECT * FROM users WHERE id < 9; DELETE FROM users WHERE id < 9",
            {},
        ),
    ],
)
def test_losses(tmp_path, migration, expected):
    printed = []
    assert losses_in(migrate(tmp_path, SHOP, migration, printed).values()) == expected
    assert not any(b"secret-name" in each or b"555-01" in each for each in printed)


def test_the_schemas_changes_are_named(tmp_path):
    tables = migrate(
        tmp_path,
        f"{SHOP} CREATE INDEX by_name ON users (name); CREATE TABLE still (a CHECK (a > 0));",
        """ALTER TABLE users RENAME TO people; ALTER TABLE people RENAME phone TO "t\tel";
        DROP INDEX by_name; CREATE UNIQUE INDEX once ON people (name);
        ALTER TABLE log ADD user_id INT REFERENCES people; CREATE TABLE new (a);""",
    )
    changes = {name: each.change for name, each in tables.items()}
    assert changes == {"people": "renamed", "log": "altered", "new": "added", "still": "none"}
    people = tables["people"]
    assert [(c.old_name, c.name) for c in people.columns if c.change != "none"] == [
        ("phone", "t\tel")
    ]
    assert [(each.name, each.change) for each in people.indexes] == [
        ("by_name", "dropped"),
        ("once", "added"),
    ]
    assert [each.name for each in tables["log"].constraints] == ["foreign key (user_id)"]
    assert (people.rows_before, people.rows_after, losses_in(tables.values())) == (100, 100, {})


@pytest.mark.parametrize(("module", "limit"), [(survey, "MAX_DATABASE"), (plan, "MAX_VALUES")])
def test_past_a_limit_losses_are_unknown_and_not_zero(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 10)
    users = migrate(tmp_path, SHOP, "DELETE FROM users WHERE id > 70")["users"]
    assert (users.rows_after, users.columns[1].values_lost) == (70, None)
    assert compare_folders(tmp_path)[0].unmeasured


def test_a_damaged_database_and_the_lack_of_any_are_named(tmp_path):
    migrate(tmp_path, SHOP, "")
    file = tmp_path / "after/app.db"
    file.write_bytes(file.read_bytes()[:100].ljust(4096, b"\xff"))
    assert compare_folders(tmp_path)[0].unmeasured == "It could not be read."
    for side in ("before", "after"):
        (tmp_path / side / "app.db").unlink()
    with pytest.raises(Unmeasured, match="has no PostgreSQL"):
        compare_folders(tmp_path)


@pytest.mark.parametrize(
    "forms",
    [
        {
            "integer": b"10",
            "decimal": b"10.00",
            "float": b"1.0e+01",
            "text": b"10",
            "json": b"10.0",
        },
        {"single": b"1.100000023841858", "decimal": b"1.10", "float": b"1.10000000000000008882"},
        {"other": b"10.0.0.1/32", "text": b"10.0.0.1"},
        {"boolean": b"t", "integer": b"1", "text": b"TRUE", "json": b"true"},
        {
            "date": b"2026-01-02",
            "timestamp": b"2026-01-02 00:00:00.000",
            "text": b"2026-01-02T02:00+02:00",
        },
        {"json": b'{"a":"\\u00e9","b":2.0}', "text": '{"b": 2, "a": "é"}'.encode()},
        {
            "uuid": b"0a" * 4 + b"-0a0a" * 3 + b"-" + b"0a" * 6,
            "text": b"0A" * 16,
            "bytes": b"\n" * 16,
        },
    ],
    ids=lambda forms: next(iter(forms)),
)
def test_a_value_means_the_same_in_each_type_that_holds_it(forms):
    assert len({meaning_in(kind)(value) for kind, value in forms.items()}) == 1


def test_text_means_more_than_the_number_that_it_spells():
    assert meaning_in("text")(b"007") != meaning_in("integer")(b"7")


@pytest.mark.parametrize("seed", range(25))
def test_random_changes_lose_exactly_the_values_that_are_nowhere_afterwards(tmp_path, seed):
    """Every value is unique, so the truth needs no notion of a rename or a move."""
    random, schema, steps = Random(seed), [], []
    tables = {f"t{t}": [f"c{t}{c}" for c in range(3)] for t in range(3)}
    for number, (table, columns) in enumerate(tables.items()):
        schema.append(
            f"CREATE TABLE {table} (id TEXT {'PRIMARY KEY' * (number > 0)}, {', '.join(columns)})"
        )
        for _ in range(random.randrange(30)):
            values = [f"'{random.getrandbits(64):x}'" for _ in range(4)]
            values = [
                values[0],
                *(each if random.random() < 0.8 else "NULL" for each in values[1:]),
            ]
            schema.append(f"INSERT INTO {table} VALUES ({', '.join(values)})")
    for step in range(random.randrange(1, 6)):
        steps.append(random_step(random, tables, f"n{step}") if tables else "")
    reported = migrate(tmp_path, ";".join(schema), ";".join([*steps, "CREATE TABLE z (a)"]))
    before, after = (values_in(tmp_path / side) for side in ("before", "after"))
    counted = {
        column.old_name or column.name: column.values_lost
        for table in reported.values()
        for column in table.columns
        if column.values_lost and column.name != "id"
    }
    truth = {
        name: len(gone)
        for name, held in before.items()
        if (gone := held - set().union(*after.values()))
    }
    assert sum(each.values_lost for each in reported.values()) == sum(truth.values()), steps
    assert counted == {name: count for name, count in truth.items() if name != "id"}, steps


def random_step(random, tables, new):
    columns = tables[table := random.choice(list(tables))]
    column, some = random.choice(columns or ["id"]), f"rowid % {random.randrange(2, 5)} = 0"
    match random.randrange(9 if columns else 4):
        case 0:
            return f"DELETE FROM {table} WHERE {some}"
        case 1:
            del tables[table]
            return f"DROP TABLE {table}"
        case 2:
            tables[new] = tables.pop(table)
            return f"ALTER TABLE {table} RENAME TO {new}"
        case 3:
            return f"INSERT INTO {table} (id) VALUES ('{new}-row')"
        case 4:
            columns.remove(column)
            return f"ALTER TABLE {table} DROP {column}"
        case 5:
            columns[columns.index(column)] = new
            return f"ALTER TABLE {table} RENAME {column} TO {new}"
        case 6:
            value = random.choice(("NULL", f"substr({column}, 1, 5)", "'the same'"))
            return f"UPDATE {table} SET {column} = {value} WHERE {some}"
        case 7:
            return f"CREATE TABLE {new} AS SELECT {column} AS {new} FROM {table} WHERE {some}"
        case _:
            columns.append(new)
            move = f"UPDATE {table} SET {new} = {column}, {column} = NULL"
            return f"ALTER TABLE {table} ADD {new}; {move}"


def values_in(folder):
    held = {}
    with closing(sqlite3.connect(folder / "app.db")) as database:
        for (table,) in database.execute(
            "SELECT name FROM sqlite_schema WHERE type = 'table'"
        ).fetchall():
            rows = database.execute(f"SELECT * FROM {table}")
            for row in rows:
                for (name, *_), value in zip(rows.description, row, strict=True):
                    held.setdefault(name, set()).update([value] if value else [])
    return held
