"""From a webhook, a push, a click or a restore to the first page."""

from collections import defaultdict

from benchmarks.bare import START, STOP, bare_machine
from benchmarks.bench import SHOP, timed
from benchmarks.results import Result

COLD_REPEATS = 2
VERSION_FILE = "shop/version.py"


def measure(bench):
    builder = bench.base and bench.store.builders.last(origin=bench.origin)
    took = defaultdict(list)
    for _ in range(bench.repeats):
        pull, preview = open_timed(bench, bench.repo, took["warm"])
        took["own"].append(own_share(bench, preview, took["warm"][-1]))
        version, change = bench.change()
        with bench.github.withholding_webhooks() as webhooks:
            pull.push(change)
        with timed(took["push"]):
            bench.github.deliver(*webhooks)
            bench.first_page(preview.name, version)
        took["own push"].append(own_share(bench, preview, took["push"][-1]))
        resume(bench, preview, took)
        bench.close(pull)
        floor(bench, builder, took)
    for number in range(COLD_REPEATS):
        # With no previewer.toml on its default branch, a repository has no base.
        repo = bench.github.create_repository(f"acme/cold{number}", SHOP)
        with bench.github.withholding_webhooks():
            repo.push("main", {"previewer.toml": None})
        pull, _ = open_timed(bench, repo, took["cold"], {"previewer.toml": SHOP / "previewer.toml"})
        bench.close(pull)

    warm, resumed = "Webhook to first page, source-only change", "bare QEMU resumes"
    yield Result(warm, "s", took["warm"], "installed and seeded anew", took["cold"], at_most=0.2)
    yield Result("The same", "s", took["warm"], "bare QEMU and ssh", took["floor"], at_most=1.25)
    yield Result("The same, less the app's own start", "s", took["own"])
    yield Result("Push to first page", "s", took["push"], "plain ssh", took["ssh"], at_most=1.25)
    yield Result("The same, less the app's own start", "s", took["own push"])
    yield Result(
        "Request to a sleeping preview",
        "s",
        took["wake"],
        resumed,
        took["bare cached"],
        at_most=1.5,
    )
    yield Result("Restore to first page", "s", took["restore"], resumed, took["bare"], at_most=1.5)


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
