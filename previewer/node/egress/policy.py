"""Where a guest may connect."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network

from previewer.config.settings import PrivateRange
from previewer.protocol import MAX_HOSTS, EgressRules

_ONLY_LOOKS_PUBLIC = (
    IPv4Network("168.63.129.16/32"),  # Azure's host services
    IPv4Network("192.0.0.0/24"),  # protocol assignments, which older Pythons call global
    IPv4Network("224.0.0.0/4"),  # multicast
)


class Policy:
    """A machine's rules, and which hosts it has asked for."""

    def __init__(self, rules: EgressRules, allow_private: Sequence[PrivateRange]) -> None:
        self.rules = rules
        self.allow_private = allow_private
        self.reached: list[str] = []
        self.blocked: list[str] = []

    @property
    def unrestricted(self) -> bool:
        return "*" in self.rules.allow

    def allows(self, host: str, port: int | None = None) -> bool:
        """Without a port: whether it may be reached on any."""
        for entry in self.rules.allow:
            pattern, _, only_port = entry.partition(":")
            if fnmatchcase(host, pattern) and (not (only_port and port) or int(only_port) == port):
                return True
        return False

    def admit(self, host: str, port: int | None = None) -> bool:
        """Like `allows`, and a refusal is remembered."""
        if not (allowed := self.allows(host, port)):
            _remember(self.blocked, host)
        return allowed

    def note_reached(self, host: str) -> None:
        _remember(self.reached, host)


def _remember(hosts: list[str], host: str) -> None:
    if host not in hosts and len(hosts) < MAX_HOSTS:
        hosts.append(host)


def permits(
    address: IPv4Address, port: int, *, own: bool, allow_private: Sequence[PrivateRange]
) -> bool:
    """`own` says that the address is one of the host's."""
    if any(address in allowed.network and port in allowed.ports for allowed in allow_private):
        return True
    public = address.is_global and not any(address in each for each in _ONLY_LOOKS_PUBLIC)
    return public and not own
