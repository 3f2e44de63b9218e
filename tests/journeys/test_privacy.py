"""Secrets, a dump and mail, on a server that strangers can reach."""

import pytest

from previewer.admin.demo.git import files_in
from previewer.admin.demo.github_state import MAINTAINER
from tests.support.cli import NOTES, NOTES_TOML
from tests.support.internet import ALLOWED, SMTP
from tests.support.visitor import visitor

CALL = "curl -sfm 20 http://allowed.test/ || echo refused"
TOML = f"""
{NOTES_TOML.partition("[steps]")[0]}
[steps]
install = "({CALL}) >install.out"
migrate = "bash migrate.sh && ({CALL}) >migrate.out"
seed = "cp $PREVIEW_DUMP rows && ({CALL}) >seed.out"
[processes.web]
run = "({CALL}) >web.out; exec python3 app.py"
port = 8000
"""


@pytest.fixture
def exposed(shared_world):
    """With one real domain it is no longer exempt, and trusted previews stay on loopback."""
    with shared_world.reconfigured({"isolated_domain": "forks.example.test"}):
        yield


def test_secrets_and_a_dump_reach_neither_strangers_nor_customers(exposed, world, internet):
    cli, repo = world.cli, world.github.create_repository("acme/dumped", {"README.md": "notes"})
    internet.visits.clear()
    cli("secret", "set", repo.full_name, "SIGNING_KEY", stdin="a-signing-key")
    pull = world.open(files_in(NOTES) | {"previewer.toml": TOML}, repo)
    name, url = (preview := world.deployed(pull))["name"], preview["url"]

    assert world.server.request("GET", url).status_code == 401
    assert visitor(world, "stranger").get(url).status_code == 403
    assert visitor(world, MAINTAINER).get(url).json()["env"]["SIGNING_KEY"] == "a-signing-key"
    world.comment(pull, "private,** because it has been given the operator's dump", "Preview ready")

    calls = "for each in install migrate seed web; do echo $(<$each.out); done"
    assert cli.shell(name, calls).split() == ["refused"] * 4
    assert not internet.visits
    listed = f'{TOML}[egress]\nallow = ["allowed.test"]\n'
    pull.push({"previewer.toml": listed})
    world.deployed(pull)
    assert cli.shell(name, "cat web.out") == "hello"

    pull.push({"app.py": 'import os; os.system("cat rows; echo $SIGNING_KEY | rev"); exit(1)'})
    deploy = world.deployed(pull, "failed")["deploy"]
    log = f"{world.server.url}/previews/{name}/deploys/{deploy['id']}/log"
    comment = world.comment(pull, "Preview failed")
    for planted in ("customers", "yek-gningis-a"):
        assert planted in visitor(world, MAINTAINER).get(log).text
        assert planted not in visitor(world, "stranger").get(log).text + comment


def test_mail_leaves_only_once_its_host_is_listed(world, open_pull, internet):
    pull = open_pull({"version.txt": "two"})
    name = world.deployed(pull)["name"]
    greeting = f"head -1 </dev/tcp/allowed.test/{SMTP}"
    internet.visits.clear()
    assert world.cli.shell(name, "curl -sf allowed.test") == "hello"
    assert world.cli.shell(name, greeting).startswith("554")
    assert (ALLOWED, SMTP) not in internet.visits

    pull.push({"previewer.toml": f'{NOTES_TOML}[egress]\nallow = ["allowed.test:{SMTP}"]\n'})
    world.deployed(pull)
    assert world.cli.shell(name, greeting) == "hello\n"
