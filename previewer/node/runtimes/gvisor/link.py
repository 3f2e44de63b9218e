"""The node's end of a gVisor guest's channel.

The guest controls the other end, so it is hostile.
"""

import asyncio
import json
import logging
import socket
import struct
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from ipaddress import IPv4Address
from typing import Any

from previewer.common.errors import Unavailable
from previewer.common.hang_ups import on_hang_up
from previewer.node.egress.proxy import Proxy
from previewer.node.runtimes import READ_CONSOLE
from previewer.node.runtimes.gvisor.channel import Channel

log = logging.getLogger(__name__)


class Link:
    def __init__(self, channel: Channel, close_pipes: Callable[[], None], egress: Proxy) -> None:
        self._channel = channel
        self._close_pipes = close_pipes
        self._egress = egress
        # For each request: its outcome, and for a dial, the socket that success is to carry.
        self._asked: dict[str, tuple[asyncio.Future[str | None], socket.socket | None]] = {}
        self._may_dial = asyncio.Event()
        self._may_dial.set()
        self._serving = asyncio.create_task(channel.serve(self._handle))

    async def greet(self, seconds: float) -> bool:
        """Send a hello, and return whether the guest's relay answers in time.

        The guest then forgets the streams of any earlier node, or of the time before a restore.
        """
        self.nudge()
        try:
            async with asyncio.timeout(seconds):
                fault = await self._ask("hello", b"")
        except TimeoutError:
            log.warning("a guest's relay does not answer")
            return False
        if self.has_exited():
            raise Unavailable("The guest stopped before it could answer.", READ_CONSOLE)
        if fault is not None:
            log.warning("a guest cannot connect outwards", extra={"reason": fault})
        return True

    def nudge(self) -> None:
        """Send a blank line, so that the guest notices input that it has not read.

        A checkpoint takes unread input out of the pipe, and only more input announces it.
        """
        self._channel.end_line()

    async def run(self, purpose: str, command: list[str], stdin: bytes, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                fault = await self._ask("run", json.dumps([command, stdin.decode()]).encode())
        except TimeoutError:
            raise Unavailable(
                f"The guest did not {purpose} in {seconds:g} s.", READ_CONSOLE
            ) from None
        if fault is not None:
            raise Unavailable(f"The guest could not {purpose}: {fault}", READ_CONSOLE)

    async def dial(self, port: int) -> socket.socket:
        await self._may_dial.wait()
        ours, carried = socket.socketpair()
        ours.setblocking(False)
        try:
            if await self._ask("dial", b"%d" % port, carried) is not None:
                raise ConnectionRefusedError
        except BaseException:
            ours.close()
            raise
        return ours

    @asynccontextmanager
    async def holding_dials(self, seconds: float) -> AsyncIterator[None]:
        """Make new dials wait, and give those that are under way this long to end."""
        self._may_dial.clear()
        try:
            if under_way := [outcome for outcome, carried in self._asked.values() if carried]:
                await asyncio.wait(under_way, timeout=seconds)
            yield
        finally:
            self._may_dial.set()

    def has_exited(self) -> bool:
        return self._serving.done()

    async def exited(self) -> None:
        await asyncio.wait([self._serving])

    async def close(self) -> None:
        self._serving.cancel()
        await self.exited()
        await self._channel.reset_all()
        self._close_pipes()

    async def _ask(
        self, kind: str, data: bytes, carried: socket.socket | None = None
    ) -> str | None:
        """Send a request to the guest, and return what went wrong, or None if it succeeded."""
        id, outcome = Channel.new_id(), asyncio.Future[str | None]()
        self._asked[id] = outcome, carried
        self._channel.send(id, kind, data)
        try:
            either: list[asyncio.Future[Any]] = [outcome, self._serving]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            return outcome.result() if outcome.done() else "it has stopped."
        finally:
            self._asked.pop(id, None)
            if carried and not (outcome.done() and outcome.result() is None):
                carried.close()
            outcome.cancel()  # for `holding_dials`, if the caller has given up

    def _handle(self, id: str, kind: str, data: bytes) -> None:
        if kind == "query":
            self._egress.look_up(data[:512], partial(self._channel.send, id, "answer"))
        elif kind == "connect" and len(data) == 6:
            port, address = struct.unpack("!H4s", data)
            ours, carried = socket.socketpair()
            ours.setblocking(False)
            self._channel.carry(id, carried)
            self._egress.take(ours, IPv4Address(address), port, partial(self._channel.reset, id))
        elif id in self._asked:
            outcome, waiting = self._asked.pop(id)
            if kind == "done" and waiting:
                self._channel.carry(id, waiting)
                # Or an app that neither reads nor closes would use up the channel's streams.
                on_hang_up(waiting, partial(self._channel.reset, id), during=self._serving)
            outcome.set_result(None if kind == "done" else data[:300].decode(errors="replace"))
        elif kind == "done":
            self._channel.send(id, "reset")  # whoever dialled has given up
