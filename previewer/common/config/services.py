"""The servers that `[machine] services` can name, and how an app finds each.

All but mail and s3 are roles in node/images/playbooks/. Only the machine can reach those, so a
password guards nothing.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from previewer.common.guest import MAILPIT_PORT, S3_PORT, SELF_HOST

POSTGRES, S3 = "postgres", "s3"
OLDEST_POSTGRES = 12
# The name is also the path at which the preview's own host serves the bucket. Its dot and its short
# last part make SDKs put it in the path, since they will not put such a name in the host.
BUCKET = "preview.s3"
BUCKET_PATH = f"/{BUCKET}"


@dataclass(frozen=True)
class Service:
    port: int | None = None
    url: str = "127.0.0.1:{port}"
    url_variable: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)


def _database(port: int, scheme: str) -> Service:
    parts = {
        "PREVIEW_DB_HOST": "127.0.0.1",
        "PREVIEW_DB_PORT": str(port),
        "PREVIEW_DB_NAME": "preview",
        "PREVIEW_DB_USER": "preview",
        "PREVIEW_DB_PASSWORD": "preview",
    }
    url = scheme + "://preview:preview@127.0.0.1:{port}/preview"
    return Service(port, url, "DATABASE_URL", parts)


SERVICES = {
    POSTGRES: _database(5432, "postgresql"),
    "mariadb": _database(3306, "mysql"),
    "redis": Service(6379, "redis://127.0.0.1:{port}/0", "REDIS_URL"),
    "docker": Service(),
    "mail": Service(
        MAILPIT_PORT,
        "smtp://127.0.0.1:{port}",
        # Unlike 127.0.0.1, this name works in containers, and offers TLS.
        variables={"SMTP_HOST": SELF_HOST, "SMTP_PORT": str(MAILPIT_PORT)},
    ),
    # Its variables differ for each preview, so server/deploy/bucket.py makes them.
    S3: Service(S3_PORT, "http://127.0.0.1:{port}"),
}
PORTS = {name: each.port for name, each in SERVICES.items() if each.port}
DATABASES = {name for name, each in SERVICES.items() if each.url_variable == "DATABASE_URL"}


def check_service(entry: str) -> str:
    """Return an entry of `services`, which is a name, or `postgres=` and a major version."""
    name, equals, version = entry.partition("=")
    if name not in SERVICES:
        raise ValueError(f"must be one of {', '.join(SERVICES)}")
    if equals and name != POSTGRES:
        raise ValueError(f'only {POSTGRES} can have a version; write "{name}"')
    if equals and not (re.fullmatch("[1-9][0-9]", version) and int(version) >= OLDEST_POSTGRES):
        raise ValueError(f'needs a major version from {OLDEST_POSTGRES} on, such as "postgres=16"')
    return entry


def connection_string(service: str, port: int) -> str:
    return SERVICES[service].url.format(port=port)


def service_variables(names: Sequence[str]) -> dict[str, str]:
    """Return the services' environment variables. If two set the same one, the first wins."""
    variables: dict[str, str] = {}
    for service in (SERVICES[name] for name in reversed(names)):
        if service.url_variable:
            variables[service.url_variable] = service.url.format(port=service.port)
        variables |= service.variables
    return variables
