"""From a webhook, a push, a click or a restore to the first page.

The baseline is the same runtime with nothing around it, in bare.py. It resumes the same snapshot,
and plain ssh copies the change and restarts the app. It takes no snapshot, sets no clock and gives
no new entropy.

A new preview is timed with a spare ready, as when pull requests come minutes apart.
"""

import time
from collections import defaultdict

from benchmarks.bare import START, STOP, bare_machine
from benchmarks.bench import timed
from benchmarks.results import Result

VERSION_FILE = "shop/version.py"


def measure(bench):
    builder = bench.base and bench.store.builders.last(origin=bench.origin)
    took = defaultdict(list)
    for _ in range(bench.repeats):
        bench.await_spare()
        pull, preview = open_timed(bench, bench.repo, took["warm"])
        took["own"].append(own_share(bench, preview, took["warm"][-1]))
        bench.await_spare()
        version, change = bench.change()
        push_timed(bench, pull, change, version, took["push"])
        took["own push"].append(own_share(bench, preview, took["push"][-1]))
        push_timed(bench, pull, {"README": version}, version, took["unwatched"])
        own_share(bench, preview, took["unwatched"][-1])
        bench.command(preview, "sleep")
        version, change = bench.change()
        push_timed(bench, pull, change, version, took["sleeping push"])
        own_share(bench, preview, took["sleeping push"][-1])
        resume(bench, preview, took)
        bench.close(pull)
        floor(bench, builder, took)

    name = "gVisor" if bench.node.info().runtime == "gvisor" else "QEMU"
    own, resumed = "The same, less the app's own start", f"bare {name} resumes"
    for measure, ours, baseline, theirs, target in (
        (
            "Webhook to first page, source-only change",
            "warm",
            f"bare {name} and ssh",
            "floor",
            1.0,
        ),
        (own, "own", "", None, None),
        ("Push to first page", "push", "plain ssh", "ssh", 0.8),
        (own, "own push", "", None, None),
        ("Push to a sleeping preview", "sleeping push", "plain ssh", "ssh", 0.8),
        ("A push that no process watches", "unwatched", "plain ssh, which restarts", "ssh", 0.25),
        ("Request to a sleeping preview", "wake", resumed, "bare cached", 1.15),
        ("Restore to first page", "restore", resumed, "bare", 1.2),
    ):
        yield Result(measure, "s", took[ours], baseline, took.get(theirs), at_most=target)


def push_timed(bench, pull, files, version, samples):
    """Time a push, until a machine that has the commit serves a page with the version."""
    with bench.github.withholding_webhooks() as webhooks:
        pull.push(files)
    preview = bench.store.previews.last(pull_request_id=f"{pull.repo.id}#{pull.number}")
    with timed(samples):
        bench.github.deliver(*webhooks)
        # Once the deploy has taken its checkpoint the gate is closed, and a request waits there.
        while not ((deploy := bench.store.deploys.last(sha=pull.head_sha)) and deploy.rollback_id):
            time.sleep(0.02)
        bench.first_page(preview.name, version)
    bench.deployed(pull)


def open_timed(bench, repo, samples, files=None):
    version, change = bench.change()
    with bench.github.withholding_webhooks() as webhooks:
        repo.push(version.rstrip("."), change | (files or {}))
        pull = repo.open_pull_request(version.rstrip("."))
    with timed(samples):
        bench.github.deliver(webhooks[-1])
        bench.first_page(f"{repo.full_name.partition('/')[2]}-pr-{pull.number}", version)
    return pull, bench.deployed(pull)


def own_share(bench, preview, total):
    steps = bench.store.deploys.last(owner_id=preview.id).steps
    bench.note(", ".join(f"{step.name} {step.seconds}" for step in steps if step.seconds), total)
    return total - next(step.seconds for step in steps if step.name == "start the app")


def resume(bench, preview, took):
    bench.command(preview, "checkpoint", "saved")
    bench.command(preview, "sleep")
    with timed(took["wake"]):
        bench.first_page(preview.name)
    with timed(took["restore"]):
        bench.command(preview, "restore", "saved")
        bench.first_page(preview.name)
    bench.command(preview, "sleep")
    saved = bench.store.checkpoints.last(preview_id=preview.id, name="saved")
    for cached in (False, True):
        with bare_machine(bench, saved.id, preview.keys) as bare:
            bare.copy(cached=cached)
            with timed(took["bare cached" if cached else "bare"]):
                bare.resume()
                bare.first_page()


def floor(bench, builder, took):
    with bare_machine(bench, bench.base.id, builder.keys) as bare:
        version, change = bench.change()
        with timed(took["floor"]):
            bare.copy()
            bare.resume()
            bare.ssh(f"cat >/app/{VERSION_FILE}; {START}", change[VERSION_FILE])
            bare.first_page(version)
        version, change = bench.change()
        with timed(took["ssh"]):
            bare.ssh(f"cat >/app/{VERSION_FILE}; {STOP}; {START}", change[VERSION_FILE])
            bare.first_page(version)
