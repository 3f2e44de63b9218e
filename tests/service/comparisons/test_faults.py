"""Migrations that once got a wrong verdict, and PostgreSQL's locks, on real databases."""

import pytest

from tests.support.comparing import losses_in
from tests.support.database_servers import ENGINES


@pytest.fixture
def migrate(servers):
    """A function that returns the tables of the one database by name, all of them measured."""

    def migrate(engine, schema, migration):
        (database,) = servers.migrate(engine, schema, migration)
        assert database.unmeasured is None
        return {each.name: each for each in database.tables}

    return migrate


def lost(tables):
    return {name: sum(causes.values()) for name, causes in losses_in(tables.values()).items()}


def converted(tables):
    return {
        f"{table.name}.{column.name}": column.converted_by
        for table in tables.values()
        for column in table.columns
        if column.values_converted != 0
    }


def changes(parts):
    return {each.name: each.change for each in parts if each.change != "none"}


def test_rows_that_were_only_in_a_full_text_table_are_lost(migrate):
    create = "CREATE VIRTUAL TABLE notes USING fts5(body);"
    schema = f"{create} INSERT INTO notes VALUES ('first note'), ('second note');"
    assert lost(migrate("sqlite", schema, f"DROP TABLE notes; {create}")) == {"notes.body": 2}


@pytest.mark.parametrize("migration", ["ALTER TABLE t DROP body", "UPDATE t SET body = NULL"])
def test_a_large_blob_is_lost(migrate, migration):
    schema = """CREATE TABLE t (id int PRIMARY KEY, body longblob);
        INSERT INTO t VALUES (1, repeat('x', 9 * 1024 * 1024));"""
    assert lost(migrate("mariadb", schema, migration)) == {"t.body": 1}


def test_the_history_of_a_versioned_table_is_lost(migrate):
    schema = """CREATE TABLE t (id int PRIMARY KEY, price int) WITH SYSTEM VERSIONING;
        INSERT INTO t VALUES (1, 10), (2, 20);
        SET timestamp = 1700000100; UPDATE t SET price = price + 1;"""
    losses = lost(migrate("mariadb", schema, "ALTER TABLE t DROP SYSTEM VERSIONING"))
    assert [count for name, count in losses.items() if name.endswith(".price")] == [2]


def test_unlinked_large_objects_are_lost(migrate):
    schema = """CREATE TABLE files (id int PRIMARY KEY, body oid);
        INSERT INTO files SELECT n, lo_from_bytea(0, ('file ' || n)::bytea)
        FROM generate_series(1, 3) n;"""
    tables = migrate("postgres", schema, "SELECT lo_unlink(oid) FROM pg_largeobject_metadata")
    assert set(lost(tables).values()) == {3}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_rebuild_that_swaps_two_columns_is_named(migrate, engine):
    schema = """CREATE TABLE users (id int PRIMARY KEY, name text, email text);
        INSERT INTO users VALUES (1, 'Ada', 'ada@a.example'), (2, 'Bo', 'bo@b.example');"""
    migration = """CREATE TABLE fresh (id int PRIMARY KEY, email text, name text);
        INSERT INTO fresh SELECT * FROM users; DROP TABLE users;
        ALTER TABLE fresh RENAME TO users;"""
    tables = migrate(engine, schema, migration)
    assert lost(tables) == {}
    assert converted(tables) == {"users.name": {"swapped": 2}, "users.email": {"swapped": 2}}


PARTITIONS = """CREATE TABLE events (id int, year int, what text) PARTITION BY LIST (year);
    CREATE TABLE events_old PARTITION OF events FOR VALUES IN (2020);
    CREATE TABLE events_new PARTITION OF events FOR VALUES IN (2021);
    INSERT INTO events SELECT n, 2020 + n / 5, 'event ' || n FROM generate_series(1, 8) n;"""


def test_a_new_serial_column_does_not_hold_the_ids_of_a_dropped_partition(migrate):
    schema = f"""{PARTITIONS} CREATE TABLE tags (name text);
        INSERT INTO tags VALUES ('a'), ('b'), ('c'), ('d');"""
    tables = migrate("postgres", schema, "DROP TABLE events_old; ALTER TABLE tags ADD id serial;")
    assert sum(lost(tables).values()) == 12


