"""From a request's host name and path to a port in a guest."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from previewer.config.project import Project
from previewer.config.settings import Settings
from previewer.names import process_label, scheme_for


@dataclass(frozen=True)
class Address:
    """Where the client believes that it is."""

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
        return self.hostname.partition(".")[2]

    def as_seen_with(self, host_header: str) -> "Address":
        scheme, url = scheme_for(host_header, self.scheme), urlsplit(f"//{host_header}")
        port = url.netloc.rpartition("]")[2].partition(":")[2] or (
            "443" if scheme == "https" else "80"
        )
        return Address(self.label, scheme, host_header, url.hostname or "", port)


class Hosts:
    """Tells the host names of previews from all others."""

    def __init__(self, settings: Settings) -> None:
        url = urlsplit(settings.url)
        self._scheme = url.scheme
        self._port = str(url.port or (443 if url.scheme == "https" else 80))
        self._server = (url.hostname or "").rstrip(".")
        domains = "|".join(re.escape(settings.domain(isolated)) for isolated in (False, True))
        self._pattern = re.compile(
            rf"(([\w-]+)\.(?:{domains}))\.?(?::(\d*))?",
            re.ASCII | re.IGNORECASE,
        )

    def find(self, host: str) -> Address | None:
        match = self._pattern.fullmatch(host)
        if match is None or (hostname := match[1].lower()) == self._server:
            return None
        return Address(match[2].lower(), self._scheme, host, hostname, match[3] or self._port)


@dataclass(frozen=True)
class Route:
    label: str
    prefix: str
    port: int
    host_header: str | None


def routes_of(name: str, project: Project) -> list[Route]:
    """Every port that the project declares and no other, longest prefix first."""
    routes = [
        Route(
            label=process_label(name, project, key),
            prefix="" if key == project.main_process else (process.path or "").rstrip("/"),
            port=process.port,
            host_header=process.host_header,
        )
        for key, process in project.processes.items()
        if process.port
    ]
    return sorted(routes, key=lambda route: -len(route.prefix))


def find_route(routes: list[Route], label: str, target: str) -> Route | None:
    path = target.partition("?")[0] + "/"
    for route in routes:
        if route.label == label and (not route.prefix or path.startswith(route.prefix + "/")):
            return route
    return None
