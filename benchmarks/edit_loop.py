"""From a save under `up --watch` to the first page that shows it.

The baseline runs rsync, and then restarts the app over plain ssh. It takes no snapshot.
"""

import time

from benchmarks.bare import START, STOP, bare_machine
from benchmarks.bench import SHOP, timed
from benchmarks.results import Result
from tests.support.cli import Checkout, Cli


def measure(bench):
    checkout = Checkout(bench.folder / "edited", SHOP)
    project = (SHOP / "previewer.toml").read_text()
    checkout.commit(
        {"previewer.toml": project.replace("[machine]", '[machine]\npackages = ["rsync"]')}
    )
    cli, ours, theirs = Cli(bench.server.environment, bench.folder), [], []
    with cli.running("up", checkout.path, "--watch") as read_until:
        read_until("Watching for changes")
        preview = bench.store.previews.last(name="edited")
        for _ in range(bench.repeats):
            with timed(ours):
                await_page(bench, preview, save(bench, checkout))
            bench.note(read_until("Watching for changes").splitlines()[-2])
            bench.note(*bench.store.deploys.last(owner_id=preview.id).steps)
            by_hand(bench, preview, theirs)
    bench.cli("rm", "edited", "--yes")
    yield Result("A save to first page", "s", ours, "rsync and ssh", theirs, at_most=1.25)


def save(bench, checkout):
    version, files = bench.change()
    for name, text in files.items():
        (checkout.path / name).write_text(text)
    return version


def await_page(bench, preview, version):
    """Wait for the new page. A request before the gate closes would only slow the guest."""
    while bench.store.previews.get(preview.id).status.phase == "running":
        time.sleep(0.02)
    while not bench.store.deploys.last(owner_id=preview.id).rollback_id:
        time.sleep(0.02)
    bench.first_page(preview.name, version)


def by_hand(bench, preview, samples):
    """Time rsync and a restart on a copy of the machine, from a checkout that nothing watches."""
    bench.command(preview, "checkpoint", "now")
    saved = bench.store.checkpoints.last(preview_id=preview.id, name="now")
    folder = bench.folder / saved.id
    checkout = Checkout(folder, SHOP)
    with bare_machine(bench, saved.id, preview.keys) as bare:
        bare.copy()
        bare.resume()
        bare.first_page()
        bare.ssh("sudo s6-svc -d /run/service/app-*")
        bare.rsync(folder)
        bare.ssh(f"{STOP}; {START}")
        bare.first_page()
        with timed(samples):
            version = save(bench, checkout)
            bare.rsync(folder)
            bare.ssh(f"{STOP}; {START}")
            bare.first_page(version)
    bench.command(preview, "remove_checkpoint", "now")
