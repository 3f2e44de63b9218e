"""Limits on a guest's SSH server, which the guest can replace.

paramiko takes packets of up to 4 GiB, buffers data past its window, and waits for ever for a reply.
"""

import socket
import time
from typing import Any

from paramiko import Channel

from previewer.server.runloop.deadline import Deadline, DeployFailed, Unwanted

MAX_PACKET = 256 * 1024  # as in OpenSSH
MAX_UNREAD = 8 * 1024**2  # four windows
# How long an ordinary end may take after the deadline, and how often the deadline is checked.
GRACE_SECONDS = 10.0


class LimitedSocket:
    """A socket for paramiko that enforces the limits on size and time.

    paramiko reads it ten times a second, and an error in a read ends every wait.
    """

    def __init__(self, stream: socket.socket, deadline: Deadline) -> None:
        self.channels: list[Channel] = []
        self._stream = stream
        self.deadline = deadline
        self._asked_at = time.monotonic()
        self._overdue = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def recv(self, size: int) -> bytes:
        if size > MAX_PACKET or any(len(each.in_buffer) > MAX_UNREAD for each in self.channels):
            raise EOFError("it sent more than SSH allows")
        self._check_time()
        return self._stream.recv(size)

    def send(self, data: bytes) -> int:
        self._check_time()
        return self._stream.send(data)

    def _check_time(self) -> None:
        if time.monotonic() < self._asked_at + GRACE_SECONDS:
            return
        if self._overdue:
            raise EOFError("it did not answer in time")
        self._asked_at = time.monotonic()
        try:
            self.deadline.check()
        except (Unwanted, DeployFailed):
            self._overdue = True
