"""What the node does inside a guest of any runtime, by way of machine.pl."""

import asyncio
import logging
import secrets
import socket
from abc import ABC, abstractmethod
from contextlib import suppress
from importlib.resources import files

from previewer.common.errors import Unavailable
from previewer.common.guest import SSH_PORT
from previewer.common.protocol import Identity

log = logging.getLogger(__name__)

AGENT_SECONDS = 60
BOOT_SECONDS = 180
BEST_EFFORT_SECONDS = 10  # for a step that is worth trying, but that the guest may fail
_SCRIPT = files("previewer.node.runtimes").joinpath("machine.pl").read_text()


class GuestOperations(ABC):
    """The base of each runtime's guest, with the operations that all runtimes share."""

    # The actions that give the guest's kernel new entropy, if it keeps its own.
    reseeding: tuple[str, ...] = ()
    # The actions that ready the guest for a save, after it has written its caches.
    settling: tuple[str, ...] = ()
    paused = False
    # A guest whose network is not up yet does not even refuse a connection.
    probe_seconds: float | None = 0.5

    @abstractmethod
    async def dial(self, port: int) -> socket.socket: ...

    @abstractmethod
    def has_exited(self) -> bool: ...

    @abstractmethod
    async def execute(self, purpose: str, command: list[str], stdin: bytes, seconds: float) -> None:
        """Run a command in the guest, and raise Unavailable unless it succeeds in time."""

    async def identify(self, identity: Identity) -> None:
        keys = (identity.host_key.strip(), identity.authorized_key.strip())
        values = (identity.hostname, secrets.token_hex(16), *keys)
        await self.perform("take its identity", *self.reseeding, "identify", values=values)

    async def rename(self, hostname: str) -> None:
        await self.perform("take its name", "set_hostname", values=(hostname,))

    async def await_boot(self, seconds: float) -> None:
        """Wait for sshd. A guest that never starts it runs on, so that it can still be saved."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.has_exited():
                    with suppress(OSError):
                        async with asyncio.timeout(self.probe_seconds):
                            (await self.dial(SSH_PORT)).close()
                        return
                    await asyncio.sleep(0.05)
        if self.has_exited():
            raise Unavailable("The guest stopped while it booted.", "Read the machine's console.")
        log.warning("a guest has not started sshd")

    async def await_ready(self) -> None:
        await self.perform("start sshd", "await_sshd", "flush")

    async def try_to_reseed(self) -> None:
        if self.reseeding:
            await self._try_to("take new entropy", *self.reseeding, seconds=BEST_EFFORT_SECONDS)

    async def try_to_flush(self, seconds: float) -> None:
        if not self.paused:
            await self._try_to("write its caches", "flush", *self.settling, seconds=seconds)

    async def perform(
        self,
        purpose: str,
        *actions: str,
        values: tuple[str, ...] = (),
        seconds: float = AGENT_SECONDS,
    ) -> None:
        """Run these actions of machine.pl in the guest. `purpose` names them in an error."""
        stdin = "\0".join([secrets.token_hex(32), *values]).encode()
        await self.execute(purpose, ["/usr/bin/perl", "-e", _SCRIPT, *actions], stdin, seconds)

    async def _try_to(self, purpose: str, *actions: str, seconds: float) -> None:
        try:
            await self.perform(purpose, *actions, seconds=seconds)
        except Unavailable as error:
            log.warning("going on without a guest's help", extra={"reason": error.message})
