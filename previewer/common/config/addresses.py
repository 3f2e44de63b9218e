"""Addresses in the server's configuration: where it listens, its URLs, what guests may reach."""

import re
from ipaddress import IPv4Network, ip_address
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from previewer.common.config.document import Section, matching
from previewer.common.config.mirrors import shareable

DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = r"(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])"
_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"


def _port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 1 <= int(text) <= 65535:
        raise ValueError("must have a port from 1 to 65535")
    return int(text)


def _check_listen(address: str) -> str:
    host, _, port = address.strip().rpartition(":")
    if not re.fullmatch(_HOST, host):
        raise ValueError('must be a host and a port, such as "127.0.0.1:8080" or "[::]:8080"')
    return f"{host}:{_port(port)}"


def _normalise_url(url: str) -> str:
    """Spell a URL as a browser would, so that it compares equal to Host and Origin headers."""
    match = re.fullmatch(rf"((?i:https?))://({_HOST})(?::([0-9]+))?(/[\w./~-]*)?", url.strip())
    if not match:
        raise ValueError('must be a URL that starts with "https://" or "http://", with no query')
    scheme, host, path = match[1].lower(), match[2].lower(), (match[4] or "").rstrip("/")
    if match[3] and (port := _port(match[3])) != DEFAULT_PORTS[scheme]:
        host += f":{port}"
    return f"{scheme}://{host}{path}"


def _check_mirror(url: str) -> str:
    """Keep a mirror's URL as it is written, since an index may need its last slash."""
    if not (shared := shareable(url)) or not shared.isprintable() or urlsplit(shared).port == 0:
        raise ValueError(
            'must be a URL that starts with "https://" or "http://", with no login or query'
        )
    return shared


def _without_path(url: str) -> str:
    if urlsplit(url).path:
        raise ValueError("must have no path; give previewer a host name of its own")
    return url


Listen = Annotated[str, AfterValidator(_check_listen)]
Url = Annotated[str, AfterValidator(_normalise_url)]
MirrorUrl = Annotated[str, AfterValidator(_check_mirror)]
Origin = Annotated[Url, AfterValidator(_without_path)]
Domain = Annotated[
    str,
    # A name has 253 characters at most, and a preview's label takes up to 64 of them.
    StringConstraints(strip_whitespace=True, to_lower=True, max_length=189),
    matching(
        rf"({_LABEL}\.)*(?![0-9]+\Z){_LABEL}",
        'must be a domain with no scheme, port or "*.", such as "previews.example.com"',
    ),
]


class PrivateRange(Section):
    """Written as "192.0.2.10", "192.0.2.0/24" or "192.0.2.0/24:5432"."""

    network: IPv4Network = Field(description="The addresses that guests may reach.")
    ports: frozenset[Annotated[int, Field(ge=1, le=65535)]] = Field(
        frozenset({80, 443}), description="The TCP ports that they may reach there."
    )

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: object) -> object:
        if isinstance(value, dict | PrivateRange):
            return value
        address, colon, port = str(value).strip().partition(":")
        try:
            network = IPv4Network(address)
        except ValueError:
            raise ValueError(
                "must be an IPv4 address, or a network with no host bits set, and an optional "
                'port, such as "192.0.2.10" or "192.0.2.0/24:5432"'
            ) from None
        return {"network": network, "ports": {_port(port)}} if colon else {"network": network}


def is_local(domain: str) -> bool:
    """Whether the domain is `localhost` or lies under it."""
    return domain.rpartition(".")[2] == "localhost"


def is_loopback(host: str) -> bool:
    """Whether this name or address leads only to the computer that uses it."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return is_local(host)
