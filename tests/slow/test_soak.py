"""Mixed work for an hour, or for PREVIEWER_SOAK_MINUTES, after which nothing has grown.

It repeats the kill campaign's operations with no kills, beside pushes, requests, shells and
uploads, and measures after each round. Once the last preview is removed, the pool must have its
space back.
"""

import itertools
import os
import re
import subprocess
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import pytest

from tests.support.cli import NOTES, Checkout
from tests.support.host import Host
from tests.support.life import OPERATIONS, TOML, Life, repository_with_base
from tests.support.world import running_world

MINUTES = float(os.environ.get("PREVIEWER_SOAK_MINUTES", "60"))
# How far the last third's median may lie above the middle third's. The first third warms up.
# Records of removed previews and the audit trail are kept for weeks, so the database does grow.
SLACK = {"MiB": 10, "descriptors": 2, "threads": 4}


def measure(world, host):
    found = {}
    for name, pid in (("server", world.server.process.pid), ("node", world.node_process())):
        status = Path(f"/proc/{pid}/status").read_text()
        found[f"{name} MiB"] = int(re.search(r"VmRSS:\s+(\d+)", status)[1]) // 1024
        found[f"{name} threads"] = int(re.search(r"Threads:\s+(\d+)", status)[1])
        found[f"{name} descriptors"] = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    footprint, state = host.footprint(), world.server.state_dir
    own = [each for each in state.iterdir() if each.name != "node"]
    files = [each for path in own for each in (path, *path.rglob("*")) if each.is_file()]
    return found | {
        "state MiB": sum(each.stat().st_size for each in files) >> 20,
        "pool files": sum(each.is_file() for each in host.pool.root.rglob("*")),
        "processes": len(footprint.processes),
        "namespaces": len(footprint.namespaces),
        "mounts": Path("/proc/mounts").read_text().count(str(state.parent)),
        "loops": subprocess.check_output(["losetup", "--all"], text=True).count(str(state.parent)),
    }


def work(world, repo, lasting, checkout, number):
    """One preview's whole life, beside one that lasts and an upload."""
    life = Life(world, repo, f"life-{number}")
    for operation in OPERATIONS:
        list(getattr(life, operation)())
    world.cli("secret", "set", repo.full_name, "KEY", stdin=f"value {number}")
    lasting.push({"version.txt": str(number)})
    preview = world.deployed(lasting)
    assert {world.get(preview["url"])["version"] for _ in range(200)} == {str(number)}
    assert world.cli.shell(preview["name"], "echo $KEY") == f"value {number}\n"
    checkout.commit({"version.txt": str(number)})
    assert world.get(world.cli.json("up", checkout.path)["url"])["version"] == str(number)
    world.cli("rm", checkout.path.name, "--yes")
    world.cli("sleep", preview["name"])


@pytest.mark.timeout(MINUTES * 60 + 1800)
def test_memory_descriptors_processes_mounts_and_disk_stay_flat(tmp_path):
    runtime, samples = os.environ.get("PREVIEWER_TEST_RUNTIME", "gvisor"), []
    with running_world(tmp_path, {"node.runtime": runtime}) as world:
        repo, checkout = repository_with_base(world), Checkout(tmp_path / "upload", NOTES)
        checkout.commit({"previewer.toml": TOML})
        host, end = Host(world.server), time.monotonic() + MINUTES * 60
        unused = host.pool_mib()
        world.deployed(lasting := world.open({"version.txt": "lasting"}, repo, "lasting"))
        with closing(host.node):
            for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
                work(world, repo, lasting, checkout, number)
                world.wait_for("a quiet host", lambda: not host.processes())
                samples.append(measure(world, host))
                print(samples[-1], flush=True)
            # What the lasting preview's guest writes is its own, so the pool is judged without it.
            lasting.close()
            world.cli("rm", world.until(lasting, data_in="closed")["name"], "--yes")
            world.wait_for("its space", lambda: host.pool_mib() <= unused + SLACK["MiB"], 120)
            print(f"pool MiB: {unused} before any preview, and {host.pool_mib()} after the last")
    third = len(samples) // 3
    assert third, "It needs time for three rounds."
    grown = {}
    for name in samples[0]:
        middle, last = (
            median(s[name] for s in part) for part in (samples[third:-third], samples[-third:])
        )
        print(f"{name}: {middle:g}, then {last:g}")
        if last > middle + SLACK.get(name.split()[-1], 0):
            grown[name] = (middle, last)
    assert not grown, f"after {len(samples)} rounds"
