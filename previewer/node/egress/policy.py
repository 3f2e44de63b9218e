"""Where a guest may connect."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network

from previewer.common.certificates import CertificateAuthority
from previewer.common.config.addresses import PrivateRange
from previewer.common.guest import SELF_HOST, SMTP_PORTS
from previewer.common.names import SEPARATOR
from previewer.common.protocol import MAX_HOSTS, EgressRules, NewEgress, SecretRule
from previewer.node.egress.secrets import SecretValues

HTTPS_PORT = 443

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
        self.authority: CertificateAuthority | None = None
        self.secrets = SecretValues()
        # Set once the server has sent this node the authority and the secrets, or a lack of them.
        self.is_told = asyncio.Event()
        self.reached: list[str] = []
        self.blocked: list[str] = []
        self.private: list[str] = []

    @property
    def rules(self) -> EgressRules:
        return self._rules

    @rules.setter
    def rules(self, rules: EgressRules) -> None:
        self._rules = rules
        self._ports: dict[str, set[int | None]] = {}  # by pattern; None stands for any
        for pattern, _, port in (entry.partition(":") for entry in rules.allow):
            self._ports.setdefault(pattern, set()).add(int(port) if port else None)

    def update(self, new: NewEgress) -> None:
        self.rules, self.authority = new.rules, _authority(new.authority)
        self.secrets.load(new.rules.secrets, new.values)
        self.is_told.set()
        if new.forget:
            self.reached, self.blocked, self.private = [], [], []

    def secrets_for(self, host: str, port: int) -> list[SecretRule]:
        entries = {f"{each}:{port}" for each in _patterns(host)}
        entries |= set(_patterns(host)) if port == HTTPS_PORT else set()
        return [each for each in self.rules.secrets if not entries.isdisjoint(each.hosts)]

    @property
    def unrestricted(self) -> bool:
        return None in self._ports.get("*", ())

    def is_own(self, host: str) -> bool:
        """Whether the name leads back to the guest, whatever else it may reach."""
        if (site := self.rules.site) is None or not host.endswith(f".{site.domain}"):
            return host == SELF_HOST
        label = host.removesuffix(f".{site.domain}").rpartition(".")[2]
        return label == site.name or label.startswith(site.name + SEPARATOR)

    def captures(self, port: int) -> bool:
        """Whether a connection to this port goes to the guest's own inbox."""
        return self.rules.captures_mail and port in SMTP_PORTS

    def allows(self, host: str, port: int | None = None) -> bool:
        """Whether the guest may reach the host on this port or, without a port, on any."""
        if port in SMTP_PORTS and {host, f"{host}:{port}"}.isdisjoint(self.rules.mail_hosts):
            return False
        found = (self._ports.get(pattern) for pattern in ("*", *_patterns(host)))
        return any(ports and (not port or not ports.isdisjoint((port, None))) for ports in found)

    def admit(self, host: str, port: int | None = None) -> bool:
        """Whether the guest may reach the host, as in `allows`.

        A refusal is recorded as blocked.
        """
        if not (allowed := self.allows(host, port)):
            _remember(self.blocked, f"{host}:{port}" if port in SMTP_PORTS else host)
        return allowed

    def note_reached(self, host: str) -> None:
        _remember(self.reached, host)

    def note_private(self, host: str) -> None:
        _remember(self.private, host)


@lru_cache(1)
def _authority(pem: str | None) -> CertificateAuthority | None:
    return CertificateAuthority(pem) if pem else None


def _patterns(host: str) -> list[str]:
    return [host, *(f"*{host[at:]}" for at, letter in enumerate(host) if letter == ".")]


def _remember(hosts: list[str], host: str) -> None:
    if host not in hosts and len(hosts) < MAX_HOSTS:
        hosts.append(host)


def permits(
    address: IPv4Address, port: int, *, own: bool, allow_private: Sequence[PrivateRange]
) -> bool:
    """Whether a guest may connect to this address: a public one, or one in `allow_private`.

    `own` says that the address is one of the host's, and so does not count as public.
    """
    if any(address in allowed.network and port in allowed.ports for allowed in allow_private):
        return True
    public = address.is_global and not any(address in each for each in _ONLY_LOOKS_PUBLIC)
    return public and not own
