"""Whether an app answers as it will for a reviewer: through the node, with its public Host."""

import http.client
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from previewer.config.project import Project
from previewer.config.settings import Settings
from previewer.errors import Unavailable
from previewer.machines.backend import Backend
from previewer.model import EMPTY_ORIGIN, Owner
from previewer.names import process_label, scheme_for
from previewer.runloop.deadline import Deadline, DeployFailed

ANSWER_SECONDS = 60
# A closed port costs the guest one packet; a failing request costs it a whole page.
CLOSED_PAUSE, FAILING_PAUSE = 0.02, 0.5
# How frameworks refuse a host name that is not on their list.
HOST_REFUSALS = {400, 403, 421}


@dataclass(frozen=True)
class Probe:
    port: int
    path: str
    headers: dict[str, str]
    # A project that names a path expects success there. Without one, any sane answer will do.
    strict: bool

    def fault(self, status: int) -> str | None:
        if status < 400 or (not self.strict and status < 500 and status not in HOST_REFUSALS):
            return None
        fault = f"GET {self.path} answered {status}."
        if status in HOST_REFUSALS:
            fault += (
                f" The app may be refusing the host name {self.headers['Host']}: allow"
                ' $PREVIEW_HOST in its settings, or give its process host_header = "localhost".'
            )
        return fault


def await_health(
    settings: Settings,
    backend: Backend,
    owner: Owner,
    project: Project,
    deadline: Deadline,
    pause: Callable[[float], None] = time.sleep,
) -> None:
    """`pause` passes the time between attempts, and may raise to end the wait."""
    for name, process in project.processes.items():
        if not process.port or owner.origin == EMPTY_ORIGIN:
            continue
        host = settings.preview_host(process_label(owner.name, project, name), owner.isolated)
        headers = {
            "Host": process.host_header or host,
            "X-Forwarded-Host": process.host_header or host,
            "X-Forwarded-Proto": scheme_for(process.host_header, urlsplit(settings.url).scheme),
            "User-Agent": "previewer-health",
            "Connection": "close",
        }
        path = process.health or f"{process.path or ''}/"
        probe = Probe(process.port, path, headers, strict=process.health is not None)
        patience = deadline.within(
            process.health_timeout,
            f"Waiting for the process {name}",
            f"If it is only slow, raise processes.{name}.health_timeout.",
        )
        _await_probe(backend, owner.id, probe, patience, pause)


def _await_probe(
    backend: Backend, machine: str, probe: Probe, deadline: Deadline, pause: Callable[[float], None]
) -> None:
    fault: str | None = None
    while True:
        try:
            stream = backend.dial(machine, probe.port)
        except Unavailable:
            fault, wait = f"Nothing listens on port {probe.port}.", CLOSED_PAUSE
        else:
            fault, wait = _ask(stream, probe, deadline), FAILING_PAUSE
            if fault is None:
                return
        pause(wait)
        try:
            deadline.check()
        except DeployFailed as late:
            raise DeployFailed(f"{late.message} {fault}", late.hint) from None


def _ask(stream: socket.socket, probe: Probe, deadline: Deadline) -> str | None:
    # A socket's timeout is for each read, which an app that trickles its answer would never reach.
    seconds = min(ANSWER_SECONDS, max(1, deadline.at - time.monotonic()))
    hang_up = threading.Timer(seconds, _shut_down, [stream])
    connection = http.client.HTTPConnection("guest")
    connection.sock = stream
    stream.settimeout(None)
    with closing(connection):
        hang_up.start()
        try:
            connection.request("GET", quote(probe.path, safe="/?&=%+:,;@"), headers=probe.headers)
            with connection.getresponse() as response:
                return probe.fault(response.status)
        except (OSError, http.client.HTTPException):
            return f"Port {probe.port} is open, but GET {probe.path} got no HTTP answer."
        finally:
            hang_up.cancel()


def _shut_down(stream: socket.socket) -> None:
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)
