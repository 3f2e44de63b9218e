"""From asking for a test copy to its first page, against a new preview's.

The app's `seed` has no `watch`, so a fresh copy starts from the image, as a reset does.
"""

import time

from benchmarks.bench import timed
from benchmarks.results import Result
from benchmarks.speed import open_timed

BASELINE = "a new preview with no spare"


def measure(bench):
    assert bench.base
    new, copied, saved, fresh = [], [], [], []
    for _ in range(bench.repeats):
        pull, preview = open_timed(bench, bench.repo, new)
        bench.command(preview, "checkpoint", "saved")
        open_copy(bench, preview, {}, copied)
        open_copy(bench, preview, {"checkpoint": "saved"}, saved)
        open_copy(bench, preview, {"fresh": True}, fresh)
        bench.close(pull)
    yield Result("A test copy's first page", "s", copied, BASELINE, new, at_most=1)
    yield Result("The same, from a checkpoint", "s", saved, BASELINE, new, at_most=1)
    yield Result("The same, with fresh seed data", "s", fresh, BASELINE, new, at_most=1)


def open_copy(bench, preview, asked, samples):
    """Time a copy's first page. It polls as the command line does, and so renews the lease."""
    api = bench.server.api
    with timed(samples):
        (copy,) = api(f"/previews/{preview.name}/copies", "POST", asked).json()
        while copy["state"] == "starting":
            time.sleep(0.05)
            copy = api(f"/copies/{copy['id']}/renewals", "POST").json()
        page = bench.server.request("GET", copy["url"], {"X-Previewer-Token": copy["token"]})
    assert page.is_success, copy["error"] or page.text
    api(f"/copies/{copy['id']}/end", "POST", {})
    bench.server.wait_for("the copy to go", lambda: len(bench.machines()) == 1)
