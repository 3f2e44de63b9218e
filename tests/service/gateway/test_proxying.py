"""What the app and the client see of each other."""

import asyncio
import gzip
import socket
import struct

import aiohttp
import pytest
from aiohttp import web

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(autouse=True)
def preview(rig):
    return rig.add_preview()


@pytest.mark.parametrize("target", ["/a%2Fb//../%7e;x?q=%zz&q=a+b", "//other.test/x", "/?"])
async def test_request_arrives_as_sent_with_only_forwarding_headers_added(rig, target):
    heads = await rig.scripted_guest(OK)
    await rig.ask(f"GET {target} HTTP/1.1", "X-A: 1", "X-A: caf\xe9", "Keep-Alive: 5", "TE: gzip")
    assert heads[0].decode("latin-1").split("\r\n")[:-2] == [
        f"GET {target} HTTP/1.1",
        "Host: shop.preview.test",
        "X-A: 1",
        "X-A: caf\xe9",
        "X-Forwarded-For: 127.0.0.1",
        "X-Forwarded-Host: shop.preview.test",
        "X-Forwarded-Proto: https",
        "X-Forwarded-Port: 443",
    ]


async def test_a_whole_url_as_the_target_becomes_its_path(rig):
    heads = await rig.scripted_guest(OK)
    await rig.ask("GET http://shop.preview.test/a?b HTTP/1.1")
    assert heads[0].startswith(b"GET /a?b HTTP/1.1\r\n")


async def test_response_arrives_as_sent_with_only_noindex_added(rig):
    body = gzip.compress(b"moved")
    head = (
        b"HTTP/1.1 302 Over There\r\nLocation: /b\r\nSet-Cookie: a=1\r\nSet-Cookie: b=caf\xe9\r\n"
        b"Content-Encoding: gzip\r\nContent-Length: %d\r\n" % len(body)
    )
    await rig.scripted_guest(
        head + b"X-Robots-Tag: all\r\nConnection: X-A\r\nX-A: 1\r\n\r\n" + body
    )
    added = b"X-Robots-Tag: noindex, nofollow\r\nConnection: close\r\n\r\n"
    assert await rig.ask() == head + added + body


async def test_a_cookie_cannot_be_set_for_sibling_previews(rig):
    await rig.scripted_guest(
        b"HTTP/1.1 204 OK\r\nSet-Cookie: session=1; Domain=.preview.test; Secure\r\n"
        b"Set-Cookie: other=1; Dom\xffain=preview.test\r\n\r\n"
    )
    answer = await rig.ask()
    assert b"Set-Cookie: session=1; Secure\r\n" in answer
    assert b"Domain" not in answer


async def test_a_compressed_request_body_is_not_decoded(rig):
    body = gzip.compress(b"x" * 1000)
    received = []

    async def converse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        received.append(await reader.readexactly(len(body)))
        writer.write(OK)

    await rig.raw_guest(converse)
    await rig.client.post("/", data=body, headers={"Content-Encoding": "gzip"})
    assert received == [body]


@pytest.mark.parametrize(
    ("method", "response"),
    [
        ("HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"),
        ("HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"),
        ("HEAD", CHUNKED),
        ("GET", b"HTTP/1.1 204 No Content\r\n\r\n"),
        ("GET", b"HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n"),
    ],
)
async def test_a_response_without_a_body_leaves_the_connection_usable(rig, method, response):
    await rig.scripted_guest(response)
    reader, writer = await rig.send(f"{method} / HTTP/1.1")
    writer.write(f"{method} / HTTP/1.1\r\nHost: shop.preview.test\r\n\r\n".encode())
    first, second = [await reader.readuntil(b"\r\n\r\n") for _ in range(2)]
    assert first == second
    assert first[:12] == response[:12]
    assert (b"Content-Length: 5" in first) == (b"Content-Length: 5" in response)


async def test_a_range_is_the_apps_to_answer(rig, tmp_path):
    (tmp_path / "file").write_text("0123456789")

    async def serve(request):
        return web.FileResponse(tmp_path / "file")

    await rig.guest(serve)
    response, text = await rig.get(Range="bytes=2-4")
    assert (response.status, response.headers["Content-Range"], text) == (
        206,
        "bytes 2-4/10",
        "234",
    )


@pytest.mark.parametrize(
    "response", [b"HTTP/1.0 200 OK\r\n\r\nok", CHUNKED + b"2\r\nok\r\n0\r\n\r\n"]
)
async def test_a_body_of_unstated_length_reaches_old_and_new_clients(rig, response):
    await rig.scripted_guest(response)
    assert (await rig.get())[1] == "ok"
    assert (await rig.ask("GET / HTTP/1.0")).endswith(b"Connection: close\r\n\r\nok")


async def test_the_app_invites_a_body_that_the_client_holds_back(rig):
    async def converse(reader, writer):
        assert b"Expect: 100-continue" in await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        writer.write(OK[:-2] + await reader.readexactly(2))

    await rig.raw_guest(converse)
    response = await rig.client.post("/", data=b"hi", expect100=True)
    assert await response.text() == "hi"


