"""Routing from a request's host name and path to a port in a guest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from previewer.common.config.addresses import DEFAULT_PORTS
from previewer.common.config.settings import Settings
from previewer.common.names import SEPARATOR, VIEW_SEPARATOR, scheme_for
from previewer.common.protocol import Route, Site


@dataclass(frozen=True)
class Address:
    """A preview's address, as the client named it in a request."""

    # All that comes before the domain: `shop`, `shop--api`, or a tenant's `acme.shop`.
    label: str
    scheme: str
    # The Host header as it was sent, and its name alone in lower case.
    host: str
    hostname: str
    port: str

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def domain(self) -> str:
        return self.hostname[len(self.label) + 1 :]

    @property
    def is_tenant(self) -> bool:
        return "." in self.label

    @property
    def is_view(self) -> bool:
        return VIEW_SEPARATOR in self.own_label

    @property
    def own_label(self) -> str:
        """The label without a tenant's part."""
        return self.label.rpartition(".")[2]

    @property
    def name(self) -> str:
        """The name of the preview. A view's address has none."""
        return "" if self.is_view else self.own_label.partition(SEPARATOR)[0]

    def with_label(self, label: str) -> "Address":
        """Return the address of another host under the same domain."""
        size = len(self.label)
        host, hostname = label + self.host[size:], label + self.hostname[size:]
        return Address(label, self.scheme, host, hostname, self.port)

    def as_seen_with(self, host_header: str) -> "Address":
        """Return the address that an app sees when its Host header is replaced with this one."""
        scheme, url = scheme_for(host_header, self.scheme), urlsplit(f"//{host_header}")
        port = url.netloc.rpartition("]")[2].partition(":")[2] or str(DEFAULT_PORTS[scheme])
        return Address(self.label, scheme, host_header, url.hostname or "", port)


class Hosts:
    """A matcher that tells the host names of previews from all others."""

    def __init__(self, scheme: str, port: int, domains: Iterable[str], server: str = "") -> None:
        self._scheme, self._port, self._server = scheme, str(port), server
        # The shortest label wins, since one domain may lie inside the other.
        self._pattern = re.compile(
            rf"(((?:[\w-]+\.)*?[\w-]+)\.(?:{'|'.join(map(re.escape, domains))}))\.?(?::(\d*))?",
            re.ASCII | re.IGNORECASE,
        )

    @classmethod
    def of_server(cls, settings: Settings) -> "Hosts":
        server = (urlsplit(settings.url).hostname or "").rstrip(".")
        return cls(*scheme_and_port(settings), map(settings.domain, (False, True)), server)

    def find(self, host: str) -> Address | None:
        match = self._pattern.fullmatch(host)
        if match is None or (hostname := match[1].lower()) == self._server:
            return None
        return Address(match[2].lower(), self._scheme, host, hostname, match[3] or self._port)


def find_route(site: Site, address: Address, target: str) -> Route | None:
    label, path = address.own_label, target.partition("?")[0] + "/"
    if address.is_tenant and not (site.subdomains and label == site.name):
        return None
    for route in site.routes:
        if route.label == label and (not route.prefix or path.startswith(route.prefix + "/")):
            # The app tells its tenants apart by their host names.
            return route.model_copy(update={"host_header": None}) if address.is_tenant else route
    return None


def origin_of(site: Site, label: str) -> str:
    port = "" if site.port == DEFAULT_PORTS[site.scheme] else f":{site.port}"
    return f"{site.scheme}://{label}.{site.domain}{port}"


def scheme_and_port(settings: Settings) -> tuple[Literal["http", "https"], int]:
    url = urlsplit(settings.url)
    return "https" if url.scheme == "https" else "http", url.port or DEFAULT_PORTS[url.scheme]
