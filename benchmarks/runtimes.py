"""The same app on gVisor and in a container, each beside a microVM.

A container saves no memory, so its wake and its restore start the app again.
"""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from benchmarks.bench import running_bench, timed
from benchmarks.results import Result
from benchmarks.speed import open_timed, push_timed
from previewer.common.protocol import MIB

COPIED = 50
OTHERS = {"gvisor": "On gVisor", "container": "In a container"}
UNITS = {"Checkpoint pause": "ms", "One request": "ms", "Memory (PSS)": "MiB"}


def measure(bench):
    microvm = observe(bench)
    baseline = bench.node.info().runtime
    for runtime, where in OTHERS.items():
        with running_bench(bench.repeats, runtime) as other:
            took = observe(other)
        for title, samples in took.items():
            unit, target = UNITS.get(title, "s"), 2 if title.startswith("`cp`") else None
            name = f"{where}: {title}"
            yield Result(name, unit, samples, baseline, microvm[title], at_most=target)


def rollup(pid):
    """Return a process's memory totals, or nothing if it has ended, as a container's may."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/smaps_rollup").read_text()
    return ""


def observe(bench):
    took = defaultdict(list)
    build = bench.store.deploys.get(bench.base.id)
    took["Cold build"].append(sum(step.seconds for step in build.steps[1:]))
    for number in range(bench.repeats):
        bench.await_spare()
        pull, preview = open_timed(bench, bench.repo, took["Webhook to first page"])
        bench.await_spare()
        version, change = bench.change()
        push_timed(bench, pull, change, version, took["Push to first page"])
        for _ in range(20):
            with timed(took["One request"], 1000):
                bench.first_page(preview.name)
        rollups = "".join(map(rollup, bench.processes(preview)))
        took["Memory (PSS)"].append(
            sum(map(int, re.findall(r"^Pss:\s+(\d+)", rollups, re.M))) / 1024
        )
        snapshot = bench.node.capture(preview.id, f"pause-{number}")
        bench.node.remove_snapshot(snapshot.id)
        took["Checkpoint pause"].append(snapshot.pause_seconds * 1000)
        bench.command(preview, "checkpoint", "saved")
        bench.command(preview, "sleep")
        with timed(took["Request to a sleeping preview"]):
            bench.first_page(preview.name)
        with timed(took["Restore to first page"]):
            bench.command(preview, "restore", "saved")
            bench.first_page(preview.name)
        (file := bench.folder / "random").write_bytes(os.urandom(COPIED * MIB))
        with timed(took[f"`cp` of {COPIED} MiB, there and back"]):
            bench.cli("cp", file, f"{preview.name}:copy")
            bench.cli("cp", f"{preview.name}:copy", file)
        assert not bench.store.previews.get(preview.id).status.notice
        bench.close(pull)
    return took
