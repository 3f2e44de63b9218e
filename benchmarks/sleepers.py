"""Two hundred sleeping previews, beside twenty.

The guests have 192 MiB and a one-line web server.
"""

import time
from types import SimpleNamespace

from benchmarks.bench import timed
from benchmarks.results import Result
from previewer.common.config.settings import load_settings
from previewer.server.forges.github.reader import GitHubReader
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.gates import Gates
from previewer.server.model import Phase
from previewer.server.previews.hooks import Hooks
from previewer.server.previews.sweep import Sweep
from previewer.server.pulls.repositories import RepositorySync
from previewer.server.store.vault import Vault

FEW, MANY = 20, 200
SMALL = {
    "previewer.toml": """
[machine]
memory = "192MiB"
[processes.web]
run = "perl serve.pl"
port = 8000
[preview]
sleep_after = "1s"
""",
    "serve.pl": r"""
socket S, 2, 1, 0; setsockopt S, 1, 2, 1; bind S, pack("S n x12", 2, 8000); listen S, 9;
while (accept C, S) { sysread C, $_, 9999; print C "HTTP/1.0 200 OK\r\n\r\n"; close C }
""",
}


def measure(bench):
    repo = bench.github.create_repository("acme/small", SMALL)
    repo.push("main", {})
    bench.server.wait_for("the base", lambda: bench.store.bases.last(origin=f"github-{repo.id}"))
    few, many = (observe(bench, repo, count) for count in (FEW, MANY))
    bench.close(*repo.pulls.values())
    baseline, linear = f"with {FEW}", MANY / FEW
    yield Result(f"Hypervisor processes of {MANY} sleeping previews", "", many.processes, at_most=0)
    yield Result("Request to one of them", "s", many.wake, baseline, few.wake, at_most=1.1)
    yield Result(
        "Sweep of machines and GitHub", "ms", many.sweep, baseline, few.sweep, at_most=linear
    )
    yield Result("Its calls to GitHub", "", many.calls, baseline, few.calls, at_most=linear)


def sweep_of(bench, repo, mark):
    """Return a function that runs the parts of both sweeps that grow with the previews."""
    store, mirrors, settings = bench.store, bench.mirrors, bench.github.settings()
    vault = Vault(store, bench.server.state_dir / "secrets-key")
    firewall = Firewall(load_settings(bench.server.config), store, bench.node, mirrors, vault)
    machines = Sweep(
        store=store,
        backend=bench.node,
        machines=None,
        firewall=firewall,
        memory=None,
        gates=Gates(mark),
        hooks=Hooks(),
        deploy_inputs=None,
        call_worker=mark,
        call_firewall=mark,
    )
    pulls = RepositorySync(
        settings=settings,
        store=store,
        reader=GitHubReader(settings),
        mirrors=mirrors,
        default_branches=None,
        bases=None,
        previews=None,
        call_intake=mark,
        on_synced=None,
    )
    repository = store.repositories.get(str(repo.id))

    def sweep():
        machines.run()
        pulls._mark_changed_pulls(repository)

    return sweep


def observe(bench, repo, count):
    while (number := len(repo.pulls) + 1) <= count:
        repo.push(f"change-{number}", {"number": str(number)})
        repo.open_pull_request(f"change-{number}")

    def asleep():
        time.sleep(0.5)
        assert not (failed := bench.store.previews.last(phase=Phase.FAILED)), failed.status.error
        return (
            bench.store.previews.count(phase=Phase.ASLEEP, source="pull_request", removed_at=None)
            == count
        )

    bench.server.wait_for("all to sleep", asleep, 3600)
    previews = bench.store.previews.all(source="pull_request", removed_at=None)
    seen = SimpleNamespace(wake=[], sweep=[], calls=[])
    seen.processes = [sum(len(bench.processes(each)) for each in previews)]
    marked = []
    sweep = sweep_of(bench, repo, marked.append)
    for preview in previews[-bench.repeats :]:
        before = len(bench.github.requests)
        with timed(seen.sweep, 1000):
            sweep()
        seen.calls.append(len(bench.github.requests) - before + len(marked))
        with timed(seen.wake):
            bench.first_page(preview.name)
        bench.server.wait_for("it to sleep again", asleep)
        time.sleep(1)
    return seen
