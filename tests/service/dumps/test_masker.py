"""The masker on real servers. `tests/e2e/test_masking.py` has it in its machine."""

import gzip
import json
import re
import subprocess
import tomllib

import bcrypt
import pytest

from previewer.common.errors import Invalid
from previewer.server.dumps.suggestions import suggest_rules
from tests.support.database_servers import Servers
from tests.support.masking import PLANTED, LocalMasker, make_dump, mask_file


@pytest.fixture(scope="module")
def servers():
    with Servers() as servers:
        yield servers


@pytest.fixture(scope="module", params=["postgres", "mariadb"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def server(servers, engine):
    return servers.server(engine)


@pytest.fixture(scope="module")
def dump(server, engine):
    return make_dump(server, engine)


@pytest.fixture
def masker(server, tmp_path):
    masker = LocalMasker(server, tmp_path)
    yield masker
    assert PLANTED not in masker.said.upper()


@pytest.fixture
def ask(server, engine):
    """A function that asks the database into which the masker has loaded its result."""
    client = ["psql", "-XAtUpreview", "-F\t", "masked", "-c"]
    client = client if engine == "postgres" else ["mariadb", "-Nr", "masked", "-e"]

    def ask(sql):
        sql = sql.replace("Orders", 'shop."Orders"') if engine == "postgres" else sql
        return subprocess.check_output([*client, sql], env=server.variables, text=True)[:-1]

    return ask


def refusal(masker, dump, rules):
    with pytest.raises(Invalid) as raised:
        masker.mask(dump, rules)
    return raised.value.message


def test_the_result_has_no_real_value_and_keeps_every_constraint(masker, dump, engine, ask):
    masked = masker.mask(dump, mask_file(engine))
    for secret in (PLANTED, PLANTED.hex().encode(), b"7946000", b"REAL.TEST"):
        assert secret.upper() not in masked.upper()
    counts = "count(DISTINCT email), count(DISTINCT phone), count(name), count(photo)"
    assert ask(f"SELECT {counts}, max(length(email)) FROM people") == "200\t200\t196\t0\t30"
    assert ask("SELECT count(*) FROM Orders JOIN people ON buyer = email") == "200"
    assert ask("SELECT DISTINCT item FROM Orders") == "it's\ta \\N\n"
    assert ask("SELECT count(*) FROM sessions") == "0"
    assert ask("SELECT count(DISTINCT name) FROM names") == "49"

    columns = "email, phone, password, profile, plan, shout, name"
    row = ask(f"SELECT {columns} FROM people WHERE id = 7").split("\t")
    assert row[0].endswith("@example.com") and row[1].startswith("+44 ") and len(row[1]) == 15
    assert bcrypt.checkpw(b"open sesame", row[2].encode()) and row[2].startswith("$2a$")
    assert json.loads(row[3]) == {"theme": "dark\\\n", "contact": {"mail": row[0]}}
    assert row[4:6] == ["paid", row[6].upper()]
    # The counter goes on, and the trigger is back.
    ask("INSERT INTO people (email) VALUES ('new')")
    assert int(ask("SELECT id FROM people WHERE email = 'new'")) > 200
    with pytest.raises(subprocess.CalledProcessError):
        ask("INSERT INTO Orders (year) VALUES (1)")


@pytest.mark.long
def test_each_form_of_a_dump_gives_the_same_rows_and_another_key_others(
    masker, server, engine, ask
):
    forms = {
        "postgres": (["-Fc"], ["--column-inserts", "--create", "--clean"]),
        "mariadb": (["--skip-extended-insert", "--hex-blob"], ["--databases"]),
    }[engine]
    first, second = (make_dump(server, engine, options=each) for each in forms)
    seen = []
    for dump, key in ((first, bytes(32)), (gzip.compress(second), bytes(32)), (first, b"k" * 32)):
        masker.mask(dump, mask_file(engine), key)
        seen.append(ask("SELECT email, name, phone, born, notes FROM people ORDER BY id"))
    assert seen[0] == seen[1] != seen[2]


def test_a_constraint_that_only_the_rows_break_is_named(masker, dump, engine):
    rules = mask_file(engine).replace('age = "keep"', "age = { constant = 3 }")
    message = refusal(masker, dump, rules)
    assert "a check constraint fails" in message and "people" in message


def test_values_that_a_rule_cannot_read_stop_the_dump(masker, dump, engine):
    for rule, why in (("{ json = {} }", "not JSON"), ('{ password = "a" }', "no hash of a known")):
        message = refusal(masker, dump, mask_file(engine).replace('"text"', rule))
        assert "people.notes" in message and why in message


def test_a_damaged_dump_is_refused_without_a_word_of_its_rows(masker, dump, engine):
    assert "cut short" in refusal(masker, dump[: dump.index(PLANTED + b"9@")], mask_file(engine))
    old, new = (
        (b"\t1980-01-08\t", b"\tPLANTED\t")
        if engine == "postgres"
        else (b"'1980-01-08'", b"PLANTED")
    )
    assert " at line " in refusal(masker, dump.replace(old, new), mask_file(engine))
    assert "Only dumps by pg_dump" in refusal(masker, b"PRAGMA foreign_keys=OFF;", "")


def test_the_first_mask_file_works_once_it_is_filled_in(masker, dump):
    written = suggest_rules(masker.describe(dump))
    tables = {name.split(".")[-1]: each for name, each in tomllib.loads(written)["tables"].items()}
    assert tables["sessions"] == "empty" and tables["Orders"]["buyer"] == "email"
    assert [name for name, rule in tables["people"].items() if rule == "keep"] == ["id", "shout"]
    assert "people.name still needs a rule" in refusal(masker, dump, written)
    assert PLANTED not in masker.mask(dump, written.replace('= "todo"', '= "null"'))


ODD_TYPES = {
    "postgres": (
        """CREATE TABLE odd (a float8, b numeric(9, 2), c timestamptz, d interval, e text[],
            f bytea, g char(5), h bit(3), "i ""j" point);
        INSERT INTO odd VALUES (0.1 + 1e-15, 1.50, '2020-01-01 01:02:03.5+05', '-1 day 2 min',
            '{"a b",NULL}', '\\x005c0a', 'a', '101', '(1,2)'), (NULL, NULL, NULL, NULL, NULL,
            '', '', NULL, NULL)""",
        "SELECT odd::text FROM odd",
    ),
    "mariadb": (
        """SET sql_mode = ''; CREATE TABLE odd (a double, b decimal(9, 2), c timestamp(3) NULL,
            d date, e set('a', 'b'), f blob, g char(5) INVISIBLE, h bit(3), `i ``j` point);
        INSERT INTO odd (a, b, c, d, e, f, g, h, `i ``j`) VALUES (0.1 + 1e-15, 1.50,
            '2020-01-01 01:02:03.5', '0000-00-00', 'a,b', X'005c0aff', 'NULL', 5, point(1, 2)),
            (NULL, NULL, NULL, NULL, '', '', '\\0\\r😀', NULL, NULL)""",
        "SELECT a, b, c, d, e, hex(f), hex(g), h + 0, astext(`i ``j`) FROM odd",
    ),
}


def test_kept_values_of_any_type_are_unchanged(masker, server, engine, ask):
    script, query = ODD_TYPES[engine]
    dump = make_dump(server, engine, script)
    (table,) = masker.describe(dump).tables
    rules = "".join(f"'{each.name}' = 'keep'\n" for each in table.columns)
    masker.mask(dump, f"[tables.odd]\n{rules}")
    client = (
        ["psql", "-XAtUpreview", "app", "-c"]
        if engine == "postgres"
        else ["mariadb", "-Nr", "app", "-e"]
    )
    assert ask(query) + "\n" == subprocess.check_output(
        [*client, query], env=server.variables, text=True
    )


def test_references_that_held_only_without_regard_to_case_are_refused(servers, tmp_path):
    script = """CREATE TABLE a (b varchar(40) PRIMARY KEY); INSERT INTO a VALUES ('Ann');
        CREATE TABLE c (b varchar(40) REFERENCES a (b)); INSERT INTO c VALUES ('ann')"""
    dump = make_dump(server := servers.server("mariadb"), "mariadb", script)
    message = refusal(
        LocalMasker(server, tmp_path), dump, "tables = { a.b = 'email', c.b = 'email' }"
    )
    assert "references from c to a" in message


def test_a_table_of_many_batches_keeps_its_rows_in_order(servers, tmp_path):
    script = """CREATE TABLE a (id int, password text, note text); INSERT INTO a
        SELECT i, CASE WHEN i < 8000 THEN 'PLANTED' ELSE '$2b$PLANTED' END, repeat('PLANTED ', 20)
        FROM generate_series(1, 9000) AS i"""
    dump = make_dump(server := servers.server("postgres"), "postgres", script)
    rules = "tables.a = { id = 'keep', password.password = 'a', note = 'text' }"
    masked = LocalMasker(server, tmp_path).mask(dump, rules)
    assert PLANTED not in masked and masked.count(b"$2b$10$") == 1001
    assert re.findall(rb"^(\d+)\t", masked, re.M) == [b"%d" % each for each in range(1, 9001)]
