"""Noticing that a socket's peer has gone, while nothing reads from that socket.

A reader learns of a connection's end only after all its data, so an app that reads none never does.
"""

import asyncio
import select
import socket
import struct
from collections.abc import Callable
from typing import Any, Protocol

CHECK_SECONDS = 1.0
# How long what the peer sent before it went may still be passed on.
LINGER_SECONDS = 2.0
# The arguments of `setsockopt` with which a close becomes a reset, which overtakes unread data.
RESET_ON_CLOSE = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class _Socket(Protocol):
    def fileno(self) -> int: ...


def on_hang_up(
    connection: _Socket, give_up: Callable[[], object], *, during: asyncio.Future[Any]
) -> None:
    """Call `give_up` if the work `during` goes on a while after both directions have ended.

    That is so once the peer has closed a unix socket, or has reset one of TCP.
    """
    loop = asyncio.get_running_loop()

    def check(*, has_lingered: bool = False) -> None:
        if during.done() or connection.fileno() < 0:
            return
        if has_lingered:
            give_up()
            return
        # Asked for no event, poll still reports a hang-up or an error.
        (watch := select.poll()).register(connection, 0)
        is_gone = bool(watch.poll(0))
        seconds = LINGER_SECONDS if is_gone else CHECK_SECONDS
        loop.call_later(seconds, lambda: check(has_lingered=is_gone))

    loop.call_later(CHECK_SECONDS, check)
