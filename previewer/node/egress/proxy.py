"""A guest's only way out. Its runtime brings its DNS and TCP here, and the node connects for it."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from ipaddress import IPv4Address
from typing import Any, NamedTuple

from previewer.common.guest import SMTP_PORTS
from previewer.common.protocol import SecretRule
from previewer.common.proxy.upstream import Dial
from previewer.node import host
from previewer.node.egress import dns
from previewer.node.egress.fake_addresses import FakeAddresses
from previewer.node.egress.injection import Injection
from previewer.node.egress.mail import MailCapture
from previewer.node.egress.own_site import OwnSite
from previewer.node.egress.policy import Policy, permits
from previewer.node.egress.rate_limit import RateLimit
from previewer.node.egress.sni import read_host_names
from previewer.node.relay import relay
from previewer.node.tasks import Tasks

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256
CONNECT_SECONDS = 10
LOG_SECONDS = 1  # at most one refusal of a machine is logged in this time

_SHARED_PORTS = (80, 443)


class _Target(NamedTuple):
    name: str
    port: int
    # The secrets of that host. If there are any, the node makes the requests itself.
    secrets: list[SecretRule]


class Proxy:
    def __init__(self, machine: str, addresses: FakeAddresses, policy: Policy) -> None:
        self.machine = machine
        self.addresses = addresses
        self._policy = policy
        self._targets: dict[asyncio.Task[Any], _Target] = {}
        self._resolver = dns.Resolver()
        self._limit = RateLimit()
        self._quiet_until = 0.0
        self._queries = Tasks()
        self._connections = Tasks()
        # This reaches the guest's own ports, and is set once the guest runs.
        self.dial: Dial | None = None
        # While this is clear, connections to other hosts wait.
        self.is_open = asyncio.Event()
        self.is_open.set()
        self._own_site = OwnSite(policy, self._limit, self._dial_back)
        self._mail = MailCapture(policy, self._limit, self._dial_back)

    def look_up(self, packet: bytes, reply: Callable[[bytes], object]) -> None:
        """Answer a DNS query in the background, or drop it if too many are pending."""
        if len(self._queries) < MAX_CONNECTIONS:
            self._queries.spawn(self._answer(packet, reply))

    def take(
        self, guest: socket.socket, dialled: IPv4Address, port: int, reset: Callable[[], object]
    ) -> None:
        """Serve a guest's TCP connection in the background.

        The handshake is already over, so `reset` is the only way to refuse the connection.
        """
        if len(self._connections) < MAX_CONNECTIONS:
            self._connections.spawn(self._proxy(guest, dialled, port, reset))
        else:
            with guest:
                self._refuse(reset, f"It already has {MAX_CONNECTIONS} connections.")

    async def close(self) -> None:
        await self._queries.cancel()
        await self._connections.cancel()
        await self.addresses.close()
        self._resolver.close()

    async def enforce(self, *, cut: bool) -> None:
        """End the connections that the policy no longer allows, or with `cut` all of them."""
        doomed = [
            task
            for task, (name, port, secrets) in self._targets.items()
            if cut
            or self._policy.captures(port)
            or not self._policy.allows(name, port)
            or _outdated(secrets, self._policy.secrets_for(name, port))
        ]
        for task in doomed:
            task.cancel()
        await asyncio.gather(*doomed, return_exceptions=True)

    async def _answer(self, packet: bytes, reply: Callable[[bytes], object]) -> None:
        await self._limit.wait()
        if answer := await dns.answer(packet, self.addresses, self._resolver, self._policy):
            with suppress(OSError):
                reply(answer)

    async def _proxy(
        self, guest: socket.socket, dialled: IPv4Address, port: int, reset: Callable[[], object]
    ) -> None:
        with guest:
            try:
                name = self._name_of(dialled)
                await self._limit.wait()
                if self._policy.captures(port):
                    await self._mail.serve(guest, name, port)
                elif self._policy.is_own(name):
                    await self._own_site.serve(guest, name, port)
                elif port in SMTP_PORTS and not self._policy.admit(name, port):
                    self._log_refusal(f"{name}:{port} is a mail host that is not listed by name.")
                    await self._mail.refuse(guest, name, port)
                else:
                    await self._pass_out(guest, name, port)
            except OSError as error:
                self._refuse(reset, str(error))

    async def _pass_out(self, guest: socket.socket, name: str, port: int) -> None:
        await self.is_open.wait()
        task = asyncio.current_task()
        assert task
        target = self._targets[task] = _Target(name, port, self._policy.secrets_for(name, port))
        try:
            if not self._policy.admit(name, port):
                raise OSError(f"{name}:{port} is not on the machine's list.")
            if target.secrets:
                connect = partial(self._connect, name, port)
                return await Injection(self._policy, self._limit, name, port, connect).serve(guest)
            opening = await self._check(guest, name, port)
            with await self._connect(name, port) as upstream:
                self._policy.note_reached(name)
                await asyncio.get_running_loop().sock_sendall(upstream, opening)
                await relay(guest, upstream)
        finally:
            del self._targets[task]

    async def _dial_back(self, port: int) -> socket.socket:
        if self.dial is None:
            raise OSError("The machine is still starting.")
        return await self.dial(port)

    def _name_of(self, dialled: IPv4Address) -> str:
        fake = self.addresses
        name = fake.name_of(dialled) if dialled in fake.network else str(dialled)
        if name is None:
            raise OSError(f"{dialled} stands for no name. Look the name up again.")
        return name

    async def _check(self, guest: socket.socket, name: str, port: int) -> bytes:
        """Refuse an SNI or Host name that is not allowed, and return the bytes read to find it."""
        if self._policy.unrestricted or port not in _SHARED_PORTS:
            return b""
        opening, names = await read_host_names(guest, self._limit)
        for other in (each.lower().removesuffix(".") for each in names):
            if not (dns.HOST_NAME.fullmatch(other) and self._policy.admit(other, port)):
                raise OSError(f"It dialled {name}, but asked it for {other[:100]!r}.")
        return opening

    async def _connect(self, name: str, port: int) -> socket.socket:
        """Resolve the name, and connect to the first permitted address that answers.

        The connection goes to the very address that was checked, so DNS cannot change in between.
        """
        addresses = await self._resolver.resolve(name)
        allow_private = self._policy.allow_private
        problem = None
        for address in addresses:
            if permits(address, port, own=host.owns(address), allow_private=allow_private):
                try:
                    return await _open(address, port)
                except OSError as error:
                    problem = f"does not answer: {str(error) or 'timed out'}"
        if problem is None:
            self._policy.note_private(name)
            problem = "is not public. To allow it, add it to egress.allow_private."
        raise OSError(f"{name}:{port} ({addresses[0]}) {problem}")

    def _refuse(self, reset: Callable[[], object], reason: str) -> None:
        reset()
        self._log_refusal(reason)

    def _log_refusal(self, reason: str) -> None:
        if (now := asyncio.get_running_loop().time()) >= self._quiet_until:
            self._quiet_until = now + LOG_SECONDS
            log.warning("egress refused", extra={"machine": self.machine, "reason": reason})


def _outdated(then: list[SecretRule], now: list[SecretRule]) -> bool:
    """Whether a connection must end because its host's secrets have changed.

    That holds for a WebSocket that an old value opened, and for a relay that now needs a secret.
    """
    return any(each not in now for each in then) if then else bool(now)


async def _open(address: IPv4Address, port: int) -> socket.socket:
    with ExitStack() as on_failure:
        upstream = on_failure.enter_context(socket.socket())
        upstream.setblocking(False)
        async with asyncio.timeout(CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(upstream, (str(address), port))
        on_failure.pop_all()
    return upstream
