"""The masker on dumps with features that the sample app lacks."""

import json
import subprocess

import pytest

from previewer.common.errors import Invalid
from tests.support.database_servers import Servers
from tests.support.masking import PLANTED, LocalMasker, make_dump

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def servers():
    with Servers() as servers:
        yield servers


def mask(server, folder, dump):
    """Mask each column that is called `email`, and keep the others."""
    masker, rules = LocalMasker(server, folder), ""
    for table in masker.describe(dump).tables:
        rules += f"[tables.'{table.name}']\n"
        for each in table.columns:
            rules += f"{json.dumps(each.name)} = '{'email' if each.name == 'email' else 'keep'}'\n"
    assert PLANTED not in masker.mask(dump, rules) + masker.said


def ask(server, engine, database, sql):
    client = {
        "postgres": ["psql", "-XAtUpreview", database, "-c"],
        "mariadb": ["mariadb", "-Nr", "--default-character-set=utf8mb4", database, "-e"],
    }[engine]
    return subprocess.check_output([*client, sql], env=server.variables, text=True)


# For each: the engine, a script, and a query whose answer masking must not change.
SCHEMAS = {
    "a sequence that was restarted": (
        "postgres",
        """CREATE TABLE t (id serial PRIMARY KEY, email text); CREATE SEQUENCE "a 'b";
        INSERT INTO t VALUES (1, 'PLANTED'); ALTER SEQUENCE t_id_seq RESTART 500;
        SELECT setval('"a ''b"', 7)""",
        """SELECT nextval('t_id_seq'), nextval('"a ''b"')""",
    ),
    "inheritance and odd names": (
        "postgres",
        """CREATE TABLE t (email text, n int); CREATE TABLE "é. ""%s" ("a\\b" int) INHERITS (t);
        INSERT INTO t VALUES ('PLANTED', 1); INSERT INTO "é. ""%s" VALUES ('PLANTED', 2, 3);
        CREATE TABLE bare (); INSERT INTO bare DEFAULT VALUES;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (false);
        ALTER TABLE t ADD CHECK (n > 5) NOT VALID; ANALYZE""",
        "SELECT tableoid::regclass, n, (SELECT count(*) FROM bare) FROM t ORDER BY n",
    ),
    "partitions with their own constraints": (
        "postgres",
        """CREATE TABLE a (email text PRIMARY KEY); INSERT INTO a VALUES ('PLANTED');
        CREATE TABLE t (n int, email text) PARTITION BY LIST (n);
        CREATE TABLE one (email text UNIQUE REFERENCES a, n int);
        ALTER TABLE t ATTACH PARTITION one FOR VALUES IN (1);
        INSERT INTO t VALUES (1, 'PLANTED')""",
        "SELECT n FROM one JOIN a USING (email)",
    ),
    "names that differ only in case": (
        "mariadb",
        """CREATE TABLE t (a int, email varchar(40), UNIQUE k (a, email));
        CREATE TABLE T (a int, b int, UNIQUE k (a, b)); CREATE TABLE `é ``x` (email text);
        INSERT INTO t VALUES (1, 'PLANTED'); INSERT INTO T VALUES (2, 3);
        INSERT INTO `é ``x` VALUES ('PLANTED')""",
        "SELECT t.a, T.b FROM t, T, `é ``x`",
    ),
    "a reference that spells its column in another case": (
        "mariadb",
        """SET foreign_key_checks = 0;
        CREATE TABLE a (email varchar(40), FOREIGN KEY (email) REFERENCES b (EMAIL));
        CREATE TABLE b (email varchar(40) PRIMARY KEY);
        INSERT INTO a VALUES ('PLANTED'); INSERT INTO b VALUES ('PLANTED')""",
        "SELECT count(*) FROM a JOIN b USING (email)",
    ),
    "a name with CRLF in it": (
        "mariadb",
        "CREATE TABLE t (`a\r\nb` int, email text); INSERT INTO t VALUES (1, 'PLANTED')",
        "SELECT count(*) FROM t",
    ),
    "latin1, MyISAM and old values": (
        "mariadb",
        """SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
        CREATE TABLE t (ID bigint unsigned AUTO_INCREMENT PRIMARY KEY, email varchar(100) NOT NULL,
            at datetime NOT NULL DEFAULT '0000-00-00 00:00:00', body longtext, FULLTEXT (body),
            wide text CHARACTER SET utf16) ENGINE = MyISAM CHARSET = latin1;
        INSERT INTO t (ID, email, body, wide) VALUES (0, 'PLANTED', X'e9818d5c270a', 'é\\t''')""",
        "SELECT ID, at, hex(body), hex(wide) FROM t",
    ),
    "a sequence and versioned tables": (
        "mariadb",
        """CREATE SEQUENCE s NOCACHE; DO SETVAL(s, 500);
        CREATE TABLE t (id int PRIMARY KEY, email text) WITH SYSTEM VERSIONING;
        CREATE TABLE u (id int PRIMARY KEY, email text, a timestamp(6) AS ROW START,
            b timestamp(6) AS ROW END, PERIOD FOR SYSTEM_TIME (a, b)) WITH SYSTEM VERSIONING;
        INSERT INTO t VALUES (1, 'PLANTED'); INSERT INTO u (id, email) VALUES (1, 'PLANTED')""",
        "SELECT NEXTVAL(s), id FROM t JOIN u USING (id)",
    ),
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_all_but_the_masked_values_is_as_it_was(servers, tmp_path, name):
    engine, script, query = SCHEMAS[name]
    mask(server := servers.server(engine), tmp_path, make_dump(server, engine, script))
    assert ask(server, engine, "masked", query) == ask(server, engine, "app", query) != ""


ADDITIONS = {
    "a DO block": ("postgres", "DO $$ BEGIN INSERT INTO public.t VALUES ('PLANTED'); END $$;"),
    "WITH": ("postgres", "WITH a AS (SELECT 'PLANTED') INSERT INTO public.t SELECT * FROM a;"),
    "a copied table": ("postgres", "CREATE TABLE public.u AS SELECT 'PLANTED' AS email;"),
    "a selected table": ("mariadb", "CREATE TABLE u SELECT 'PLANTED' AS email;"),
    "a versioned comment": ("mariadb", "/*!40000 INSERT INTO t VALUES ('PLANTED') */;"),
}


@pytest.mark.parametrize("name", ADDITIONS)
def test_rows_that_would_be_lost_stop_the_dump(servers, tmp_path, name):
    engine, addition = ADDITIONS[name]
    server, option = servers.server(engine), "-s" if engine == "postgres" else "--no-data"
    dump = make_dump(server, engine, "CREATE TABLE t (email text)", [option])
    with pytest.raises(Invalid, match=r"fills the table (public\.)?[tu] "):
        mask(server, tmp_path, dump + addition.encode())


CHANGES = {
    "a DO block": ("postgres", "DO $$ BEGIN DELETE FROM public.t; END $$;"),
    "a copied table": ("postgres", "CREATE TABLE public.u AS SELECT * FROM public.t;"),
    "a selected table": ("mariadb", "CREATE TABLE u SELECT * FROM t;"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_of_rows_that_would_be_skipped_stops_the_dump(servers, tmp_path, name):
    engine, change = CHANGES[name]
    script = "CREATE TABLE t (name text); INSERT INTO t VALUES ('PLANTED')"
    dump = make_dump(server := servers.server(engine), engine, script)
    with pytest.raises(Invalid, match=f"line {len(dump.splitlines()) + 1} may change rows"):
        mask(server, tmp_path, dump + change.encode())


def test_deleted_rows_of_a_versioned_table_do_not_come_back(servers, tmp_path):
    script = """CREATE TABLE t (email text, a timestamp(6) AS ROW START, b timestamp(6) AS ROW END,
            PERIOD FOR SYSTEM_TIME (a, b)) WITH SYSTEM VERSIONING;
        INSERT INTO t (email) VALUES ('PLANTED'); SET timestamp = 1700000100; DELETE FROM t"""
    dump = make_dump(server := servers.server("mariadb"), "mariadb", script, ["--dump-history"])
    with pytest.raises(Invalid, match="without --dump-history"):
        mask(server, tmp_path, dump)


def test_of_a_clusters_roles_and_settings_only_the_search_path_is_kept(servers, tmp_path):
    script = """CREATE TABLE t (email text); INSERT INTO t VALUES ('PLANTED');
        ALTER DATABASE app SET app.key = 'PLANTED'; ALTER DATABASE app SET search_path = ''"""
    (server := servers.server("postgres")).load(script)
    server.run("DROP DATABASE IF EXISTS source; DROP DATABASE IF EXISTS masked", "template1")
    server.run('DROP DATABASE IF EXISTS preview; CREATE ROLE "PLANTED"', "template1")
    dump = subprocess.check_output(["pg_dumpall", "-Upreview", "-lapp"], env=server.variables)
    mask(server, tmp_path, dump)
    assert ask(server, "postgres", "masked", "SELECT count(*) FROM public.t") == "1\n"
    assert ask(server, "postgres", "preview", "SHOW search_path") == '""\n'
