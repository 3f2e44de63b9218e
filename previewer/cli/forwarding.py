"""A port of a machine on this computer's loopback, by way of OpenSSH."""

import socket
import subprocess
import time
from collections.abc import Sequence

from previewer.cli.client import Client
from previewer.cli.openssh import command_line, host
from previewer.cli.output import say
from previewer.common.config.services import PORTS, connection_string
from previewer.common.errors import Conflict, Invalid, Unavailable

# The most failures in a row. A connection that lasts for STEADY_SECONDS begins the count anew.
ATTEMPTS = 5
STEADY_SECONDS = 10


def parse_ports(text: str) -> tuple[int | None, int]:
    """Parse `[LOCAL:]PORT` into the local and the remote port. PORT may be a service's name."""
    local, _, remote = text.strip().lower().rpartition(":")
    remote = str(PORTS.get(remote, remote))
    numbers = (local or "1", remote)
    if not all(each.isdecimal() and len(each) < 20 and 0 < int(each) < 65536 for each in numbers):
        raise Invalid(
            f"{text[:80]!r} is not a port.",
            f"Write it as 5432 or 15432:5432, or name a service: {', '.join(PORTS)}.",
        )
    return int(local) if local else None, int(remote)


def choose_port(asked: int | None, remote: int) -> int:
    """Return the local port: the one asked for, else the remote's number, else any free one."""
    try:
        with socket.create_server(("127.0.0.1", remote if asked is None else asked)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        if asked is None:
            return choose_port(0, remote)
        hint = "Choose another, or leave it out."
        raise Conflict(f"The local port {asked} cannot be used: {error}.", hint) from error


def address_of(services: Sequence[str], local: int, remote: int) -> str:
    """Return the connection string of the service at the remote port, or the local address."""
    service = next((each for each in services if PORTS.get(each) == remote), None)
    return connection_string(service, local) if service else f"127.0.0.1:{local}"


def forward(client: Client, name: str, local: int, remote: int, address: str) -> None:
    """Forward the port until interrupted, connecting again after a deploy or a restore."""
    failures, announced = 0, False
    while failures < ATTEMPTS:
        line = command_line(
            *("ssh", "-T", "-oExitOnForwardFailure=yes", f"-L127.0.0.1:{local}:127.0.0.1:{remote}"),
            # The command starts once the port is open, and ends with this process.
            *(host(client, name), "echo && exec cat"),
        )
        with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ssh:
            assert ssh.stdout
            if ssh.stdout.read(1):
                say(f"Forwarding the local port {local} to port {remote} of {name}, until Ctrl-C.")
                if not announced:
                    print(address, flush=True)
                announced = True
            opened = time.monotonic()
            ssh.wait()
        failures = failures + 1 if time.monotonic() - opened < STEADY_SECONDS else 0
        time.sleep(failures)
    raise Unavailable(
        f"The connection to {name} failed {ATTEMPTS} times.", "`previewer show` gives its state."
    )
