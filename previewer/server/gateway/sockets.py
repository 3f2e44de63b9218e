"""The listening sockets. systemd keeps them while the server restarts, so that visitors wait.

The protocol is that of sd_listen_fds(3) and sd_notify(3), for a unit with FileDescriptorStoreMax.
"""

import hashlib
import os
import socket
from collections.abc import Iterable, Sequence
from functools import cache

from previewer.common.config.settings import Settings
from previewer.common.errors import Unavailable

_FIRST_FD = 3


def listening_sockets(settings: Settings) -> list[socket.socket]:
    """Return sockets that listen on the configured address. The caller closes them."""
    name, kept = hashlib.sha256(settings.listen.encode()).hexdigest()[:16], _kept()
    if name not in kept:
        # Visitors go on waiting at an earlier address until this one is known to be free.
        _close(old for old in kept if kept[old][0].getsockname()[1] == settings.listen_port)
        bound = _bind(settings)
        if not tell_systemd(f"FDSTORE=1\nFDNAME={name}", bound):
            return bound
        kept[name] = bound
    _close(kept.keys() - {name})
    return [each.dup() for each in kept[name]]


def close_kept() -> None:
    """Close the sockets that systemd holds, so that visitors are refused and do not wait."""
    _close(_kept())


def _close(names: Iterable[str]) -> None:
    for name in list(names):
        tell_systemd(f"FDSTOREREMOVE=1\nFDNAME={name}")
        for each in _kept().pop(name):
            each.close()


def _bind(settings: Settings) -> list[socket.socket]:
    host, port = settings.listen_host, settings.listen_port
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        return [
            socket.create_server((str(address[0]), port), family=family, backlog=socket.SOMAXCONN)
            for family, address in dict.fromkeys((each[0], each[4]) for each in found)
        ]
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Unavailable(
            f"Cannot listen on {settings.listen}: {reason}.",
            "Stop what is using that address, or set another `listen` in the configuration.",
        ) from error


@cache
def _kept() -> dict[str, list[socket.socket]]:
    """Return the sockets that systemd holds for this service, by name."""
    kept: dict[str, list[socket.socket]] = {}
    if os.environ.get("LISTEN_PID") == str(os.getpid()):
        for number, name in enumerate(os.environ["LISTEN_FDNAMES"].split(":"), _FIRST_FD):
            os.set_inheritable(number, False)
            kept.setdefault(name, []).append(socket.socket(fileno=number))
    return kept


def tell_systemd(message: str, sockets: Sequence[socket.socket] = ()) -> bool:
    """Send systemd a message, and return whether it runs this process with room for sockets."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return False
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.connect(f"\0{address[1:]}" if address.startswith("@") else address)
        socket.send_fds(manager, [message.encode()], [each.fileno() for each in sockets])
    return True
