"""A TLS terminator on loopback, with one wildcard certificate."""

import asyncio
import queue
import ssl
import threading
from contextlib import closing, contextmanager, suppress

from tests.support.internet import self_signed


@contextmanager
def terminating_tls(folder, domain, port):
    """Yields the port on which it takes HTTPS for the server's `port`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(self_signed(folder / "wildcard.pem", f"DNS:*.{domain}"))

    def refuse_other_names(connection, name, _):
        covered = (name or "").partition(".")[2] == domain
        return None if covered else ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME

    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()

    async def relay(reader, writer):
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    context.sni_callback = refuse_other_names
    stop, started = asyncio.Event(), queue.Queue()

    async def serve():
        with closing(await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)) as server:
            started.put((asyncio.get_running_loop(), server.sockets[0].getsockname()[1]))
            await stop.wait()

    (thread := threading.Thread(target=lambda: asyncio.run(serve()))).start()
    loop, own_port = started.get(timeout=30)
    try:
        yield own_port
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
