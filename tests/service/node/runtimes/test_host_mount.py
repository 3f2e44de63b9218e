"""The holders of gVisor and of containers, with a shell in the place of runsc or crun."""

import json
import os
import subprocess

import pytest

from previewer.common.protocol import GIB, MIB, Shape
from previewer.node.host import PATH
from previewer.node.programs import run
from previewer.node.runtimes.container import crun, ids
from previewer.node.runtimes.gvisor import runsc
from tests.support.node import needs_root, wait_for

pytestmark = needs_root

SHAPE = Shape(image="minimal", cpus=1, memory=256 * MIB, disk=2 * GIB)
OWNER = 1000
# The owner as the host sees it, the mount's options, and the files in /dev.
LOOK = "stat -c %u /run/root/file; findmnt -no VFS-OPTIONS /run/root; ls /run/root/dev"


@pytest.fixture
def disk(tmp_path):
    (tree := tmp_path / "tree").joinpath("dev").mkdir(parents=True)
    os.mknod(tree / "dev/null", 0o20666, os.makedev(1, 3))
    (tree / "file").touch()
    os.chown(tree / "file", OWNER, OWNER)
    disk = tmp_path / "disk"
    run("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-d", tree, disk, "16M")
    yield disk
    wait_for("the loop device to go", lambda: not run("losetup", "--associated", disk))


def hold(command, program, script, descriptors=()):
    """Run the holder with this script in the program's place, and return the words that it says."""
    command = [*command[: command.index(program)], "sh", "-ec", f"{{ {script}; }} >&2"]
    done = subprocess.run(
        command, pass_fds=descriptors, env={"PATH": PATH}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stderr.split()


@pytest.mark.parametrize(
    ("configuration", "first_id"),
    [(runsc.configuration(), runsc.FIRST_ID), ({"linux": {"namespaces": []}}, 0)],
    ids=["new", "saved by 0.2"],
)
def test_gvisors_disk_has_the_ids_that_its_configuration_asks_for(disk, configuration, first_id):
    (disk.parent / runsc.CONFIG).write_text(json.dumps(configuration))
    (disk.parent / runsc.PROGRAM).touch()
    pipes = os.pipe()
    try:
        command = runsc.holder(disk.parent, pipes, restoring=True, direct_io=False)
        owner, options, _ = hold(command, "/run/runsc", LOOK, pipes)
    finally:
        for each in pipes:
            os.close(each)
    assert int(owner) == first_id + OWNER
    assert {"nodev", "nosuid"} <= set(options.split(","))
    assert f"--directfs={'true' if first_id else 'false'}" in command


def test_a_containers_disk_has_its_ids_and_no_devices(disk, tmp_path):
    (cgroup := tmp_path / "cgroup").mkdir()
    command = crun.holder(disk, SHAPE, cgroup, ids.FIRST, direct_io=False)
    inside = "nsenter --user=/run/userns stat -c %u /run/root/file"
    owner_inside, owner, options, *devices = hold(command, crun.CRUN, f"{inside}; {LOOK}")
    assert (int(owner_inside), int(owner), devices) == (OWNER, ids.FIRST + OWNER, [])
    assert not {"nodev", "nosuid"} & set(options.split(","))
