"""A machine's network: a namespace with one link to the guest, and no uplink.

The namespace has no name. Only the hypervisor and the node's descriptors keep it alive.
"""

import asyncio
import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from previewer.node.programs import run

# Every machine has the same addresses, so a clone's addresses and neighbour cache stay right.
GATEWAY = "10.0.2.2"
GUEST = "10.0.2.15"
PREFIX = 24
GATEWAY_MAC = "52:54:00:00:00:02"
GUEST_MAC = "52:54:00:00:00:0f"
GUEST_LINK = "eth0"
DNS_PORT = 5300
PROXY_PORT = 3128

_TAP = "tap0"
_CLONE_NEWNET = 0x40000000
_TUNSETIFF = 0x400454CA
_TAP_FLAGS = 0x0002 | 0x1000 | 0x4000  # IFF_TAP, IFF_NO_PI, IFF_VNET_HDR
_libc = ctypes.CDLL(None, use_errno=True)

# The namespace's own loopback stays down, so 127.0.0.1 can mean the guest's.
_LINKS = f"""
link set {_TAP} address {GATEWAY_MAC} addrgenmode none
address add {GATEWAY}/{PREFIX} dev {_TAP}
link set {_TAP} up
neighbour add {GUEST} lladdr {GUEST_MAC} dev {_TAP}
route add 127.0.0.1/32 via {GUEST}
"""
_FIREWALL = f"""
table inet previewer {{
    chain prerouting {{
        type nat hook prerouting priority dstnat
        meta nfproto ipv4 udp dport 53 redirect to :{DNS_PORT}
        meta nfproto ipv4 meta l4proto tcp redirect to :{PROXY_PORT}
    }}
    chain input {{
        type filter hook input priority filter; policy drop
        ct state established,related accept
        ct status dnat accept
    }}
    chain forward {{
        type filter hook forward priority filter; policy drop
    }}
}}
"""


class Network:
    def __init__(self, namespace: BinaryIO) -> None:
        self._namespace = namespace

    @classmethod
    def create(cls) -> "Network":
        with _restoring_namespace():
            _checked(_libc.unshare(_CLONE_NEWNET))
            return cls(_current_namespace())

    @classmethod
    def of_process(cls, pid: int) -> "Network":
        return cls(Path(f"/proc/{pid}/ns/net").open("rb"))

    def close(self) -> None:
        self._namespace.close()

    @property
    def number(self) -> int:
        """A number for the namespace that is unique among the host's live ones."""
        return os.fstat(self._namespace.fileno()).st_ino % 2**24

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Move this thread into the namespace for the block, which must never await.

        Sockets and child processes that are made in the block stay in the namespace.
        """
        with _restoring_namespace():
            _checked(_libc.setns(self._namespace.fileno(), _CLONE_NEWNET))
            yield

    def open_socket(
        self, family: int = socket.AF_INET, type: int = socket.SOCK_STREAM
    ) -> socket.socket:
        with self.entered():
            made = socket.socket(family, type)
        made.setblocking(False)
        return made

    def open_tap(self) -> BinaryIO:
        """Open the tap, which is the guest's end of the link and lasts while someone holds it."""
        with self.entered(), ExitStack() as on_failure:
            tap = on_failure.enter_context(Path("/dev/net/tun").open("r+b", buffering=0))
            fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", _TAP.encode(), _TAP_FLAGS))
            on_failure.pop_all()
        return tap

    def add_veth(self) -> None:
        """Make the link a veth pair, whose end GUEST_LINK is for a container to take."""
        peer = ("peer", "name", GUEST_LINK, "address", GUEST_MAC)
        with self.entered():
            run("ip", "link", "add", _TAP, "type", "veth", *peer)

    def configure(self) -> None:
        """Bring up the node's end of the link. Call it before the guest runs."""
        with self.entered():
            Path(f"/proc/sys/net/ipv4/conf/{_TAP}/route_localnet").write_text("1")
            run("nft", "--file", "-", stdin=_FIREWALL)
            run("ip", "-batch", "-", stdin=_LINKS)

    async def dial(self, port: int) -> socket.socket:
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(self.open_socket())
            await asyncio.get_running_loop().sock_connect(connection, ("127.0.0.1", port))
            on_failure.pop_all()
        return connection


def _current_namespace() -> BinaryIO:
    return Path("/proc/thread-self/ns/net").open("rb")


@contextmanager
def _restoring_namespace() -> Iterator[None]:
    with _current_namespace() as home:
        try:
            yield
        finally:
            _checked(_libc.setns(home.fileno(), _CLONE_NEWNET))


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "network namespace")
