"""The node's side of HTTPS to a secret's host, between real TLS peers on loopback."""

import asyncio
import socket
import ssl
from ipaddress import IPv4Address
from types import SimpleNamespace

import pytest
from aiohttp import web

from previewer.common.certificates import CertificateAuthority, new_authority
from previewer.common.config.addresses import PrivateRange
from previewer.common.masking import placeholder
from previewer.common.protocol import EgressRules, NewEgress, SecretRule
from previewer.node.egress import injection, tls
from previewer.node.egress.fake_addresses import FakeAddresses
from previewer.node.egress.interception import FAKE_NETWORK
from previewer.node.egress.mask import STARS
from previewer.node.egress.policy import Policy
from previewer.node.egress.proxy import Proxy

HOST, VALUE, MARK = "127.0.0.1", "sk_live_0123456789", placeholder("PAY")
GUESTS, PUBLIC = (CertificateAuthority(new_authority(each)) for each in ("guests", "public"))


def trusting(authority):
    return ssl.create_default_context(cadata=authority.certificate)


@pytest.fixture
async def node(tmp_path, aiohttp_server, monkeypatch):
    heard, proceed = [], asyncio.Event()

    async def handle(request):
        body = b"" if request.path == "/open-ended" else await request.read()
        heard.append((request.headers.get("Authorization"), body))
        if request.path == "/socket":
            await (ws := web.WebSocketResponse()).prepare(request)
            await ws.send_str(heard[-1][0])
            return ws
        if request.path == "/open-ended":
            request.transport.write(f"HTTP/1.1 200 OK\r\n\r\nkey {VALUE[:-1]}".encode())
            await proceed.wait()
        if request.path != "/stream":
            return web.Response(text="done.")
        await (response := web.StreamResponse()).prepare(request)
        await response.write(f"first {VALUE[:5]}".encode())
        await proceed.wait()
        await response.write(f"{VALUE[5:]} last.".encode())
        return response

    (app := web.Application()).router.add_route("*", "/{any:.*}", handle)
    port = (await aiohttp_server(app, ssl=tls._context(PUBLIC, (HOST,)))).port
    monkeypatch.setattr(injection, "_verifying", lambda: trusting(PUBLIC))
    policy = Policy(EgressRules(), [PrivateRange.model_validate(f"{HOST}/32:{port}")])
    proxy, writers = Proxy("m", FakeAddresses(tmp_path / "names", FAKE_NETWORK), policy), []

    def give(value, version="1", per_minute=600):
        hosts = (f"{HOST}:{port}",)
        rule = SecretRule(
            name="PAY", version=version, hosts=hosts, header="Authorization", per_minute=per_minute
        )
        rules = EgressRules(allow=hosts, secrets=(rule,) if version else ())
        values = {"PAY": value} if value else {}
        policy.update(NewEgress(rules=rules, authority=GUESTS.pem, values=values))

    async def connect():
        guest, near = socket.socketpair()
        near.setblocking(False)
        proxy.take(near, IPv4Address(HOST), port, lambda: None)
        reader, writer = await asyncio.open_connection(
            sock=guest, ssl=trusting(GUESTS), server_hostname=HOST
        )
        writers.append(writer)

        async def ask(line="GET /", more="", body="", host=f"{HOST}:{port}", until=None):
            head = f"{line} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {MARK}\r\n{more}\r\n"
            writer.write((head + body).encode())
            answer = await reader.readuntil(until or b"\r\n\r\n")
            if not until:
                await reader.readuntil(b".")
            return answer.decode("latin-1")

        return ask, reader

    give(VALUE)
    yield SimpleNamespace(**{name: each for name, each in locals().items() if name != "handle"})
    for writer in writers:
        writer.transport.abort()
    await proxy.close()


async def test_a_machine_that_is_held_reaches_the_host_only_once_it_is_let_go(node):
    node.proxy.is_open.clear()
    connecting = asyncio.create_task(node.connect())
    await asyncio.sleep(0.1)
    assert not (connecting.done() or node.policy.reached)
    node.proxy.is_open.set()
    ask, _ = await connecting
    assert " 200 " in await ask()


async def test_each_request_of_a_connection_gets_the_present_value_and_is_checked(node):
    ask, reader = await node.connect()
    await ask("POST /", "Transfer-Encoding: chunked\r\n", f"{len(MARK):x}\r\n{MARK}\r\n0\r\n\r\n")
    node.give("the_next_value", "2")
    await ask()
    assert " 421 " in await ask(host="other.test")
    await reader.read()
    assert node.heard == [(f"Bearer {VALUE}", MARK.encode()), ("Bearer the_next_value", b"")]
    assert [each.requests for each in node.policy.secrets.tallies()] == [2]


@pytest.mark.parametrize(
    ("line", "more", "status"),
    [
        ("GET https://other.test/", "", 421),
        ("TRACE /", "", 400),
        ("POST /", "Content-Length: 3\r\nTransfer-Encoding: chunked\r\n", 400),
    ],
)
async def test_a_request_that_could_go_astray_never_leaves(node, line, more, status):
    ask, _ = await node.connect()
    assert f" {status} " in await ask(line, more) and node.heard == []


async def test_a_server_that_is_not_verified_hears_nothing(node, monkeypatch):
    monkeypatch.setattr(injection, "_verifying", lambda: trusting(GUESTS))
    ask, _ = await node.connect()
    assert " 502 " in await ask(until=b"certificate verify failed") and node.heard == []


async def test_a_stream_flows_and_an_echo_across_its_pieces_is_masked(node):
    ask, reader = await node.connect()
    await ask("GET /stream", until=b"first ")
    node.proceed.set()
    assert STARS + b" " in await reader.readuntil(b"last.")


async def test_a_guest_cannot_end_an_answer_in_the_middle_of_an_echo(node):
    ask, reader = await node.connect()
    await ask("POST /open-ended", "Transfer-Encoding: chunked\r\n", until=b"key ")
    node.writers[0].write(b"not a chunk\r\n")
    assert await reader.read() == b"\r\n"
    node.proceed.set()


async def test_a_websocket_opens_with_the_value(node):
    ask, _ = await node.connect()
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    upgrade += f"Sec-WebSocket-Key: {'A' * 22}==\r\n"
    assert " 101 " in await ask("GET /socket", upgrade, until=b"Bearer " + STARS)


async def test_use_has_a_rate_limit(node):
    node.give(VALUE, per_minute=2)
    ask, _ = await node.connect()
    assert [(await ask()).split()[1] for _ in range(3)] == ["200", "200", "429"]


async def test_a_node_that_has_forgotten_the_value_says_so(node):
    node.give(None)
    ask, _ = await node.connect()
    assert " 503 " in await ask() and node.heard == []


async def test_removing_the_secret_ends_its_connections(node):
    ask, reader = await node.connect()
    await ask()
    node.give(None, version="")
    await node.proxy.enforce(cut=False)
    assert await reader.read() == b""


async def test_a_head_request_is_told_why_it_is_refused(node):
    node.give(None)
    ask, reader = await node.connect()
    assert " 503 " in await ask("HEAD /", until=b"\r\n\r\n")
    assert await reader.read() == b""
