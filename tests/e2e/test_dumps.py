"""Real databases' dumps on their way in and out, and PostgreSQL's major versions."""

from previewer.admin.demo.git import files_in
from previewer.server.model import is_scratch
from tests.support.cli import NOTES

DUMPS = files_in(NOTES.with_name("dumps"))
TOML = """
machine.services = {services}
steps.seed = "{seed}"
steps.migrate = "{migrate}"
processes.web = {{ run = "python3 -m http.server $PORT", port = 8000 }}
"""
FORMS = {
    "postgres": "all.gz create.zst custom custom.bz2 directory directory.tgz inserts.xz plain tar "
    "refused refused",
    "mariadb": "all compact databases.gz plain refused refused",
}
# For each kind of database: a client, and the command that empties it.
CLIENTS = {
    "postgres": ("psql -qAt $DATABASE_URL -c", "psql $DATABASE_URL -c 'DROP TABLE t'"),
    "mariadb": ("mariadb -Ne", "mariadb -e 'DROP TABLE t'"),
    "data/app.db": ("sqlite3 data/app.db", "rm data/app.db"),
}


def toml(*services, seed="load-dump", migrate="true"):
    return {"previewer.toml": TOML.format(services=list(services), seed=seed, migrate=migrate)}


def test_every_form_loads_and_what_is_exported_loads_again(world, host):
    pull = world.open(DUMPS | toml("postgres", "mariadb"), world.repository({"README": ""}))
    name = world.deployed(pull)["name"]
    for engine, forms in FORMS.items():
        assert world.cli.shell(name, f"bash {engine}.sh").split() == forms.split()

    def ask(database, sql):
        return world.cli.shell(name, f'mkdir -p data; {CLIENTS[database][0]} "{sql}"').strip()

    world.cli.shell(name, "dropdb -U preview preview; createdb -U preview preview; nano --version")
    for database in CLIENTS:
        ask(database, "CREATE TABLE t (a text); INSERT INTO t VALUES ('saved')")
    ask("data/app.db", "PRAGMA user_version = 7")
    world.cli("checkpoint", "save", name, "one")
    for database, (_, empty) in CLIENTS.items():
        ask(database, "UPDATE t SET a = 'changed'")
        assert "changed" in world.cli("export", name, "--database", database).stdout
        dump = world.cli("export", name, "--database", database, "--from", "one", stdin=b"").stdout
        into = f"--into {database}" if "/" in database else ""
        world.cli("exec", name, "--", "bash", "-ec", f"{empty}; load-dump - {into}", stdin=dump)
        assert ask(database, "SELECT a FROM t") == "saved"
    assert ask("data/app.db", "PRAGMA user_version") == "7"

    # An app may keep its tables in a database that it has made itself.
    ask("mariadb", "DROP DATABASE preview; CREATE DATABASE preview")
    ask("mariadb", "CREATE DATABASE own; CREATE TABLE own.mine (a text)")
    for sql in ("DROP TABLE t", "CREATE DATABASE own"):
        ask("postgres", sql)
    world.cli.shell(name, "psql -U preview own -c 'CREATE TABLE mine ()'")
    for database in ("postgres", "mariadb"):
        assert "mine" in world.cli("export", name, "--database", database).stdout
    assert not [each for each in host.node.machines() if is_scratch(each.id)]


def test_a_failed_export_says_why(world):
    name = world.deployed(world.open({}))["name"]
    assert "seeded" in world.cli("export", name).stdout

    def failure(*options):
        return world.cli("export", name, *options, status=1).stderr

    assert "no checkpoint 'none'" in failure("--from", "none")
    assert "no service postgres" in failure("--database", "postgres")
    rows = "SELECT hex(randomblob(100)) FROM generate_series(1, 20000)"
    world.cli.shell(name, f"sqlite3 big.db 'CREATE TABLE t AS {rows}'")
    assert "big.db, notes.db. Choose one with --database" in failure()
    assert world.cli("export", name, "--database", "big.db").stdout.count("INSERT") == 20000
    world.cli.shell(name, "dd if=/dev/zero of=big.db bs=4096 seek=500 count=9 conv=notrunc")
    assert "not whole. " in (said := failure("--database", "big.db")) and "all of big.db" in said


def test_another_postgres_runs_and_its_data_is_never_left_behind(world):
    migrate = "psql -v ON_ERROR_STOP=1 $DATABASE_URL <$(ls migrations/* | tail -1)"
    files = toml("postgres=16", seed="load-dump seed.sql", migrate=migrate) | {
        "seed.sql": "SET transaction_timeout = 0; CREATE TABLE t AS SELECT 'a' a, 'b' b;",
        "migrations/1.sql": "CREATE EXTENSION vector;",
    }
    pull = world.open(files, world.repository({"README": ""}))
    name = world.deployed(pull)["name"]
    query = "psql -At $DATABASE_URL -c 'SELECT a FROM t' -c 'SHOW server_version'"
    assert world.cli.shell(name, query).startswith("a\n16.")
    assert "pg_dump version 16." in world.cli("export", name).stdout
    with world.cli.running("forward", name, "postgres") as read_until:
        assert read_until("postgresql://preview:preview@127.0.0.1:")

    pull.push({"migrations/2.sql": "ALTER TABLE t DROP COLUMN b;"})
    world.deployed(pull)
    assert "values lost (dropped): 1" in world.cli("diff", name).stdout
    # More memory takes a boot, after which the service has to start by itself.
    pull.push({"previewer.toml": 'machine.memory = "900MiB"' + files["previewer.toml"]})
    world.deployed(pull)

    pull.push(toml("postgres"))
    assert 'put "postgres=16"' in world.deployed(pull, "failed")["error"]
    assert world.cli.shell(name, query).startswith("a\n16.")
    world.cli("reset", name, "--yes")
    dump = world.cli("export", name, "--from", "before-reset").stdout
    world.cli("exec", name, "--", "load-dump", "-", stdin=dump)
    assert world.cli.shell(name, query).startswith("a\n17.")


def test_the_package_that_the_remedy_names_brings_postgis(world):
    files = toml("postgres", migrate="psql $DATABASE_URL -c 'CREATE EXTENSION postgis'")
    pull = world.open(files, world.repository({"README": ""}))
    package = "postgresql-17-postgis-3"
    assert f'Add "{package}" to machine.packages.' in world.deployed(pull, "failed")["error"]
    pull.push({"previewer.toml": f'machine.packages = ["{package}"]{files["previewer.toml"]}'})
    world.deployed(pull)
