"""The guest's end of the channel, under gVisor. It stands in for a network card and an agent."""

import asyncio
import itertools
import json
import selectors
import socket
import sys
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

from channel import WINDOW, Channel

NAME_SERVER, PROXY = ("127.0.0.53", 53), ("127.0.0.1", 3128)
SO_ORIGINAL_DST = 80
# A checkpoint leaves the firewall out, so each hello sets it again.
FIREWALL = f"""*nat
-A OUTPUT -p tcp -d {sys.argv[1]} -j REDIRECT --to-ports {PROXY[1]}
COMMIT
"""
# A restore changes how sequence numbers begin, so a saved connection in TIME_WAIT ignores a new
# one from the same port. Each hello therefore moves on to other ports.
PORT_RANGE = Path("/proc/sys/net/ipv4/ip_local_port_range")
PORT_RANGES = itertools.cycle(("16384 28671", "28672 40959", "40960 53247", "53248 65535"))
# A restore also starts TIME_WAIT's minute anew, so in a guest that is never awake for that long,
# the ports come round again too soon. Each try of a dial is from another.
DIAL_SECONDS = (0.5, 0.5, 1, 2, 6)


class Relay:
    def __init__(self, channel):
        self.channel = channel
        self.loop = asyncio.get_running_loop()
        self.tasks = set()
        self.names = socket.socket(type=socket.SOCK_DGRAM)
        self.names.bind(NAME_SERVER)
        self.names.setblocking(False)
        self.proxy = socket.create_server(PROXY, backlog=256)
        self.proxy.setblocking(False)

    def spawn(self, work):
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)

    def handle(self, id, kind, data):
        if kind in ("hello", "dial", "run", "answer"):
            self.spawn(getattr(self, kind)(id, data))

    async def hello(self, id, _):
        PORT_RANGE.write_text(next(PORT_RANGES))
        await self.channel.reset_all()
        self.channel.end_line()
        await self.run(id, json.dumps([["iptables-legacy-restore"], FIREWALL]))

    async def run(self, id, data):
        command, stdin = json.loads(data)
        pipes = {"stdin": PIPE, "stdout": DEVNULL, "stderr": PIPE}
        try:
            process = await asyncio.create_subprocess_exec(*command, **pipes)
        except OSError as error:
            self.channel.send(id, "failed", str(error).encode())
            return
        _, errors = await process.communicate(stdin.encode())
        self.channel.send(id, "failed" if process.returncode else "done", errors[:300])

    async def dial(self, id, port):
        for seconds in DIAL_SECONDS:
            connection = socket.socket()
            connection.setblocking(False)
            # gVisor sets no limit on all sockets together, and each stalled upload fills its own.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, WINDOW // 2)
            try:
                async with asyncio.timeout(seconds):
                    await self.loop.sock_connect(connection, ("127.0.0.1", int(port)))
            except TimeoutError:
                connection.close()
            except OSError:
                connection.close()
                break
            else:
                self.channel.send(id, "done")
                self.carry(id, connection)
                return
        self.channel.send(id, "failed")

    async def answer(self, id, packet):
        address, _, port = id.partition(":")
        self.names.sendto(packet, (address, int(port)))

    async def serve_names(self):
        while True:
            packet, (address, port) = await self.loop.sock_recvfrom(self.names, 512)
            self.channel.send(f"{address}:{port}", "query", packet)

    async def serve_connections(self):
        while True:
            connection, _ = await self.loop.sock_accept(self.proxy)
            try:
                original = connection.getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16)
            except OSError:
                connection.close()
                continue
            self.channel.send(id := Channel.new_id(), "connect", original[2:8])
            self.carry(id, connection)

    def carry(self, id, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.channel.carry(id, connection)


async def main():
    channel, _close = await Channel.over(sys.stdin.buffer, sys.stdout.buffer)
    relay = Relay(channel)
    await asyncio.gather(
        channel.serve(relay.handle), relay.serve_names(), relay.serve_connections()
    )


# Not epoll: gVisor saves its list of ready files without a lock, so input that arrives during a
# checkpoint can leave the channel out of that list for good (gVisor's pull request 14147).
asyncio.run(main(), loop_factory=lambda: asyncio.SelectorEventLoop(selectors.PollSelector()))
