"""A steady stream of reads and writes to a preview, and the app that answers them."""

import asyncio
import time
from collections import Counter
from urllib.parse import urlsplit

import aiohttp

from previewer.server.gateway.limits import REQUESTS_PER_PREVIEW

EACH_SECOND = 20
# The promise ends at the limit, which a slow host would reach during one outage.
MOST_OPEN = REQUESTS_PER_PREVIEW * 3 // 4
APP = """
import os, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

saved = []

class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.answer(" ".join(saved) if self.path == "/saved" else "read")

    def do_POST(self):
        saved.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        time.sleep(0.5)
        self.answer("written")

    def answer(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

ThreadingHTTPServer.request_queue_size = 1024
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


async def under_load(port, url, work):
    """Return what came of each request, and the bodies that were posted."""
    outcomes, posted, requests, waits = Counter(), [], [], []
    session = aiohttp.ClientSession(
        f"http://127.0.0.1:{port}",
        headers={"Host": urlsplit(url).netloc},
        connector=aiohttp.TCPConnector(limit=0),
    )

    async def send(number):
        body = str(number) if number % 2 else None
        posted.extend(filter(None, [body]))
        began = time.monotonic()
        try:
            async with session.request("POST" if body else "GET", "/", data=body) as response:
                outcomes[await response.text()] += 1
        except aiohttp.ClientError as error:
            outcomes[repr(error)] += 1
        waits.append(time.monotonic() - began)

    async with session:
        working = asyncio.create_task(asyncio.to_thread(work))
        while not working.done():
            if len(requests) - len(waits) < MOST_OPEN:
                requests.append(asyncio.create_task(send(len(requests))))
            await asyncio.sleep(1 / EACH_SECOND)
        await asyncio.gather(working, *requests)
    print(f"{dict(outcomes)}, of which the longest took {max(waits):.1f} s")
    return outcomes, posted
