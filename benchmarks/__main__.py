import argparse
import json
import sys
from pathlib import Path

from benchmarks import (
    comparisons,
    compose,
    copies,
    dashboard,
    density,
    edit_loop,
    egress,
    first_deploy,
    gateway,
    growth,
    masking,
    pause,
    reviews,
    runtimes,
    scale,
    secrets,
    sleepers,
    speed,
    testing,
    views,
    webhooks,
)
from benchmarks.bench import running_bench
from benchmarks.results import HEADER

PARTS = {
    part.__name__.removeprefix("benchmarks."): part
    for part in (
        *(speed, edit_loop, first_deploy, pause, gateway, egress, secrets),
        *(views, reviews, testing, comparisons, growth, masking, density, copies),
        *(webhooks, dashboard, runtimes, compose, sleepers, scale),
    )
}
# These wait for each spare. In any other part, a spare's start would fall into a measurement.
WITH_SPARES = (speed, first_deploy, runtimes, compose)
ONLY_ON_QEMU = (pause, gateway)

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--runtime", choices=("microvm", "gvisor"), default="microvm")
parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample here")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

results, node = [], None
for name in arguments.parts or PARTS:
    part = PARTS[name]
    if part in ONLY_ON_QEMU and arguments.runtime == "gvisor":
        print(f"{name} is left out, as it needs QEMU.", file=sys.stderr)
        continue
    # Each part gets a new server, so that it meets no base or spare of an earlier one.
    limits = {} if part in WITH_SPARES else {"spares": 0}
    with running_bench(arguments.repeats, arguments.runtime, **limits) as bench:
        if node is None:
            node = bench.node.info()
            print(f"{node.runtime}, {node.runtime_version}, medians and ranges of {bench.repeats}")
            print(f"\n{HEADER}")
        for result in part.measure(bench):
            print(result.row(), flush=True)
            results.append(result.json())
if arguments.json and node:
    arguments.json.write_text(json.dumps({"runtime": node.runtime, "results": results}, indent=2))
