"""Which of a machine's files and containers the db_reader takes for databases."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from previewer.server.comparisons.db_reader import discovery


def container(name, image, *command, port=5432, running=True, volume=None, pid=0, layer=None):
    config = {"Image": image, "Labels": None, "Env": None, "ExposedPorts": {f"{port}/tcp": {}}}
    return {
        "Id": name,
        "Name": f"/{name}",
        "Path": "docker-entrypoint.sh",
        "Args": list(command),
        "Config": config,
        "State": {"Running": running, "Pid": pid},
        "GraphDriver": {"Data": layer and {"UpperDir": str(layer)}},
        "Mounts": [{"Type": "volume", "Source": str(volume)}] if volume else [],
    }


@pytest.fixture
def discover(monkeypatch, tmp_path):
    """A function that returns what is named as unread, and the containers that were started."""

    def discover(*containers, folders=(str(tmp_path),)):
        started = []

        def docker(command):
            started.extend(command[2:] if command[1] == "start" else ())
            return json.dumps(containers)

        monkeypatch.setattr(discovery, "output_of", docker)
        monkeypatch.setattr(discovery, "_VOLUMES", f"{tmp_path}/")
        for engine in (discovery.Postgres, discovery.MariaDB):
            monkeypatch.setattr(engine, "all", lambda *_: [])
        found = discovery.discover(["docker"], folders)
        return [name for _, name in found.unread], started

    return discover


@pytest.mark.parametrize("program", ["postgres", "mariadbd"])
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('exec "$0"', ([], ["db"])),
        ('("$0"; true); true', ([], ["db"])),
        ('cat | ("$0"; true)', (["db"], [])),
        ('exec timeout 60 "$0"', (["db"], [])),
    ],
    ids=["as the first process", "behind an init", "beside an app", "as an app's only child"],
)
def test_a_running_server_needs_no_port(discover, tmp_path, program, script, expected):
    (server := tmp_path / program).symlink_to(shutil.which("cat"))
    pipe = subprocess.PIPE
    with subprocess.Popen(["sh", "-c", script, server], 0, stdin=pipe, stdout=pipe) as process:
        process.stdin.write(b"?")
        process.stdout.read(1)  # it has its name by now
        own = container("db", "shop-db", "/start.sh", port=80, pid=process.pid)
        assert discover(own, container("app", "shop-db", "/start.sh", port=80)) == expected


@pytest.mark.parametrize(
    "job",
    [
        container("job", "postgres:16", "psql", "-f", "migrate.sql", running=False),
        container("job", "postgres:16", "sh", "-c", "psql -U postgres <seed.sql", running=False),
        container("job", "mysql:8", "bash", "/seed.sh", port=3306, running=False),
    ],
    ids=["a client", "a shell's command", "a script"],
)
def test_a_finished_job_in_a_databases_image_is_not_run_again(discover, job):
    servers = (
        container("db", "postgres:16", "postgres", running=False),
        container("tuned", "postgres:16", "-c", "fsync=off", running=False),
        container("wrapped", "postgres:16", "sh", "/start.sh"),
    )
    assert discover(*servers, job) == ([], ["db", "tuned", "wrapped"])


def test_a_server_in_a_container_of_no_known_kind_is_not_measured(discover, tmp_path):
    for name in ("own", "known", "unused"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "PG_VERSION").write_text("16")
    unread, _ = discover(
        container("all", "acme/all-in-one", "supervisord", port=80, volume=tmp_path / "own"),
        container("backup", "acme/backup", "cron", port=80, volume=tmp_path / "known"),
        container("db", "postgres:16", "postgres", volume=tmp_path / "known"),
    )
    assert unread == ["own"]


def test_a_server_in_a_mounted_folder_is_not_taken_for_its_measured_neighbour(
    monkeypatch, tmp_path
):
    for name in ("own", "known"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "PG_VERSION").write_text("16")
    (tmp_path / "link").symlink_to("known")
    containers = [
        container("own", "shop", "/start.sh", port=80, running=False, volume=tmp_path / "own"),
        container("db", "postgres:16", "postgres", volume=tmp_path / "link"),
    ]
    measured = [SimpleNamespace(name="db/postgres", engine="postgres")]
    monkeypatch.setattr(discovery, "output_of", lambda command: json.dumps(containers))
    monkeypatch.setattr(discovery.Postgres, "all", lambda *_: measured)
    found = discovery.discover(["docker"], [str(tmp_path)])
    assert (found.databases, found.unread) == (measured, [("other", "own")])


@pytest.mark.parametrize(
    "files",
    [["db/PG_VERSION", "db/global/pg_control"], ["db/pg_control"], ["db/ibdata1"]],
    ids=["PostgreSQL", "PostgreSQL with data from its image", "MariaDB"],
)
def test_a_stopped_server_is_known_by_the_files_in_its_container(discover, tmp_path, files):
    for file in (tmp_path / layer / each for layer in ("own", "known") for each in files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    own = container("own", "shop", "/start.sh", port=80, running=False, layer=tmp_path / "own")
    known = container("db", "postgres:16", "postgres", layer=tmp_path / "known")
    assert discover(own, known, folders=()) == (["own"], ["db"])


@pytest.mark.parametrize(
    ("start", "skipped"), [(b"SQLite format 3\0", ["app's other files"]), (b"An upload", [])]
)
def test_a_database_file_in_a_containers_layer_is_named_as_not_compared(
    monkeypatch, tmp_path, start, skipped
):
    (tmp_path / "file").write_bytes(start.ljust(4096))
    app = container("app", "shop", "gunicorn", port=80, layer=tmp_path)
    monkeypatch.setattr(discovery, "output_of", lambda command: json.dumps([app]))
    found = discovery.discover(["docker"], [])
    assert (found.databases, found.unread, found.skipped) == ([], [], skipped)


def test_a_connection_pool_is_no_database(discover):
    assert discover(container("pool", "edoburu/pgbouncer:1.22", "pgbouncer")) == ([], [])


def test_an_h2_file_is_not_measured(discover, tmp_path):
    (tmp_path / "app.mv.db").write_bytes(b"H:2,block:2,blockSize:1000".ljust(8192))
    assert discover()[0] == ["app.mv.db"]