async def test_the_app_can_refuse_an_upload_before_it_is_sent(rig):
    await rig.scripted_guest(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
    reader, _ = await rig.send("PUT / HTTP/1.1", "Content-Length: 99999", "Expect: 100-continue")
    head = await reader.readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 413") and b"Connection: close" in head


@pytest.mark.parametrize(
    ("start", "ending"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", "close"),
        (CHUNKED + b"4\r\nhalf\r\n", "close"),
        (CHUNKED + b"4\r\nhalf\r\n", "garbage"),
        (b"HTTP/1.0 200 OK\r\n\r\nhalf", "reset"),
    ],
)
async def test_a_response_cut_short_is_cut_short_for_the_client(rig, start, ending):
    begun = asyncio.Event()

    async def converse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(start)
        await begun.wait()
        if ending == "garbage":
            writer.write(b"not a chunk\r\n")
            await reader.read()
        elif ending == "reset":
            writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )

    await rig.raw_guest(converse)
    response = await rig.client.get("/")
    assert await response.content.readexactly(4) == b"half"
    begun.set()
    with pytest.raises(aiohttp.ClientPayloadError):
        await response.read()


async def test_an_old_client_learns_of_a_cut_by_a_reset(rig):
    await rig.scripted_guest(CHUNKED + b"4\r\nhalf\r\n")
    with pytest.raises(ConnectionResetError):
        await rig.ask("GET / HTTP/1.0")


@pytest.mark.parametrize(
    "response",
    [
        pytest.param(b"SSH-2.0-OpenSSH\r\n", id="not HTTP"),
        pytest.param(b"HTTP/1.1 099 Low\r\n\r\n", id="no such status"),
        pytest.param(b"HTTP/1.1 200 OK\r\nX-A: \x01\r\n\r\n", id="control character"),
        pytest.param(b"HTTP/1.1 200 OK\r\nX A: 1\r\n\r\n", id="space in a name"),
        pytest.param(OK[:-4] + b"Content-Length: 1\r\n\r\nok", id="two lengths"),
        pytest.param(CHUNKED[:-2] + b"Content-Length: 1\r\n\r\n0\r\n\r\n", id="length and chunks"),
        pytest.param(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n", id="unknown coding"),
        pytest.param(b"HTTP/1.1 102 Wait\r\n\r\n" * 50 + OK, id="endless interims"),
        pytest.param(
            b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", id="upgrade"
        ),
    ],
)
async def test_a_malformed_response_is_a_502(rig, response):
    await rig.scripted_guest(response)
    answer, text = await rig.get()
    assert (answer.status, text.split(".")[0]) == (502, "The app's answer cannot be passed on")


@pytest.mark.parametrize("response", [b"", b"HTTP/1.1 200 OK\r\nX-A: 1"])
async def test_an_app_that_hangs_up_is_not_answering(rig, response):
    await rig.scripted_guest(response)
    answer, text = await rig.get()
    assert (answer.status, text.split(".")[0]) == (502, "The app is not answering")


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        (b"Set-Cookie: " + b"hush" * 5000 + b"\r\n", "over the limit of 16 KiB"),
        (b"X-A: hush\r\n" * 200, "limit of 128 headers"),
        (b"X hush: 1\r\n", "not valid HTTP"),
    ],
    ids=["long", "many", "malformed"],
)
async def test_the_page_and_the_log_say_why_a_response_is_refused(rig, caplog, headers, cause):
    await rig.scripted_guest(b"HTTP/1.1 200 OK\r\n" + headers + b"\r\n")
    answer, text = await rig.get()
    assert answer.status == 502 and cause in text and "crashed" not in text
    after_write = (await rig.visitor().post("/")).text
    assert cause in after_write and "may have been saved" in after_write
    (record,) = (each for each in caplog.records if each.levelname == "WARNING")
    assert record.preview == "shop" and cause in record.reason
    assert "hush" not in f"{text} {vars(record)}"


async def test_a_second_response_to_one_request_reaches_nobody(rig):
    async def converse(reader, writer):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(OK + OK[:-2] + b"no")

    await rig.raw_guest(converse)
    assert [(await rig.get())[1] for _ in range(2)] == ["ok", "ok"]


async def test_a_failed_dial_is_a_502_and_alerts_the_worker(rig, preview):
    response, text = await rig.get()
    assert response.status == 502 and "previewer logs shop" in text
    assert rig.demands.get_nowait() == preview.id


async def test_an_app_that_never_answers_is_a_504(rig, monkeypatch):
    monkeypatch.setattr("previewer.common.proxy.limits.FIRST_BYTE_SECONDS", 0.05)
    await rig.raw_guest(lambda reader, writer: reader.read())
    assert (await rig.get())[0].status == 504


async def test_connections_are_reused_until_the_gate_reopens(rig, preview):
    await rig.text_guest("ok")
    for _ in range(3):
        await rig.get()
    assert rig.dials == [(preview.id, 8000)]
    rig.gates.hold(preview.id)
    rig.gates.reopen(preview.id)
    await rig.get()
    assert len(rig.dials) == 2


@pytest.mark.parametrize(("method", "status", "dials"), [("GET", 200, 2), ("POST", 502, 1)])
async def test_only_a_safe_request_is_repeated_when_a_kept_connection_dies(
    rig, method, status, dials
):
    async def converse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK)
        await reader.readuntil(b"\r\n\r\n")

    await rig.raw_guest(converse)
    await rig.get()
    assert ((await rig.client.request(method, "/")).status, len(rig.dials)) == (status, dials)


async def test_an_open_gate_needs_no_database(rig, monkeypatch):
    await rig.text_guest("ok")
    await rig.get()
    monkeypatch.delattr(rig.store, "previews")
    assert (await rig.get())[1] == "ok"


async def test_an_oversized_request_head_is_refused_before_any_dial(rig):
    assert b" 431 " in await rig.ask("GET / HTTP/1.1", "Cookie: " + "a" * 20_000)
    assert rig.dials == []
