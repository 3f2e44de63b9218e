"""The list of previews in Chromium, when there are many. They have expired, so have no machines."""

from benchmarks.bench import timed
from benchmarks.results import Result
from previewer.server.model import Deploy, Phase, PullRequest
from tests.support import records
from tests.support.browser import chromium

COUNT = 200


def measure(bench):
    store, first, loads, searches = bench.store, [], [], []
    repository = store.repositories.add(records.repository(id="0", full_name="acme/many"))
    for number in range(1, COUNT + 1):
        sha = bench.mirrors[repository.origin].add_empty(f"# {number}\n{records.PROCESS}")
        facts = {"title": f"Change no. {number}.", "branch": f"topic-{number}", "author": "ada"}
        pull = PullRequest(
            id=f"0#{number}",
            repository_id="0",
            number=number,
            open=True,
            head_sha=sha,
            **facts,
        )
        preview = records.preview(
            name=f"many-pr-{number}",
            origin=repository.origin,
            pull_request_id=store.pull_requests.add(pull).id,
            phase=Phase.EXPIRED,
            sha=sha,
            settled=True,
        )
        store.previews.add(preview)
        store.deploys.add(Deploy(owner_id=preview.id, sha=sha, status="succeeded"))
    with chromium() as new_page:
        page = new_page()
        page.goto(bench.server.url)
        page.get_by_label("Admin token").fill(bench.server.environment["PREVIEWER_TOKEN"])
        with timed(first, 1000):
            page.keyboard.press("Enter")
            page.wait_for_selector("#rows")
        for _ in range(bench.repeats):
            with timed(loads, 1000):
                page.goto(bench.server.url)
            with timed(searches, 1000):
                page.fill("[name=q]", "no. 137.")
                page.wait_for_function("() => document.getElementById('rows').children.length == 1")
    for number in range(1, COUNT + 1):
        bench.server.api(f"/previews/many-pr-{number}", "DELETE")
    yield Result(f"Loading the first page of {COUNT} previews, after the login", "ms", first)
    yield Result("Loading it again", "ms", loads)
    yield Result("From typing a search to its result", "ms", searches)