def test_text_that_sqlite_turns_into_a_number_is_not_kept(migrate):
    schema = """CREATE TABLE t (id int PRIMARY KEY, version TEXT);
        INSERT INTO t VALUES (1, '1.10'), (2, 'beta');"""
    migration = """CREATE TABLE fresh (id int PRIMARY KEY, version STRING);
        INSERT INTO fresh SELECT * FROM t; DROP TABLE t; ALTER TABLE fresh RENAME TO t;"""
    tables = migrate("sqlite", schema, migration)
    assert {*lost(tables), *converted(tables)} == {"t.version"}


def _column(type, *values):
    rows = ", ".join(f"({id}, {value})" for id, value in enumerate(values))
    return f"CREATE TABLE t (id int PRIMARY KEY, c {type}); INSERT INTO t VALUES {rows};"


HARMLESS = {
    "json to jsonb": (
        "postgres",
        _column("json", r"""'{"b": "\u00e9", "a": 1}'""", r"""'["\""]'""", '\'{\n"a":"\\n"}\''),
        "ALTER TABLE t ALTER c TYPE jsonb",
    ),
    "a rename with timestamptz": (
        "postgres",
        _column("timestamp", "'2024-01-02 03:04:05'", "'2024-07-08 09:10:11.5'"),
        "ALTER TABLE t RENAME c TO created_at; ALTER TABLE t ALTER created_at TYPE timestamptz",
    ),
    "float to double on postgres": (
        "postgres",
        _column("real", 0.1, 3.14159, 1e20),
        "ALTER TABLE t ALTER c TYPE double precision",
    ),
    "float to double on mariadb": (
        "mariadb",
        _column("float", 0.1, 3.14159, 1e20),
        "ALTER TABLE t MODIFY c double",
    ),
    "text to bytea": (
        "postgres",
        _column("text", "'café'", r"'a\b'", "''"),
        "ALTER TABLE t ALTER c TYPE bytea USING convert_to(c, 'UTF8')",
    ),
    "an enum's label is renamed": (
        "postgres",
        "CREATE TYPE mood AS ENUM ('sad', 'ok');" + _column("mood", "'sad'", "'ok'", "'ok'"),
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
    ),
    "a sequence advances on mariadb": (
        "mariadb",
        "CREATE SEQUENCE s NOCACHE;" + _column("int", "nextval(s)"),
        "INSERT INTO t VALUES (5, nextval(s))",
    ),
    "a sequence advances on sqlite": (
        "sqlite",
        "CREATE TABLE t (id integer PRIMARY KEY AUTOINCREMENT); INSERT INTO t VALUES (NULL);",
        "INSERT INTO t VALUES (NULL)",
    ),
    **{
        f"a generated column is dropped on {engine}": (
            engine,
            """CREATE TABLE t (id int PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a * 2) STORED);
            INSERT INTO t (id, a) VALUES (1, 5), (2, 7);""",
            "ALTER TABLE t DROP COLUMN b",
        )
        for engine in ENGINES
    },
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_migration_keeps_every_value(migrate, name):
    tables = migrate(*HARMLESS[name])
    assert (lost(tables), converted(tables)) == ({}, {})


def test_a_backfill_that_touches_an_on_update_column_loses_nothing(migrate):
    schema = _column("timestamp ON UPDATE current_timestamp", "'2020-01-01'", "'2021-01-01'")
    tables = migrate("mariadb", schema, "ALTER TABLE t ADD n int; UPDATE t SET n = id + 7;")
    assert lost(tables) == {}


BLOG = """CREATE TABLE users (id int PRIMARY KEY, name text);
    CREATE TABLE posts (id int PRIMARY KEY, title text, user_id int REFERENCES users);
    INSERT INTO users VALUES (1, 'Ada'), (2, 'Bo'), (3, 'Cy');
    INSERT INTO posts SELECT n, 'post ' || n, n % 3 + 1 FROM generate_series(1, 6) n;"""


@pytest.mark.parametrize(("owner", "losses"), [("user_id", {}), ("1", {"posts.user_id": 4})])
def test_new_keys_are_a_loss_only_if_rows_get_other_parents(migrate, owner, losses):
    migration = f"""ALTER TABLE users ADD uuid uuid NOT NULL DEFAULT gen_random_uuid();
        ALTER TABLE posts ADD user_uuid uuid;
        UPDATE posts SET user_uuid = (SELECT uuid FROM users WHERE users.id = {owner});
        ALTER TABLE posts DROP user_id; ALTER TABLE posts RENAME user_uuid TO user_id;
        ALTER TABLE users DROP id; ALTER TABLE users RENAME uuid TO id;
        ALTER TABLE users ADD PRIMARY KEY (id);
        ALTER TABLE posts ADD FOREIGN KEY (user_id) REFERENCES users;"""
    tables = migrate("postgres", BLOG, migration)
    assert (lost(tables), converted(tables)) == (losses, {})
    (reference,) = (each for each in tables["posts"].columns if each.name == "user_id")
    assert tables["users"].rekeyed
    assert (reference.refers_to, reference.relation_holds) == ("users", not losses)


def test_checks_of_one_name_belong_to_their_own_tables(migrate):
    schema = """CREATE TABLE a (n int, CONSTRAINT sane CHECK (n > 0));
        CREATE TABLE b (n int, CONSTRAINT sane CHECK (n < 9));"""
    migration = (
        "ALTER TABLE b DROP CONSTRAINT sane; ALTER TABLE b ADD CONSTRAINT sane CHECK (n < 5)"
    )
    tables = migrate("mariadb", schema, migration)
    seen = {name: found for name, each in tables.items() if (found := changes(each.constraints))}
    assert seen == {"b": {"sane": "altered"}}


def test_a_foreign_key_that_starts_to_cascade_is_seen(migrate):
    rule = "CONSTRAINT owner FOREIGN KEY (a_id) REFERENCES a (id)"
    schema = f"CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a_id int, {rule});"
    migration = f"ALTER TABLE b DROP FOREIGN KEY owner; ALTER TABLE b ADD {rule} ON DELETE CASCADE"
    assert changes(migrate("mariadb", schema, migration)["b"].constraints) == {"owner": "altered"}


def blocked(tables):
    effects = ("locked", "writes_locked", "rewritten")
    found = {name: {e for e in effects if getattr(each, e)} for name, each in tables.items()}
    return {name: each for name, each in found.items() if each}


WRITES, READS = {"writes_locked"}, {"writes_locked", "locked"}
LOCKS = {
    "CREATE INDEX ON posts (title)": {"posts": WRITES},
    "CREATE INDEX CONCURRENTLY ON posts (title)": {},
    "ALTER TABLE posts ADD FOREIGN KEY (id) REFERENCES users NOT VALID": {
        "posts": WRITES,
        "users": WRITES,
    },
    "ALTER TABLE posts ADD draft bool DEFAULT false": {"posts": READS},
    "ALTER TABLE posts ALTER id TYPE bigint": {"posts": {*READS, "rewritten"}},
    "UPDATE posts SET title = title": {},
    "CREATE INDEX ON events (what)": {"events": WRITES},
    "CREATE INDEX ON events_old (what)": {"events": WRITES},
    "ALTER TABLE events ALTER id TYPE bigint": {"events": {*READS, "rewritten"}},
}


@pytest.mark.parametrize("migration", LOCKS)
def test_locks_and_rewrites_are_named_with_the_size_of_the_table(migrate, migration):
    tables = migrate("postgres", BLOG + PARTITIONS, migration)
    assert blocked(tables) == LOCKS[migration]
    for name in LOCKS[migration]:
        assert tables[name].rows_before == {"users": 3, "posts": 6, "events": 8}[name]
        # Each has at least two pages: of rows and of its index, or of two partitions.
        assert 2 * 8192 <= tables[name].bytes <= 8 * 8192


def test_numbers_that_wrap_into_four_bytes_are_not_kept(migrate):
    schema = _column("bigint", 3_232_235_777, 4_294_967_295, 7)
    tables = migrate("postgres", schema, "ALTER TABLE t ALTER c TYPE int USING c::bit(32)::int")
    assert {*lost(tables), *converted(tables)} == {"t.c"}


@pytest.mark.parametrize("name", ["migrations", "yoyo_orders", "sqlite_imports"])
def test_an_apps_table_is_read_although_it_is_named_like_a_tools(migrate, name):
    schema = f"""CREATE TABLE other (id int); CREATE TABLE {name} (id int PRIMARY KEY, bird text);
        INSERT INTO {name} VALUES (1, 'swift');"""
    assert lost(migrate("postgres", schema, f"ALTER TABLE {name} DROP bird")) == {f"{name}.bird": 1}


def test_a_tools_own_list_of_migrations_is_no_data(migrate):
    schema = """CREATE TABLE other (id int);
        CREATE TABLE migrations (id int PRIMARY KEY, migration text, batch int);
        INSERT INTO migrations VALUES (1, 'create_users', 1);"""
    assert set(migrate("sqlite", schema, "DELETE FROM migrations")) == {"other"}
