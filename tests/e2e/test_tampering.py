"""A deploy copes with what people leave behind in a shell."""

import pytest

from tests.support.cli import NOTES_TOML

DETACHED = "&>/dev/null </dev/null &"


def running(world, name, pattern):
    return world.cli.shell(name, f"pgrep --count --full '^{pattern}' || true").strip()


def test_a_deploy_ends_what_was_started_by_hand_and_spares_a_steps_daemon(world):
    step = f'daemon = {{ run = "setsid sleep 7001 {DETACHED}", watch = ["requirements.txt"] }}'
    toml = NOTES_TOML.replace("[steps]", f"[steps]\n{step}")
    pull = world.open({"version.txt": "old", "previewer.toml": toml})
    preview = world.deployed(pull)
    name, url = preview["name"], preview["url"]
    world.cli.shell(
        name,
        f"""sudo sh -c 's6-svc -wD -d /run/service/app-*'
        PORT=8000 setsid nohup python3 app.py {DETACHED}
        sudo setsid env -i sh -c 'trap "" TERM HUP; sleep 7002' {DETACHED}
        until curl -sf localhost:8000 >/dev/null; do sleep 0.2; done""",
    )
    loop = "echo looping; while :; do date >>tick; sleep 0.7003; done"
    with world.cli.start("exec", name, "--", "sh", "-c", loop) as client:
        assert client.stdout.readline() == "looping\n"
        pull.push({"version.txt": "new"})
        world.deployed(pull)
        told = client.stdout.read()

    assert client.returncode != 0 and "Error: " in told, told
    assert world.get(url)["version"] == "new"
    left = [running(world, name, each) for each in ("sleep 7001", "sleep 7002", "sh -c echo loop")]
    assert left == ["1", "0", "0"]


def test_a_command_ends_with_its_client(world):
    name = world.deployed(world.open({}))["name"]
    with world.cli.start("exec", name, "--", "sh", "-c", "echo up; exec sleep 7004") as client:
        assert client.stdout.readline() == "up\n"
        client.terminate()
    world.wait_for("its end", lambda: running(world, name, "sleep 7004") == "0", 60)


def test_a_deploy_fails_and_names_whatever_else_holds_the_apps_port(world):
    pull = world.open({"version.txt": "old"})
    url = world.deployed(pull)["url"]
    squat = (
        f"PORT=8000 setsid python3 app.py squatter {DETACHED} "
        "until curl -sf localhost:8000; do sleep 0.2; done"
    )
    toml = NOTES_TOML.replace("[steps]", f'[steps]\nsquat = "{squat}"')
    pull.push({"version.txt": "new", "previewer.toml": toml})
    error = world.deployed(pull, "failed")["error"]
    assert "Port 8000, which web needs, is held by process" in error
    assert "(python3 app.py squatter)" in error
    assert world.get(url)["version"] == "old"


@pytest.mark.parametrize(
    ("damage", "gone"),
    [
        ("touch .git/index.lock .git/HEAD.lock", True),
        ("echo [ >.git/config", True),
        ("echo >.git/index", False),
    ],
    ids=["locks", "config", "index"],
)
def test_a_damaged_git_repository_does_not_stop_a_deploy(world, damage, gone):
    """`gone` says whether git can still know which files the old commit had."""
    pull = world.open({"version.txt": "old", "dropped.txt": "x"})
    preview = world.deployed(pull)
    world.write(preview["url"], "kept")
    world.cli.shell(preview["name"], damage)
    pull.push({"version.txt": "new", "dropped.txt": None})
    deploy = world.deployed(pull)["deploy"]
    assert "Ending the processes" not in world.server.api(f"/deploys/{deploy['id']}/log").text
    assert world.get(preview["url"])["version"] == "new"
    assert world.notes(preview["url"]) == ["seeded", "kept"]
    assert ("dropped.txt" not in world.cli.shell(preview["name"], "ls")) == gone


def test_a_guest_that_has_lost_perl_fails_one_deploy_and_can_be_restored_and_reset(world):
    pull = world.open({"version.txt": "old"})
    preview = world.deployed(pull)
    name, url = preview["name"], preview["url"]
    world.write(url, "saved")
    world.cli("checkpoint", "save", name, "whole")
    world.write(url, "later")
    world.cli.shell(name, "sudo rm /usr/bin/perl")
    pull.push({"previewer.toml": NOTES_TOML.replace("[steps]", '[steps]\nbad = "false"')})

    assert world.deployed(pull, "failed")["error"]
    assert world.notes(url) == ["seeded", "saved", "later"]
    world.cli("checkpoint", "restore", name, "whole", "--yes")
    assert world.notes(url) == ["seeded", "saved"]
    world.cli.shell(name, "sudo rm /usr/bin/perl")
    pull.push({"previewer.toml": NOTES_TOML})
    world.until(pull, wanted_sha=pull.head_sha, settled=True)
    world.cli("reset", name, "--yes")
    assert world.notes(url) == ["seeded"]
