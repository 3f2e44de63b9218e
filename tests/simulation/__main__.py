"""python -m tests.simulation [COUNT] [--first SEED] [--jobs N] [--put-back FAULT]"""

import argparse
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.simulation.history import run_batch
from tests.simulation.regressions import REGRESSIONS

BATCH = 250


def main():
    parser = argparse.ArgumentParser(description="Play seeded histories against the server.")
    parser.add_argument("count", type=int, nargs="?", default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--put-back", choices=REGRESSIONS, help="a fault that it must then find")
    asked = parser.parse_args()
    seeds, began = range(asked.first, asked.first + asked.count), time.monotonic()
    batches = [seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH)]
    with ProcessPoolExecutor(asked.jobs) as pool:
        results = pool.map(partial(run_batch, asked.put_back), batches)
        for batch, failure in zip(batches, results, strict=True):
            if failure:
                pool.shutdown(cancel_futures=True)
                sys.exit(f"{failure[1]}\nIt took {failure[0] - asked.first + 1} histories.")
            clean = batch.stop - asked.first
            print(f"{clean} histories are clean ({time.monotonic() - began:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
