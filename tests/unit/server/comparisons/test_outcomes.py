"""Conversions, relations and unread data, on SQLite. `tests/oracle` draws many more cases."""

import pytest

from previewer.server.comparisons.db_reader import discovery
from previewer.server.comparisons.db_reader.digests import _Sums
from tests.support.comparing import compare_folders, migrate

ROWS = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20) INSERT INTO"
SHOP = f"""
CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, email TEXT, price DECIMAL(9, 2),
    settings JSON, bio TEXT, updated_at DATETIME, boss INT REFERENCES users);
{ROWS} users SELECT i, 'Ann' || i || ' Lee' || i, i || '@example.com', i * 1.25,
    json_object('theme', 'dark ' || i, 'size', i), iif(i < 4, '', 'about ' || i),
    '2020-01-01 10:00:00', nullif(i / 5, 0) FROM n;
CREATE TABLE orders (id INTEGER PRIMARY KEY, user_id INT, buyer INT, item TEXT, stage TEXT,
    paid BOOL, due BOOL, gift BOOL);
{ROWS} orders SELECT i, 1 + i % 7, 1 + i % 3, 'item ' || i, iif(i % 2, 'draft', 'ready'),
    i % 3 = 0, i % 3 > 0, i > 9 FROM n;
CREATE TABLE site (is_open BOOL, title TEXT); INSERT INTO site VALUES (1, 'The shop');
CREATE TABLE carts (id INTEGER PRIMARY KEY); INSERT INTO carts VALUES (1), (2), (3);
CREATE TABLE lines (cart INT REFERENCES carts, sku TEXT);
{ROWS} lines SELECT 1 + i % 3, 'sku ' || i FROM n;
"""
RENUMBER = "UPDATE users SET id = id + 100, boss = boss + 100;"
REVERSE = "UPDATE users SET id = -id; UPDATE users SET id = 21 + id, boss = 21 - boss;"


def retype(column, type, value):
    return (
        f"ALTER TABLE users ADD new {type}; UPDATE users SET new = {value};"
        f"ALTER TABLE users DROP {column}; ALTER TABLE users RENAME new TO {column};"
    )


def outcomes(tables):
    return {
        f"{table.name}.{column.name}": column.lost_by | column.converted_by
        for table in tables.values()
        for column in table.columns
        if column.lost_by or column.converted_by
    }


