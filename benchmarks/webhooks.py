"""A burst of webhooks while a machine is being built."""

import asyncio
import hmac
import json
import time
from statistics import quantiles

import aiohttp

from benchmarks.bench import SHOP
from benchmarks.results import Result

COUNT = 1000
CONNECTIONS = 50


def measure(bench):
    busy = '[steps]\nbusy = "while :; do :; done"'
    toml = (SHOP / "previewer.toml").read_text().replace("[steps]", busy)
    assert bench.base
    bench.repo.push("busy", {"previewer.toml": toml})
    pull = bench.repo.open_pull_request("busy")

    def building():
        deploy = bench.store.deploys.last(sha=pull.head_sha)
        return deploy and deploy.steps and deploy.steps[-1].name == "busy"

    bench.server.wait_for("the build", building)
    payload = {"action": "labeled", "number": pull.number, "pull_request": pull.json()}
    body = json.dumps(payload | {"repository": bench.repo.json(), "padding": "x" * 25_000}).encode()
    slowest, lost = [], 0
    for turn in range(bench.repeats):
        ids = [f"burst-{turn}-{number}" for number in range(COUNT)]
        slowest.append(quantiles(asyncio.run(burst(bench, body, ids)), n=100)[-1] * 1000)
        lost += sum(not bench.store.deliveries.count(id=id) for id in ids)
    bench.close(pull)
    title = f"{COUNT} webhooks over {CONNECTIONS} connections, during a build: 99th percentile"
    yield Result(title, "ms", slowest, at_most=250)
    yield Result("Lost, in all bursts", "", [lost], at_most=0)


async def burst(bench, body, ids):
    digest = hmac.new(bench.github.webhook_secret.encode(), body, "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Event": "pull_request",
        "X-Hub-Signature-256": f"sha256={digest}",
    }
    waiting, seconds = iter(ids), []

    async def send():
        async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
            for id in waiting:
                started, delivery = time.monotonic(), {"X-GitHub-Delivery": id}
                async with session.post(bench.server.webhook_url, data=body, headers=delivery) as r:
                    await r.read()
                seconds.append(time.monotonic() - started)

    await asyncio.gather(*(send() for _ in range(CONNECTIONS)))
    return seconds
