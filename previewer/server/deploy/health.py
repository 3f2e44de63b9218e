"""Health checks, which ask an app as a reviewer will: through the node, with its public Host."""

import http.client
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from previewer.common.config.project import HEALTH_TIMEOUT, Process, Project
from previewer.common.config.settings import Settings
from previewer.common.errors import Unavailable
from previewer.common.names import process_label, scheme_for
from previewer.common.proxy.routes import Hosts, find_route
from previewer.server.machines.backend import Backend
from previewer.server.machines.launch import Instance
from previewer.server.machines.sites import site_of
from previewer.server.model import EMPTY_ORIGIN
from previewer.server.runloop.deadline import Deadline, DeployFailed

ANSWER_SECONDS = 60
# A closed port costs the guest one packet; a failing request costs it a whole page.
CLOSED_PAUSE, FAILING_PAUSE = 0.02, 0.5
# A fault that has not changed for this long is looked into.
STEADY_SECONDS = 10
HANGUPS = 3
# The statuses with which frameworks refuse a host name that is not on their list.
HOST_REFUSALS = {400, 403, 421}
USUAL_HOSTS = ("localhost", "127.0.0.1")


@dataclass(frozen=True)
class Fault:
    """The reason why one health check failed."""

    message: str
    hint: str | None = None
    closed: bool = False
    status: int | None = None
    # A proxy also answers 403 or 404 while the app behind it starts, so only some refusals last.
    lasting: bool = False


class NoAnswer(DeployFailed):
    """A timeout in which the app did not even answer with an error."""


Pause = Callable[[float], None]
# Takes a process's name and its fault, and returns a failure if waiting cannot cure the fault.
Examine = Callable[[str, Fault], DeployFailed | None]


def await_health(
    settings: Settings,
    backend: Backend,
    machine: Instance,
    project: Project,
    deadline: Deadline,
    pause: Pause = time.sleep,
    examine: Examine = lambda name, fault: None,
) -> None:
    """Wait until each process with a port is healthy.

    `pause` passes the time between attempts, and may raise to end the wait.
    """
    for probe in _probes(settings, backend, machine, project, deadline):
        probe.wait(pause, examine)


def await_answer(
    settings: Settings, backend: Backend, machine: Instance, project: Project, deadline: Deadline
) -> None:
    for probe in _probes(settings, backend, machine, project, deadline):
        probe.retry_hangups()


def status_of(
    settings: Settings,
    backend: Backend,
    machine: Instance,
    project: Project,
    url: str,
    deadline: Deadline,
) -> int | None:
    """Return the status that a visitor with no cookies gets at the URL. None if nothing answers."""
    parts = urlsplit(url)
    address, target = Hosts.of_server(settings).find(parts.netloc), url.partition(parts.netloc)[2]
    site = site_of(settings, machine.owner, project)
    if not (address and (route := find_route(site, address, target))):
        return None
    headers = _headers(route.host_header, parts.netloc, parts.scheme)
    with suppress(Unavailable, OSError, http.client.HTTPException):
        return _get(backend.dial(machine.id, route.port), target, headers, deadline)[0]
    return None


def _headers(host_header: str | None, public_host: str, scheme: str) -> dict[str, str]:
    return {
        "Host": host_header or public_host,
        "X-Forwarded-Host": host_header or public_host,
        "X-Forwarded-Proto": scheme_for(host_header, scheme),
        "User-Agent": "previewer-health",
        "Connection": "close",
    }


def _probes(
    settings: Settings, backend: Backend, machine: Instance, project: Project, deadline: Deadline
) -> Iterator["_Probe"]:
    owner = machine.owner
    for name, process in project.processes.items():
        if not process.port or owner.origin == EMPTY_ORIGIN:
            continue
        host = settings.preview_host(process_label(owner.name, project, name), owner.isolated)
        patience = deadline.within(
            process.health_timeout,
            f"Waiting for the process {name}",
            f"If it is only slow, raise processes.{name}.health_timeout.",
        )
        scheme = urlsplit(settings.url).scheme
        is_alias = bool(process.path) and any(
            other.port == process.port and not other.path for other in project.processes.values()
        )
        yield _Probe(
            backend, machine.id, name, process, process.port, scheme, host, patience, is_alias
        )


