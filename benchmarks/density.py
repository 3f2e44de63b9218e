"""What one more awake preview costs the host, beside a machine that was built by itself."""

import os
import re
import shutil
import time
from pathlib import Path

from benchmarks.bench import SHOP
from benchmarks.results import Result
from previewer.protocol import MIB

CLONES = 4


def measure(bench):
    pulls, memory, disk = [bench.open()[0]], [], []
    for _ in range(CLONES):
        pulls.append(cost(bench, bench.open, memory, disk))
    bench.close(*pulls)

    def open_cold():
        toml = (SHOP / "previewer.toml").read_text().replace("seed()", "seed( )")
        return bench.open({"previewer.toml": toml})  # no base has this seed

    cold_memory, cold_disk = [], []
    bench.close(cost(bench, open_cold, cold_memory, cold_disk))
    baseline = "a machine built cold"
    yield Result(
        "Memory (PSS) of one more clone", "MiB", memory, baseline, cold_memory, at_most=0.5
    )
    yield Result("Its exclusive disk blocks", "MiB", disk, baseline, cold_disk, at_most=1 / 3)


def cost(bench, open_one, memory, disk):
    before = used(bench)
    pull, preview = open_one()
    for _ in range(20):
        bench.first_page(preview.name)
    rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in bench.processes(preview)]
    bench.note(re.findall(r"^(Pss\w*):\s+(\d+)", rollups[-1], re.M))
    memory.append(sum(int(re.search(r"^Pss:\s+(\d+)", each, re.M)[1]) for each in rollups) / 1024)
    disk.append((used(bench) - before) / MIB)
    return pull


def used(bench):
    """Blocks are freed, and guests' writes reach the pool, a little later."""
    time.sleep(3)
    os.sync()
    return shutil.disk_usage(bench.server.state_dir / "node" / "pool").used
