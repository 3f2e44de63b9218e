"""What a view costs: to open one, and to serve from one during a deploy.

A view's first page is compared with a wake. The deploy is mostly a step that sleeps, so it competes
little with the view for the processor.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.bench import SHOP, timed
from benchmarks.results import Result
from tests.support.visitor import local_client

STEP_SECONDS = 53
# Each takes a minute, most of which does not vary.
MOST_DEPLOYS = 2
LOADS_EACH_SECOND = 2
PAGE = {"Accept": "text/html"}


def measure(bench):
    project = (SHOP / "previewer.toml").read_text()
    pull, preview = bench.open()
    wake, view = [], []
    for number in range(bench.repeats):
        bench.command(preview, "checkpoint", name := f"saved-{number}")
        bench.command(preview, "sleep")
        with timed(wake):
            bench.first_page(preview.name)
        open_view(bench, preview, name, view)
        bench.command(preview, "remove_checkpoint", name)
        bench.server.wait_for("the view to end", lambda: len(bench.machines()) == 1)
    yield Result("A checkpoint's link to first page", "s", view, "a wake", wake, at_most=1.25)

    slow = project.replace("[steps]", f'[steps]\nwait = "sleep {STEP_SECONDS}"')
    pull.push({"previewer.toml": f"{project}\n[preview]\nserve_during_deploy = true\n"})
    bench.deployed(pull)
    files = {"previewer.toml": f"{slow}\n[preview]\nserve_during_deploy = true\n"}
    alone, visited, failures = [], [], []
    for _ in range(min(bench.repeats, MOST_DEPLOYS)):
        deploy(bench, pull, files, alone)
        failures.append(under_load(bench, preview, lambda: deploy(bench, pull, files, visited)))
    bench.close(pull)
    yield Result("A deploy while pages are loaded", "s", visited, "with none", alone, at_most=1.1)
    yield Result("Page loads that failed, in the worst one", "", [max(failures)], at_most=0)


def open_view(bench, preview, name, samples):
    url = bench.url(preview.name)
    token = {"X-Previewer-Token": bench.server.environment["PREVIEWER_TOKEN"]}
    with local_client(headers=token, timeout=120) as client, timed(samples):
        page = client.get(f"{url}/.previewer/at/{name}")
    assert page.is_success and page.headers["X-Previewer-View"] == name


def deploy(bench, pull, files, samples):
    with bench.github.withholding_webhooks() as webhooks:
        pull.push(files | bench.change()[1])
    with timed(samples):
        bench.github.deliver(*webhooks)
        bench.deployed(pull)


def under_load(bench, preview, work):
    """Returns how many loads failed. Each is sent on time, whether or not the last has ended."""
    done, loads = threading.Event(), []

    def load():
        began = time.monotonic()
        response = bench.server.request("GET", bench.url(preview.name), PAGE)
        return response.is_success, time.monotonic() - began

    def keep_loading():
        while not done.wait(1 / LOADS_EACH_SECOND):
            loads.append(threads.submit(load))

    with ThreadPoolExecutor(64) as threads:
        loading = threads.submit(keep_loading)
        work()
        time.sleep(2)
        done.set()
        loading.result()
    results = [each.result() for each in loads]
    bench.note(f"{len(results)} loads, the slowest in {max(took for _, took in results):.2f} s")
    return sum(not succeeded for succeeded, _ in results)
