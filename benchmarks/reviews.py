"""What a review costs, against its browser visiting the same pages three times.

The time runs from the end of a deploy to the end of its review. The baseline's browser is running
already, and takes the same pictures of the running preview. A review also starts the browser once
and the app three times, and visits a changed page four times.
"""

from contextlib import ExitStack

from benchmarks.bench import SHOP, timed
from benchmarks.results import Result
from previewer.common.config.settings import load_settings
from previewer.common.guest import BROWSER_IMAGE
from previewer.common.protocol import NewMachine, Shape
from previewer.server.deploy.guests import Guests
from previewer.server.machines.keys import identity_of
from previewer.server.machines.launch import Instance
from previewer.server.model import now
from previewer.server.reviews.pictures import Album
from previewer.server.runloop.deadline import Deadline
from previewer.server.tours import browsers
from previewer.server.tours.browser import start_browser
from previewer.server.tours.captures import WINDOWS
from tests.support.node import running_node

PATHS = ["/", *(f"/aisle/{letter}" for letter in "abcdefghijklmnopqrs")]
SHAPE = Shape(image=BROWSER_IMAGE, cpus=browsers.CPUS, memory=browsers.MEMORY, disk=browsers.DISK)
URLS = (SHOP / "shop/urls.py").read_text()


def measure(bench):
    project = f"{(SHOP / 'previewer.toml').read_text()}\n[review]\npages = {PATHS}\n"
    bench.node.template(SHAPE, lambda line: None)
    one, every, bare = [], [], []
    for _ in range(bench.repeats):
        review(bench, {"previewer.toml": project}, one, changed=1, then=bare)
        restyled = URLS.replace("<h1>", "<h1 style=color:red>")
        review(bench, {"previewer.toml": project, "shop/urls.py": restyled}, every, changed=20)
    baseline = "three visits to each"
    yield Result(
        "A review of 20 pages, of which one changed", "s", one, baseline, bare, at_most=1.5
    )
    yield Result("The same, with all changed", "s", every, baseline, bare, at_most=1.5)


def review(bench, files, samples, changed, then=None):
    """Time a review from the end of its deploy, and so with the wait for the worker."""
    pull, preview = bench.open(files)
    made = bench.server.wait_for(
        "the review", lambda: bench.store.reviews.last(preview_id=preview.id, finished=True)
    )
    samples.append((now() - made.created_at).total_seconds())
    assert (len(made.pages), len(made.changes)) == (len(PATHS), changed), made
    if then is not None:
        visit_three_times(bench, preview, then)
    bench.close(pull)


def visit_three_times(bench, preview, samples):
    """Time the baseline. Its browser is on a second node, or the server would remove it."""
    settings, folder = load_settings(bench.server.config), bench.folder / f"bare-{preview.id}"
    folder.mkdir()
    with ExitStack() as stack:
        other = stack.enter_context(running_node(folder, runtime=bench.node.info().runtime)).client
        template = other.template(SHAPE, lambda line: None)
        other.create("browser", NewMachine(snapshot=template.id, identity=identity_of(preview)))
        other.dial_async = bench.node.dial_async
        machine = Instance("browser", preview)
        browser = stack.enter_context(
            start_browser(Guests(settings, other), None, machine, Deadline())
        )
        tab = stack.enter_context(browser.tab(Instance.of(preview), preview.status.release, ()))
        with timed(samples):
            for path in PATHS * 3:
                seen = tab.visit(
                    bench.url(preview.name) + path, Album(folder).save_capture, list(WINDOWS)
                )
                assert seen.status == 200
