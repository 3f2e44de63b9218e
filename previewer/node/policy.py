"""Where a guest may connect."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network

from previewer.config.settings import PrivateRange

_ONLY_LOOKS_PUBLIC = (
    IPv4Network("168.63.129.16/32"),  # Azure's host services
    IPv4Network("192.0.0.0/24"),  # protocol assignments, which older Pythons call global
    IPv4Network("224.0.0.0/4"),  # multicast
)


def permits(
    address: IPv4Address, port: int, *, own: bool, allow_private: Sequence[PrivateRange]
) -> bool:
    """`own` says that the address is one of the host's."""
    if any(address in allowed.network and port in allowed.ports for allowed in allow_private):
        return True
    public = address.is_global and not any(address in each for each in _ONLY_LOOKS_PUBLIC)
    return public and not own
