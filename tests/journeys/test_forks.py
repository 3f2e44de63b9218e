"""A stranger's pull request, in a repository that has secrets."""

import os
import secrets

import pytest

from previewer.admin.demo.git import files_in
from tests.support.cli import NOTES, NOTES_TOML
from tests.support.payments import payments

TOKEN, KEY = (f"{each}_{secrets.token_hex(12)}" for each in ("token", "key"))
PROJECT = f'{NOTES_TOML}[egress]\nallow = ["tenant.test"]\n'
PAY = 'curl -s -H "X-Api-Key: $PAY" https://allowed.test || echo no'


@pytest.fixture
def payment_api(internet):
    internet.handler = payments([], [KEY])
    yield
    internet.handler = None


def test_a_fork_is_isolated_and_can_use_a_key_that_it_cannot_read(world, payment_api):
    cli, repo = world.cli, world.repository(files_in(NOTES) | {"previewer.toml": PROJECT})
    secret = ("secret", "set", repo.full_name)
    outside = (*secret, "PAY", "--host", "allowed.test", "--header", "X-API-Key")
    cli(*secret, "TOKEN", stdin=TOKEN)
    cli(*outside, stdin=KEY)

    fork = repo.open_fork_pull_request({"previewer.toml": PROJECT.replace("tenant.test", "*")})
    world.comment(fork, approval := f"/preview deploy {fork.head_sha}")
    assert world.preview(fork)["sha"] is None
    fork.say(approval)
    preview = world.deployed(fork)
    name, page = preview["name"], world.get(preview["url"])
    assert preview["isolated"] and page["kernel"] != os.uname().release
    assert {"TOKEN", "PAY"}.isdisjoint(page["env"])
    calls = "for each in tenant denied; do curl -sm 20 $each.test || printf no; echo; done"
    assert cli.shell(name, f"{calls}; echo $PAY; {PAY}") == "who?\nno\n\nno\n"

    assert "never gets" in cli(*secret, "TOKEN", "--isolated", stdin=TOKEN, status=1).stderr
    cli(*outside, "--isolated", stdin=KEY)
    assert cli.shell(name, PAY) == "paid" and "PAY" not in world.get(preview["url"])["env"]
    assert cli.json("egress", name)["for_secrets"] == ["allowed.test"]
    echo = cli.shell(name, PAY.replace("allowed.test", "allowed.test/echo"))
    assert KEY not in echo and "*" * len(KEY) in echo
    cli("restart", name)
    assert world.get(preview["url"])["env"]["PAY"].startswith("previewer-secret-")
    listing = ("secret", "ls", repo.full_name)
    world.wait_for("the count", lambda: f"{name} 2" in cli(*listing).stdout, 60)
