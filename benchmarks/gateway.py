"""The gateway beside Caddy: in front of a guest, and in front of a back end that costs nothing."""

import asyncio
import multiprocessing
import re
import socket
import subprocess
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace

from aiohttp import web

from benchmarks.results import Result
from previewer.admin.demo.installation import free_port
from previewer.common.config.settings import Settings
from previewer.common.tunnel import host_and_port
from previewer.node.sandbox.network import Network
from previewer.server.core import Outside
from previewer.server.gateway.listener import listen
from previewer.server.main import Server
from previewer.server.model import Phase
from previewer.server.store import Store
from tests.support import records
from tests.support.node import wait_for

MEBIBYTES = 128
SECONDS = 2
_MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}


def measure(bench):
    pull, preview = bench.open()
    with closing(Network.of_process(bench.processes(preview)[0])) as network:
        # The namespace's loopback is down, and 127.0.0.1 is the guest. Caddy gets another address.
        with network.entered():
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            subprocess.run(["ip", "address", "del", "127.0.0.1/8", "dev", "lo"], check=True)
            subprocess.run(["nft", "add rule inet previewer input iif lo accept"], check=True)
        with caddy(bench, "10.0.2.2:8080", "127.0.0.1:8000", network.entered):
            ours = (nullcontext, f"127.0.0.1:{bench.server.port}", f"{preview.name}.localhost")
            yield from compare(bench, "a guest", ours, (network.entered, "10.0.2.2:8080", "shop"))
    bench.close(pull)

    back, front, other = (f"127.0.0.1:{free_port()}" for _ in range(3))
    with ExitStack() as stack:
        stack.enter_context(child(back, serve_back_end, back))
        stack.enter_context(child(front, serve_gateway, bench.folder, front, back))
        stack.enter_context(caddy(bench, other, back, nullcontext))
        ours, theirs = ((nullcontext, each, "shop.localhost") for each in (front, other))
        yield from compare(bench, "a native back end", ours, theirs)


def compare(bench, what, ours, theirs):
    for probe, title, unit, target in (
        (latency, "latency", "ms", {"at_most": 1.25}),
        (throughput, "throughput", "MiB/s", {"at_least": 0.8}),
    ):
        pairs = [(probe(*ours), probe(*theirs)) for _ in range(bench.repeats)]
        mine, caddys = map(list, zip(*pairs, strict=True))
        target = target if what == "a guest" else {}
        yield Result(f"Gateway's {title}, before {what}", unit, mine, "Caddy", caddys, **target)


def latency(place, address, host):
    line = ["wrk", "-t1", "-c1", f"-d{SECONDS}s", "--latency", "-H", f"Host: {host}"]
    with place():
        report = subprocess.check_output([*line, f"http://{address}/"], text=True)
    assert "Non-2xx" not in report, report
    value, unit = re.search(r"50%\s+([\d.]+)(\w+)", report).groups()
    return float(value) * _MILLISECONDS[unit]


def throughput(place, address, host):
    line = [
        "curl",
        "-sf",
        "--noproxy",
        "*",
        "-o/dev/null",
        "-w%{speed_download}",
        f"-HHost: {host}",
    ]
    with place():
        return float(subprocess.check_output([*line, f"http://{address}/bulk/{MEBIBYTES}"])) / 2**20


@contextmanager
def caddy(bench, address, upstream, place):
    host, port = host_and_port(address)
    file = bench.folder / "Caddyfile"
    file.write_text(f"{{\nadmin off\n}}\n:{port} {{\nbind {host}\nreverse_proxy {upstream}\n}}\n")
    with place():
        line = ["/usr/bin/caddy", "run", "--config", file]
        process = subprocess.Popen(line, env={"HOME": bench.folder}, stderr=subprocess.DEVNULL)
    with process:
        try:
            with place():
                await_port(address)
            yield
        finally:
            process.kill()


@contextmanager
def child(address, target, *arguments):
    process = multiprocessing.Process(target=target, args=arguments)
    process.start()
    try:
        await_port(address)
        yield
    finally:
        process.kill()
        process.join()


def serve_back_end(address):
    bodies = {"/": b"<h1>Shop</h1>", f"/bulk/{MEBIBYTES}": bytes(MEBIBYTES * 2**20)}

    async def answer(request):
        return web.Response(body=bodies[request.path])

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    web.run_app(app, host="127.0.0.1", port=host_and_port(address)[1], print=None, access_log=None)


def serve_gateway(folder, address, upstream):
    async def dial(*_):
        connection = socket.create_connection(host_and_port(upstream))
        connection.setblocking(False)
        return connection

    async def serve():
        settings, store = Settings(listen=address, state_dir=folder), Store(folder / "native.db")
        node = SimpleNamespace(dial_async=dial)
        outside = replace(Outside.real(settings, store), connect=lambda _: node)
        core = Server(settings, store, outside).core
        preview = store.previews.add(
            records.preview(phase=Phase.RUNNING, release=records.release(), settled=True)
        )
        core.gates.reopen(preview.id)
        async with listen(settings, web.Application(), core.gateway):
            await asyncio.Future()

    asyncio.run(serve())


def await_port(address):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(host_and_port(address)) == 0

    wait_for(address, listening)
