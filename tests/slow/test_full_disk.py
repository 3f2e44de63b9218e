"""Another program takes every free byte of the host's disk at once, and later gives it back."""

import os
import shutil
from contextlib import ExitStack, suppress

import pytest

from previewer.node.programs import run
from tests.support.actions import Actions
from tests.support.github import FullGitHub
from tests.support.world import World, installation_for


@pytest.fixture(params=["microvm", "gvisor"])
def world(request, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    run("mkfs.ext4", "-q", "-m", "0", tmp_path / "disk.ext4", "10G")
    run("mount", "-o", "loop", tmp_path / "disk.ext4", disk)
    with ExitStack() as stack:
        stack.callback(run, "umount", disk)
        github = stack.enter_context(FullGitHub(tmp_path / "github"))
        actions = stack.enter_context(Actions())
        (tmp_path / "state").symlink_to(disk)
        settings = {"sweep_interval": "5s", "node.runtime": request.param}
        server = stack.enter_context(installation_for(github, actions, tmp_path, settings))
        github.webhook_url = server.webhook_url
        yield World(github, actions, server, tmp_path)


def fill_the_disk(world):
    ballast = world.server.state_dir / "ballast"
    with ballast.open("wb") as file, suppress(OSError):
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(ballast).total)
    world.wait_for("the pause", lambda: "machines are paused" in world.server.log.read_text(), 60)
    return ballast


def test_nothing_is_lost_untold_and_work_goes_on_afterwards(world):
    pull = world.open({"version.txt": "before"})
    preview = world.deployed(pull)
    name, url = preview["name"], preview["url"]
    world.write(url, "saved")
    world.cli("checkpoint", "save", name, "saved")
    world.write(url, "last")
    busy = "while :; do head -c 1M /dev/urandom >>noise; sync; done"
    world.cli.shell(name, f"setsid bash -c '{busy}' &>/dev/null &")

    ballast = fill_the_disk(world)
    with world.github.withholding_webhooks():
        pull.push({"version.txt": "after"})
    assert "full" in world.cli("checkpoint", "save", name, "no-room", status=1).stderr
    ballast.unlink()

    world.deployed(pull)
    assert world.get(url)["version"] == "after"
    # gVisor's machine stops as in a power cut, after which SQLite may undo its last transaction.
    may_lose = preview["runtime"] == "gvisor" and world.crashes(name)
    notes = world.notes(url)
    assert notes == ["seeded", "saved", "last"] or (may_lose and notes == ["seeded", "saved"])
    world.cli("checkpoint", "restore", name, "saved", "--yes")
    assert world.notes(url) == ["seeded", "saved"]
    assert len(pull.comments) == 1


@pytest.mark.parametrize("world", ["microvm"], indirect=True)
def test_memory_that_could_not_be_saved_is_whole_in_the_next_checkpoint(world):
    world.cli("new", "job")
    digest = world.cli.shell("job", "head -c 32M /dev/urandom | tee /dev/shm/file | md5sum")

    ballast = fill_the_disk(world)
    assert "full" in world.cli("checkpoint", "save", "job", "no-room", status=1).stderr
    ballast.unlink()
    world.wait_for("room", lambda: "machines run again" in world.server.log.read_text(), 60)

    world.cli("checkpoint", "save", "job", "after")
    world.cli("checkpoint", "restore", "job", "after", "--yes")
    assert world.cli.shell("job", "md5sum </dev/shm/file") == digest
