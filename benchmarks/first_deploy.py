"""A preview with no base: built anew, and tried again after its last step was mended.

On gVisor the steps after `install` are too brief to earn a snapshot, so the second try repeats
them. The preview that has a base is timed with a spare ready.
"""

import time
from collections import defaultdict

from benchmarks.bench import SHOP, timed
from benchmarks.results import Result
from benchmarks.speed import open_timed

REPEATS = 3  # each takes minutes under emulation
TOML = (SHOP / "previewer.toml").read_text()


def measure(bench):
    assert bench.base
    bench.await_spare()
    took = defaultdict(list)
    for number in range(min(REPEATS, bench.repeats)):
        # With no previewer.toml on its default branch, a repository has no base.
        repo = bench.github.create_repository(f"acme/cold{number}", SHOP)
        with bench.github.withholding_webhooks():
            repo.push("main", {"previewer.toml": None})
        bench.close(open_timed(bench, repo, took["cold"], {"previewer.toml": TOML})[0])
        bench.await_spare()
        bench.close(open_timed(bench, bench.repo, took["warm"])[0])
        bench.await_spare()
        bench.close(fail_and_mend(bench, repo, took))
    warm, mended = "Webhook to first page, source-only change", "A first deploy, mended"
    yield Result(warm, "s", took["warm"], "installed and seeded anew", took["cold"], at_most=0.2)
    yield Result(
        f"{mended} in its last step",
        "s",
        took["mended"],
        "the failed attempt",
        took["failed"],
        at_most=0.4,
    )


def fail_and_mend(bench, repo, took):
    with bench.github.withholding_webhooks() as webhooks:
        repo.push("broken", {"previewer.toml": TOML.replace("seed()", "seed(); 1 / 0")})
        pull = repo.open_pull_request("broken")
    with timed(took["failed"]):
        bench.github.deliver(webhooks[-1])
        while not bench.store.deploys.count(sha=pull.head_sha, status="failed"):
            time.sleep(0.05)
    with bench.github.withholding_webhooks() as webhooks:
        pull.push({"previewer.toml": TOML})
    with timed(took["mended"]):
        bench.github.deliver(*webhooks)
        bench.first_page(bench.deployed(pull).name)
    for deploy in bench.store.deploys.all(owner_id=bench.deployed(pull).id):
        bench.note(", ".join(f"{step.name} {step.seconds}" for step in deploy.steps))
    return pull