@dataclass(frozen=True)
class _Probe:
    backend: Backend
    machine: str
    name: str
    process: Process
    port: int
    scheme: str
    public_host: str
    deadline: Deadline
    # Whether it is only a path to another process's port, which that process's probe also asks.
    is_alias: bool = False

    def wait(self, pause: Pause, examine: Examine) -> None:
        last, since = None, time.monotonic()
        # A project that has raised the timeout knows that its app starts slowly, so it gets all
        # that time.
        fails_early = self.process.health_timeout <= HEALTH_TIMEOUT
        while fault := self._ask(self.process.host_header):
            if fault != last:
                last, since = fault, time.monotonic()
                if fault.status in HOST_REFUSALS:
                    self._try_other_hosts(fault)
            elif fails_early and time.monotonic() - since >= STEADY_SECONDS:
                if fault.lasting:
                    raise DeployFailed(fault.message, fault.hint)
                # The port may have opened, or the fault passed, while it was looked into.
                failure = examine(self.name, fault)
                if failure and self._ask(self.process.host_header) == fault:
                    raise failure
                since = time.monotonic()
            pause(CLOSED_PAUSE if fault.closed else FAILING_PAUSE)
            try:
                self.deadline.check()
            except DeployFailed as late:
                message = f"{late.message} {fault.message}"
                kind = DeployFailed if fault.status else NoAnswer
                raise kind(message, fault.hint or late.hint) from None

    def retry_hangups(self) -> None:
        """Repeat the request a few times, while the app hangs up or answers with a server error.

        That is what a worker does when it is killed in the middle of a request.
        """
        for _ in range(HANGUPS):
            fault = self._ask(self.process.host_header)
            if fault is None or fault.closed or (fault.status or 500) < 500:
                return
            self.deadline.check()

    def _try_other_hosts(self, fault: Fault) -> None:
        own = self.process.host_header
        for other in (each for each in (None, *USUAL_HOSTS) if each != own):
            answer = self._ask(other)
            accepted = answer is None or answer.status not in (None, *HOST_REFUSALS)
            # The first host name is tried again, as the app may just have finished starting.
            if accepted and self._ask(own) == fault:
                key = f"processes.{self.name}.host_header"
                raise DeployFailed(
                    f"{fault.message} The app refuses the host name {own or self.public_host}, "
                    f"and accepts {other or self.public_host}.",
                    f'Set {key} to "{other}".' if other else f"Remove {key}.",
                )

    def _ask(self, host_header: str | None) -> Fault | None:
        try:
            stream = self.backend.dial(self.machine, self.port)
        except Unavailable:
            return Fault(f"Nothing listens on port {self.port}.", closed=True)
        path = self.process.health or f"{self.process.path or ''}/"
        headers = _headers(host_header, self.public_host, self.scheme)
        try:
            return self._judge(path, *_get(stream, path, headers, self.deadline))
        except (OSError, http.client.HTTPException):
            return Fault(
                f"Port {self.port} is open, but GET {path} got no HTTP answer.",
                "It must speak plain HTTP, and in a container it must listen on 0.0.0.0.",
            )

    def _judge(self, path: str, status: int, body: bytes) -> Fault | None:
        """Return the fault in an answer, or None if the answer is healthy.

        A project that names a health path expects success there. Without one, any sane answer does.
        """
        # At the top of an API, 400 and 403 are usual answers to a visitor with no login.
        lenient = self.process.health is None and (self.is_alias or status not in HOST_REFUSALS)
        if status < (500 if lenient else 400):
            return None
        message = f"GET {path} answered {status}."
        if status >= 500:
            return Fault(message, status=status)
        hint = f"Set processes.{self.name}.health to a path that answers a visitor with no login."
        if status not in HOST_REFUSALS:
            return Fault(message, hint, status=status)
        hint = (
            f"It refuses {' and '.join(USUAL_HOSTS)} as well as {self.public_host}. If it has a "
            f"list of host names, add the last to it, or set processes.{self.name}.host_header to "
            f"one on the list. If not, {hint[0].lower()}{hint[1:]}"
        )
        return Fault(message, hint, status=status, lasting=status != 403 or b"host" in body.lower())


def _get(
    stream: socket.socket, path: str, headers: dict[str, str], deadline: Deadline
) -> tuple[int, bytes]:
    """Send a GET request, and return the status and, for a 403, the start of the body."""
    # A socket's timeout is for each read, which an app that trickles its answer would never reach.
    seconds = min(ANSWER_SECONDS, max(1, deadline.at - time.monotonic()))
    hang_up = threading.Timer(seconds, _shut_down, [stream])
    connection = http.client.HTTPConnection("guest")
    connection.sock = stream
    stream.settimeout(None)
    with closing(connection):
        hang_up.start()
        try:
            connection.request("GET", quote(path, safe="/?&=%+:,;@"), headers=headers)
            with connection.getresponse() as response:
                return response.status, response.read1(1024) if response.status == 403 else b""
        finally:
            hang_up.cancel()


def _shut_down(stream: socket.socket) -> None:
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)
