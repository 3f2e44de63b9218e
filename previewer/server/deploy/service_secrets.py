"""Secrets that would lead an app away from the services in its machine. Pure."""

import re
from collections.abc import Iterable, Mapping

from previewer.common.config.project import MAIL, Project
from previewer.common.config.services import DATABASES, PORTS, POSTGRES, S3, service_variables
from previewer.server.deploy.bucket import BUCKET_ADDRESS
from previewer.server.model import Secret, own_origin

# PostgreSQL's clients take from these whatever a URL leaves out.
_LIBPQ = (
    *("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE"),
    *("PGUSER", "PGPASSWORD", "PGSERVICE", "PGSSLMODE"),
)
_LOOPBACK = r"(?:127\.0\.0\.1|localhost)"
_ENGINES = "postgres|mysql|mariadb|mongo|mssql|sqlserver|libsql|cockroach"
_DATABASE_URL = re.compile(rf"(?:jdbc:)?(?:{_ENGINES})[\w+]*://", re.IGNORECASE)
_DATABASE_NAME = re.compile(
    rf"(?:^|_)(?:db|database|pg|(?:{_ENGINES})[a-z]*)_?(?:host(?:name|addr)?|server|ur[il]|dsn)$",
    re.IGNORECASE,
)
# A file, the machine itself, or a name with no dot, which is a container's.
_INSIDE = re.compile(
    rf"(?:jdbc:)?(?:sqlite|file)|[./]|(?:[\w+:]+://(?:[^/]*@)?)?(?:{_LOOPBACK}|[\w-]*)(?::\d+)?(?:[/?]|$)"
)


def unused_secrets(owner_id: str, project: Project, secrets: Iterable[Secret]) -> list[str]:
    """Return the names of the repository's secrets that give way to a service's variables.

    A preview's own secret does not give way, since someone has chosen it for that preview.
    """
    reserved, own = _service_names(project), own_origin(owner_id)
    return sorted(each.name for each in secrets if each.name in reserved and each.origin != own)


def outside_databases(secrets: Mapping[str, str]) -> list[str]:
    """Return the names of the secrets that look like the address of a database elsewhere."""
    return sorted(
        name
        for name, value in secrets.items()
        if (_DATABASE_URL.match(value) or _DATABASE_NAME.search(name)) and not _INSIDE.match(value)
    )


def _service_names(project: Project) -> set[str]:
    """Return the variables by which the app finds its services, with those that [env] sets."""
    # Mail is captured whatever its host, and a provider's port and TLS setting belong together.
    services = [each for each in project.machine.service_names if each in PORTS and each != MAIL]
    names = set(service_variables(services))
    names.update(_LIBPQ if POSTGRES in services else (), BUCKET_ADDRESS if S3 in services else ())
    for service in services:
        names.update(name for name, value in project.env.items() if _leads_to(service, name, value))
    return names


def _leads_to(service: str, name: str, value: str) -> bool:
    """Whether an entry of [env] has the service's address, or a part of it."""
    port = PORTS[service]
    return bool(
        (service in DATABASES and "${PREVIEW_DB_" in value)
        or (service == S3 and re.search(r"\$\{PREVIEW_(S3_|URL_S3\})", value))
        or re.search(rf"{_LOOPBACK}:{port}\b", value)
        or (service.upper() in name and re.fullmatch(f"{_LOOPBACK}|{port}", value))
    )
