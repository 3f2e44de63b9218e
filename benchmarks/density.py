"""What one more awake preview costs the host, beside a machine that was built by itself.

No spare runs, since it would take a part of the shared pages out of each clone's count.
"""

import os
import re
import shutil
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.bench import SHOP
from benchmarks.results import Result
from previewer.common.protocol import MIB

CLONES, COLD = 4, 2
MAPPING = re.compile(
    r"^\w+-\w+ (...). \w+ \S+ \d+ *(.*)\n(?:.*\n)*?Pss: +(\d+).*\n(?:.*\n)*?Anonymous: +(\d+)",
    re.MULTILINE,
)


def measure(bench):
    pulls, clone, cold = [bench.open()[0]], defaultdict(list), defaultdict(list)
    for _ in range(CLONES):
        pulls.append(cost(bench, bench.open, clone))
    bench.close(*pulls)

    def open_cold():
        toml = (SHOP / "previewer.toml").read_text().replace("seed()", "seed( )")
        return bench.open({"previewer.toml": toml})  # no base has this seed

    for _ in range(COLD):
        bench.close(cost(bench, open_cold, cold))
    qemu = bench.node.info().runtime != "gvisor"
    for measure, key, target in (
        ("Memory (PSS) of one more clone", "memory", 0.25),
        ("The emulator's translated code, left out of that", "translated", None),
        ("Its exclusive disk blocks", "disk", 0.01),
    ):
        if any(cold[key]):
            yield Result(
                measure,
                "MiB",
                clone[key],
                "a machine built cold",
                cold[key],
                at_most=target if qemu else None,
            )


def cost(bench, open_one, costs):
    before = used(bench)
    pull, preview = open_one()
    for _ in range(20):
        bench.first_page(preview.name)
    sizes = profile(bench, preview)
    bench.note({key: round(size) for key, size in sizes.items()})
    for key in ("memory", "translated"):
        costs[key].append(sizes[key])
    costs["disk"].append((used(bench) - before) / MIB)
    return pull


def profile(bench, preview):
    """Return the MiB of a machine's PSS, and for QEMU their parts too."""
    maps = "".join(Path(f"/proc/{pid}/smaps").read_text() for pid in bench.processes(preview))
    runtime, sizes = preview.status.runtime, defaultdict(float)
    for access, name, *kibibytes in MAPPING.findall(maps):
        size, written = (int(each) / 1024 for each in kibibytes)
        # QEMU's only memory that is both written and run.
        if access == "rwx" and not name and runtime == "emulation":
            sizes["translated"] += size
            continue
        sizes["memory"] += size
        if runtime != "gvisor":
            owner = "the guest" if name.endswith("/memory") else "QEMU"
            sizes[f"written by {owner}"] += written
            sizes[f"share of what {owner} only maps"] += size - written
    return sizes


def used(bench):
    """Return the pool's used bytes, once freed blocks and guests' writes have reached it."""
    time.sleep(3)
    os.sync()
    return shutil.disk_usage(bench.server.state_dir / "node" / "pool").used