CASES = {
    "cents": (retype("price", "INT", "price * 100"), {"users.price": {"retyped": 20}}),
    "cents in place": ("UPDATE users SET price = price * 100", {"users.price": {"rescaled": 20}}),
    "a surcharge": ("UPDATE users SET price = price + 1", {"users.price": {"overwritten": 20}}),
    "a label": (
        "UPDATE orders SET stage = 'new' WHERE stage = 'draft'",
        {"orders.stage": {"relabelled": 10}},
    ),
    "two labels merge": (
        "UPDATE orders SET stage = 'ready' WHERE stage = 'draft'",
        {"orders.stage": {"overwritten": 10}},
    ),
    "blanks are filled": (
        "UPDATE users SET bio = hex(randomblob(9)) WHERE bio = ''",
        {"users.bio": {"filled": 3}},
    ),
    "opposite flags are reset": (
        "UPDATE orders SET paid = 0, due = 1",
        {"orders.paid": {"overwritten": 6}, "orders.due": {"overwritten": 6}},
    ),
    "a flag goes, and another has its value as a default": (
        "ALTER TABLE site ADD shows_ads BOOL DEFAULT 1; ALTER TABLE site DROP is_open",
        {"site.is_open": {"dropped": 1}},
    ),
    "a flag is copied for some rows": (
        "CREATE TABLE payments (order_id INT REFERENCES orders, gift BOOL, paid BOOL);"
        "INSERT INTO payments SELECT id, gift, paid AND id < 7 FROM orders;"
        "ALTER TABLE orders DROP paid",
        {"orders.paid": {"dropped": 20}},
    ),
    "labels are copied for some rows": (
        "CREATE TABLE steps (order_id INT REFERENCES orders, stage TEXT, buyer INT);"
        "INSERT INTO steps SELECT id, stage, buyer FROM orders WHERE id <= 8;"
        "ALTER TABLE orders DROP stage; ALTER TABLE orders DROP buyer",
        {"orders.stage": {"dropped": 12}, "orders.buyer": {"dropped": 12}},
    ),
    "a table moves, and one of its flags is forgotten": (
        "CREATE TABLE sales (user_id INT REFERENCES users, buyer INT, item TEXT, stage TEXT,"
        "    paid BOOL, due BOOL);"
        "INSERT INTO sales SELECT user_id, buyer, item, stage, paid, due FROM orders;"
        "INSERT INTO sales SELECT user_id, 9, 'x', 'x', id % 2, 0 FROM orders; DROP TABLE orders",
        {"orders.gift": {"dropped": 20}, "orders.id": {"dropped": 20}},
    ),
    "labels that another table has too": (
        "CREATE TABLE phases AS SELECT 'draft' AS title UNION SELECT 'ready';"
        "ALTER TABLE orders DROP stage",
        {"orders.stage": {"dropped": 20}},
    ),
    "rounded": (retype("price", "INT", "round(price)"), {"users.price": {"truncated": 15}}),
    "cents under another name": (
        "ALTER TABLE users ADD price_cents INT; UPDATE users SET price_cents = price * 100;"
        "ALTER TABLE users DROP price",
        {"users.price": {"retyped": 20}},
    ),
    "other unique values": (
        "ALTER TABLE users ADD token; UPDATE users SET token = hex(randomblob(9));"
        "ALTER TABLE users DROP email",
        {"users.email": {"dropped": 20}},
    ),
    "swap": (
        "UPDATE users SET name = email, email = name",
        {"users.name": {"swapped": 20}, "users.email": {"swapped": 20}},
    ),
    "a document grows": ("UPDATE users SET settings = json_set(settings, '$.new', 1)", {}),
    "a document shrinks": (
        "UPDATE users SET settings = json_remove(settings, '$.theme')",
        {"users.settings": {"overwritten": 20}},
    ),
    "a document's key is renamed": (
        "UPDATE users SET settings = replace(settings, 'theme', 'look')",
        {"users.settings": {"reshaped": 20}},
    ),
    "into a document": (
        "UPDATE users SET settings = json_set(settings, '$.email', email);"
        "ALTER TABLE users DROP email",
        {},
    ),
    "split": (
        "ALTER TABLE users ADD first TEXT; ALTER TABLE users ADD last TEXT;"
        "UPDATE users SET first = 'Ann' || id, last = 'Lee' || id; ALTER TABLE users DROP name",
        {"users.name": {"reshaped": 20}},
    ),
    "half of a split": (
        "ALTER TABLE users ADD first TEXT; UPDATE users SET first = 'Ann' || id;"
        "ALTER TABLE users DROP name",
        {"users.name": {"dropped": 20}},
    ),
    "blanks": ("UPDATE users SET bio = nullif(bio, '')", {"users.bio": {"blanked": 3}}),
    "a backfill by the app's own code": (
        "ALTER TABLE users ADD slug; UPDATE users SET slug = 'u' || id, updated_at = datetime()",
        {"users.updated_at": {"stamped": 20}},
    ),
    "times reset": (
        "UPDATE users SET updated_at = datetime()",
        {"users.updated_at": {"overwritten": 20}},
    ),
    "new keys": (f"{RENUMBER} UPDATE orders SET user_id = user_id + 100, buyer = buyer + 100", {}),
    "new keys that a reference misses": (
        f"{RENUMBER} UPDATE orders SET buyer = buyer + 100",
        {"orders.user_id": {"repointed": 20}},
    ),
    "the same keys in another order": (
        f"{REVERSE} UPDATE orders SET user_id = 21 - user_id, buyer = 21 - buyer",
        {},
    ),
    "another order that a reference misses": (REVERSE, {"orders.user_id": {"repointed": 20}}),
    "twins get new keys": ("UPDATE carts SET id = id + 9; UPDATE lines SET cart = cart + 9", {}),
    "twins get one key": (
        "UPDATE carts SET id = id + 9; UPDATE lines SET cart = 10",
        {"lines.cart": {"repointed": 20}},
    ),
    "a move to the wrong rows": (
        "CREATE TABLE emails AS SELECT 21 - id AS user_id, email FROM users;"
        "ALTER TABLE users DROP email",
        {"users.email": {"dropped": 20}},
    ),
    "a move to no rows": (
        "CREATE TABLE emails AS SELECT email FROM users;ALTER TABLE users DROP email",
        {"users.email": {"unlinked": 20}},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_outcome_of(tmp_path, case):
    migration, expected = CASES[case]
    assert outcomes(migrate(tmp_path, SHOP, migration)) == expected


def test_an_index_of_words_is_named_as_not_measured_only_if_it_changes(tmp_path):
    schema = """CREATE TABLE a (b); CREATE VIRTUAL TABLE words USING fts5(text, content='');
        INSERT INTO words VALUES ('one two')"""
    for name, migration in {"same": "CREATE TABLE c (d)", "gone": "DROP TABLE words"}.items():
        (folder := tmp_path / name).mkdir()
        tables = migrate(folder, schema, migration)
        assert any(each.unmeasured for each in tables.values()) == (name == "gone")
        assert not outcomes(tables)


def test_a_database_of_another_kind_is_named(tmp_path):
    migrate(tmp_path, SHOP, "")
    for side in ("before", "after"):
        (tmp_path / side / "stats.duckdb").write_bytes(b"12345678DUCK".ljust(4096))
        (tmp_path / side / "cluster").mkdir()
        (tmp_path / side / "cluster/PG_VERSION").write_text("16")
    unread = [each.name for each in compare_folders(tmp_path) if each.unmeasured]
    assert unread == ["cluster", "stats.duckdb"]


@pytest.mark.parametrize(
    ("image", "program", "port", "expected"),
    [
        ("bitnami/postgresql:16", "/opt/bitnami/scripts/entrypoint.sh", 5432, "postgres"),
        ("localhost:5000/bitnami/mariadb", "entrypoint.sh", 3306, "mariadb"),
        ("registry.test/mssql/server:2022-latest", "/opt/mssql/bin/launch.sh", 1433, "other"),
        ("shop-store", "start", 5432, "other"),
        ("mongo:7", "entrypoint.sh", 27017, "skipped"),
        ("postgres-oracle-shop-web", "gunicorn", 8000, None),
        ("shop-web", "gunicorn", 8000, None),
    ],
)
def test_a_containers_kind_is_known(monkeypatch, image, program, port, expected):
    def refuse(command):
        raise discovery.Unreadable

    monkeypatch.setattr(discovery, "output_of", refuse)
    config = {"Image": image, "Labels": None, "Env": None, "ExposedPorts": {f"{port}/tcp": {}}}
    container = {"Id": "1", "Name": "/db", "Path": program, "Args": [], "Config": config}
    container["State"] = {"Running": True, "Pid": 0}
    container["GraphDriver"] = {"Data": {"UpperDir": "/layer"}}
    discovery._add_container(found := discovery.Found(), container)
    kinds = [engine for engine, _ in found.unread] + ["skipped"] * len(found.skipped)
    assert kinds == ([expected] if expected else [])


def test_no_exchange_of_two_rows_values_has_the_same_sums():
    keys, digests = [hash(b"key %d" % each) for each in range(2)], set()
    for value in range(500):
        for order in (1, -1):
            (sums := _Sums()).add(keys, [b"a", b"%d" % value][::order], b"NULL")
            digests.add(sums.row_digest)
    assert len(digests) == 1000
