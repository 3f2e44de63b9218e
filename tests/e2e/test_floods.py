"""A preview after more stalled transfers than its machine has streams. All are on loopback."""

import asyncio
import resource
import socket
import struct
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

UPLOADS, DOWNLOADS = 1000, 200
# Under /deaf it neither reads nor closes, like an app whose workers are all busy.
APP = """
import asyncio, os, socket

held = []

async def serve(connection):
    loop = asyncio.get_running_loop()
    head = await loop.sock_recv(connection, 1024)
    if b" /deaf " in head:
        return held.append(connection)
    with connection:
        if head.startswith(b"POST"):
            while await loop.sock_recv(connection, 65536):
                pass
        await loop.sock_sendall(connection, b"HTTP/1.1 200 OK\\r\\nConnection: close\\r\\n\\r\\nok")
        while b" /large " in head:
            await loop.sock_sendall(connection, bytes(65536))

async def main():
    listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])), backlog=2048)
    listener.setblocking(False)
    tasks = set()
    while True:
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        tasks.add(task := asyncio.create_task(serve(connection)))
        task.add_done_callback(lambda task: (tasks.discard(task), task.exception()))

asyncio.run(main())
"""


async def stall(world, url, count, request, body=b""):
    """Send these requests and read no answer. Then reset their connections."""
    loop, port = asyncio.get_running_loop(), world.server.port
    length = f"Content-Length: {2 * len(body)}\r\n" if body else ""
    data = f"{request} HTTP/1.1\r\nHost: {urlsplit(url).netloc}\r\n{length}\r\n".encode() + body

    async def send(connection):
        connection.setblocking(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with suppress(OSError):
            await loop.sock_connect(connection, ("127.0.0.1", port))
            await loop.sock_sendall(connection, data)

    with ExitStack() as stack:
        tasks = [
            asyncio.create_task(send(stack.enter_context(socket.socket()))) for _ in range(count)
        ]
        await asyncio.sleep(4)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@pytest.mark.parametrize(
    ("path", "size"), [("/", 2**20), ("/deaf", 2**10), ("/deaf", 2**22)], ids=str
)
async def test_a_preview_recovers_once_stalled_transfers_end(world, path, size):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    preview = world.deployed(world.open({"app.py": APP}))
    url = preview["url"]
    # The gateway lets only half of them through at a time.
    for _ in range(2):
        await stall(world, url, UPLOADS, f"POST {path}", bytes(size))
    await stall(world, url, DOWNLOADS, "GET /large")
    world.wait_for("an answer", lambda: world.server.request("GET", url).text == "ok", 60)
    assert world.cli.shell(preview["name"], "echo shell") == "shell\n"
    assert not world.crashes(preview["name"])
