"""A masked dump from the operator's two files to a preview, and no real value anywhere else."""

import gzip
import json
import re

import pytest

from previewer.server.model import is_scratch
from tests.support.backups import restic
from tests.support.database_servers import Servers
from tests.support.host import Host
from tests.support.masking import (
    PLANTED,
    contains,
    files_with_planted_values,
    make_dump,
    mask_file,
    reaches,
)
from tests.support.world import running_world

TOML = """
machine.services = ["{engine}"]
steps.seed = {{ run = "load-dump", watch = [] }}
processes.web = {{ run = "python3 -m http.server $PORT", port = 8000 }}
"""
CLIENTS = {"postgres": "psql -At $DATABASE_URL -c", "mariadb": "mariadb -Ne"}


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    """The folder of the operator's files, which is apart from the server's."""
    folder = tmp_path_factory.mktemp("operator")
    with Servers() as servers:
        for engine in CLIENTS:
            (folder / f"{engine}.sql").write_bytes(make_dump(servers.server(engine), engine))
    return folder


@pytest.fixture(scope="module")
def world(tmp_path_factory, operator, shared_runtime):
    settings = {"node.runtime": shared_runtime, "sweep_interval": "1d"}
    for engine in CLIENTS:
        settings[f'dumps."acme/{engine}".file'] = str(operator / f"{engine}.sql")
        settings[f'dumps."acme/{engine}".mask'] = str(operator / f"{engine}.toml")
    with running_world(tmp_path_factory.mktemp("masking"), settings, app=True) as world:
        world.wait_for("the node", lambda: world.server.api("/node").is_success)
        yield world


@pytest.mark.parametrize("engine", CLIENTS)
def test_previews_get_only_masked_rows(world, operator, engine, tmp_path):
    dump, mask = (operator / f"{engine}.{each}" for each in ("sql", "toml"))
    repo = world.github.create_repository(
        f"acme/{engine}", {"previewer.toml": TOML.format(engine=engine)}
    )
    pull = world.open({"a": "1"}, repo)
    assert f"{engine}.toml cannot be read" in world.deployed(pull, "failed")["error"]
    assert contains(dump, PLANTED)
    first = world.cli("dump", "rules", str(dump))
    assert 'email = "email"' in first.stdout and "PLANTED" not in first.stdout + first.stderr

    mask.write_text(mask_file(engine))
    pull.push({"a": "2"})
    world.comment(pull, "waits while the dump is masked")
    name = world.deployed(pull)["name"]

    def emails():
        return world.cli.shell(name, f"{CLIENTS[engine]} 'SELECT email FROM people ORDER BY id'")

    before = emails()
    assert before.count("@example.com") == 200
    assert world.preview(pull)["notice"] is None
    good = reaches(world, engine, state="ready", rows=400)
    world.bases(repo)

    # Other rules that fail leave the last good dump in service, and everything says so.
    mask.write_text(mask_file(engine).replace('age = "keep"', ""))
    assert "people.age has no rule" in reaches(world, engine, state="stale")["error"]
    assert "stale" in world.cli("dump", "ls").stdout
    token = {"Authorization": f"Bearer {world.server.environment['PREVIEWER_TOKEN']}"}
    metrics = world.server.request("GET", f"{world.server.url}/metrics", token).text
    assert re.search(r"^previewer_stale_dumps [12]", metrics, re.M)
    doctor = world.cli.start("doctor", "--json", "--config", world.server.config)
    findings = json.loads(doctor.communicate()[0])
    assert any("is stale" in each["detail"] and each["status"] == "warn" for each in findings)
    world.cli("reset", name, "--yes")
    assert emails() == before

    # The same pair is not masked again.
    mask.write_text(f"# mended\n{mask_file(engine)}")
    assert reaches(world, engine, state="ready")["masked_at"] == good["masked_at"]

    # A new dump reaches a preview only with its reset, and equal values stay equal.
    dump.write_bytes(gzip.compress(dump.read_bytes().replace(b"PLANTED1@", b"PLANTED0@")))
    assert reaches(world, engine, state="ready")["masked_at"] > good["masked_at"]
    assert emails() == before
    world.cli("reset", name, "--yes")
    old, new = before.split(), emails().split()
    assert old[0] != new[0] and old[1:] == new[1:]

    world.cli("checkpoint", "save", name, "kept")
    world.cli("sleep", name)
    assert files_with_planted_values(world) == []
    if engine == "postgres":
        world.cli("backup", backup := tmp_path / "backup", "--config", world.server.config)
        password = world.server.config.with_name("backup-password")
        parts = json.loads(restic(backup, "snapshots", "--json", password=password))
        for part in (each["id"] for each in parts if each["tags"][-1] != "image"):
            restic(backup, "restore", part, "--target", tmp_path / part, password=password)
        streams = list(tmp_path.glob("*/stream"))
        assert any(contains(each, new[0].encode()) for each in streams)
        assert not any(contains(each, PLANTED) for each in streams)
    world.remove_previews()


def test_a_kill_leaves_no_real_row_and_the_masking_is_done_again(world, operator):
    mask = operator / "postgres.toml"
    mask.write_text(mask_file("postgres").replace('"name"', '"first_name"'))
    reaches(world, "postgres", progress="loading its rows")
    world.kill_server_and_node()
    world.server.start()
    reaches(world, "postgres", state="ready")
    node = Host(world.server).node
    world.wait_for("the sweep", lambda: not any(is_scratch(e.id) for e in node.machines()), 60)
    node.close()
    assert files_with_planted_values(world) == []
