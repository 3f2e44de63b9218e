import argparse
import json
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

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--runtime", choices=("microvm", "gvisor"), default="microvm")
parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample here")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

results = []
with running_bench(arguments.repeats, arguments.runtime) as bench:
    node = bench.node.info()
    print(f"{node.runtime}, {node.runtime_version}, medians and ranges of {arguments.repeats}")
    print(f"\n{HEADER}")
    for name in arguments.parts or PARTS:
        for result in PARTS[name].measure(bench):
            print(result.row(), flush=True)
            results.append(result.json())
if arguments.json:
    arguments.json.write_text(json.dumps({"runtime": node.runtime, "results": results}, indent=2))
