"""How much a guest that floods the node with names or fragments delays a neighbour's traffic.

It runs the node's proxy with no machine. The names are loopback addresses, and no ClientHello is
ever finished, so nothing leaves this host.
"""

import asyncio
import itertools
import multiprocessing
import socket
import ssl
import tempfile
import time
from contextlib import ExitStack, suppress
from ipaddress import IPv4Address
from pathlib import Path

from dnslib import DNSRecord

from benchmarks.results import Result
from previewer.common.protocol import EgressRules
from previewer.node.egress.fake_addresses import FakeAddresses
from previewer.node.egress.interception import FAKE_NETWORK
from previewer.node.egress.policy import Policy
from previewer.node.egress.proxy import Proxy
from previewer.node.relay import relay

SECONDS = 3
AT_ONCE = 32
_processes = multiprocessing.get_context("fork")


def measure(bench):
    alone = round_trips(nothing)
    for title, flood in (("asks for new names", new_names), ("sends fragments", fragments)):
        samples = round_trips(flood)
        yield Result(f"A round trip while a neighbour {title}", "ms", samples, "alone", alone)


def round_trips(flood):
    """Return a neighbour's round trips in milliseconds, while another guest does `flood`."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        return asyncio.run(_round_trips(flood, Path(folder), stack))


async def _round_trips(flood, folder, stack):
    policy = Policy(EgressRules(allow=("*:443",)), ())
    proxy = Proxy("noisy", FakeAddresses(folder / "names.json", FAKE_NETWORK), policy)
    (client, near), (far, server) = _pair(stack), _pair(stack)[::-1]
    relaying = asyncio.create_task(relay(near, far))
    noisy = _processes.Process(target=flood(proxy, stack))
    noisy.start()
    results, sender = _processes.Pipe(duplex=False)
    neighbour = _processes.Process(target=_ping, args=(client, server, sender))
    neighbour.start()
    samples = await asyncio.to_thread(results.recv)
    for process in (noisy, neighbour):
        process.kill()
        process.join()
    relaying.cancel()
    await proxy.close()
    return samples


def _pair(stack, kind=socket.SOCK_STREAM):
    """Return the guest's end of a socket pair, and the node's."""
    guest, node = map(stack.enter_context, socket.socketpair(type=kind))
    node.setblocking(False)
    return guest, node


def _ping(client, server, results):
    time.sleep(1)  # until the table of names is full
    samples, end = [], time.monotonic() + SECONDS
    while (started := time.monotonic()) < end:
        for source, sink in ((client, server), (server, client)):
            source.send(b"x")
            sink.recv(1)
        samples.append((time.monotonic() - started) * 1000)
        time.sleep(0.005)
    results.send(samples)


def nothing(proxy, stack):
    return lambda: None


def new_names(proxy, stack):
    guest, node = _pair(stack, socket.SOCK_DGRAM)
    asyncio.get_running_loop().add_reader(node, lambda: proxy.look_up(node.recv(512), node.send))

    def ask():
        for number in itertools.count():
            guest.send(DNSRecord.question(str(IPv4Address("127.0.0.1") + number)).pack())
            if number >= AT_ONCE:
                guest.recv(512)

    return ask


def fragments(proxy, stack):
    guests = []
    for _ in range(AT_ONCE):
        guest, node = _pair(stack)
        proxy.take(node, IPv4Address("127.0.0.1"), 443, lambda: None)
        guests.append(guest)
    context, sent = ssl.create_default_context(), ssl.MemoryBIO()
    context.set_alpn_protocols(["x" * 250] * 30)
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="localhost").do_handshake()

    def trickle():
        for byte in sent.read()[:-1]:
            for guest in guests:
                guest.send(bytes([byte]))
            time.sleep(0.001)

    return trickle
