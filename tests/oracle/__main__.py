"""python -m tests.oracle [COUNT] [--first SEED] [--jobs N] [--engine ENGINE] [--step NAME]"""

import argparse
import os
import signal
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.oracle.cases import disagreements, make_case, shrink
from tests.support.database_servers import ENGINES, Servers


def play(asked, seeds):
    """Print each failure. Return the steps of every case, and those of each shrunk failure."""
    played, failed = [], []
    with Servers() as servers:
        signal.signal(signal.SIGTERM, lambda *_: (servers.close(), os._exit(1)))
        for seed in seeds:
            case = make_case(seed, asked.engine)
            if asked.step and asked.step not in case.names:
                continue
            played.append(case.names)
            try:
                if found := disagreements(servers, case):
                    case, found = shrink(servers, seed, case, found)
            except Exception:
                found = [traceback.format_exc(-2)]
            if found:
                failed.append(case.names)
                print(describe(seed, case, found, asked.sql), flush=True)
    return played, failed


def describe(seed, case, found, whole):
    sql = [line for _, _, script in case.steps for line in script.splitlines()]
    if whole:
        sql = [case.schema, "-- The migration", *sql]
    else:
        sql = [line[:200] for line in sql if " CONSTRAINT fk_" not in line]
    title = f"Seed {seed} on {case.engine}: {' + '.join(case.names)}"
    return "\n".join(
        [title, *(f"    {each}" for each in sql), *(f"  ! {each}" for each in found), ""]
    )


def main():
    parser = argparse.ArgumentParser(description="Check verdicts on generated migrations.")
    parser.add_argument("count", type=int, nargs="?", default=300)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--engine", choices=ENGINES, help="by default, the seeds take turns")
    parser.add_argument("--step", help="play only the seeds that have this step")
    parser.add_argument("--sql", action="store_true", help="print a failure's schema and data too")
    asked = parser.parse_args()
    seeds = range(asked.first, asked.first + asked.count)
    with ProcessPoolExecutor(asked.jobs) as pool:
        shares = [seeds[start :: asked.jobs] for start in range(asked.jobs)]
        results = list(pool.map(partial(play, asked), shares))
    played, failed = ([case for each in results for case in each[part]] for part in (0, 1))
    totals = Counter(name for case in played for name in {*case})
    for name, count in Counter(name for case in failed for name in {*case}).most_common():
        print(f"{count:5} of {totals[name]:<5} {name}")
    print(f"{len(failed)} of {len(played)} cases disagree.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
