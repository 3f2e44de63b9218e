"""What the node does inside a guest of any runtime, by way of templates/node/machine.pl."""

import secrets
from abc import ABC, abstractmethod
from importlib.resources import files

from previewer.protocol import Identity

AGENT_SECONDS = 60
BOOT_SECONDS = 180
COURTESY_SECONDS = 10  # for what is worth trying, but must work without the guest's help

_SCRIPT = files("previewer.templates").joinpath("node/machine.pl").read_text()


class GuestOperations(ABC):
    # The actions that give the guest's kernel new entropy, if it keeps its own.
    reseeding: tuple[str, ...] = ()

    @abstractmethod
    async def execute(self, purpose: str, command: list[str], stdin: bytes, seconds: float) -> None:
        """Raises Unavailable unless the command succeeds in time."""

    async def identify(self, identity: Identity) -> None:
        keys = (identity.host_key.strip(), identity.authorized_key.strip())
        values = (secrets.token_hex(16), identity.hostname, *keys)
        await self.perform("take its identity", *self.reseeding, "identify", values=values)

    async def reseed(self) -> None:
        if self.reseeding:
            await self.perform("take new entropy", *self.reseeding)

    async def flush(self) -> None:
        await self.perform("write its caches", "flush")

    async def perform(
        self,
        purpose: str,
        *actions: str,
        values: tuple[str, ...] = (),
        seconds: float = AGENT_SECONDS,
    ) -> None:
        stdin = "\0".join([secrets.token_hex(32), *values]).encode()
        await self.execute(purpose, ["/usr/bin/perl", "-e", _SCRIPT, *actions], stdin, seconds)
