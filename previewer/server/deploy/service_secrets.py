"""Secrets that would lead an app away from its services, or to an outside database. Pure."""

import re
from collections.abc import Iterable, Mapping

from previewer.common.config.project import MAIL, Project
from previewer.common.config.services import DATABASES, PORTS, POSTGRES, S3, service_variables
from previewer.common.guest import SELF_HOST
from previewer.server import policy
from previewer.server.deploy.bucket import BUCKET_ADDRESS
from previewer.server.model import Secret, Workload, own_origin

# PostgreSQL's clients take from these whatever a URL leaves out. The second kind leads nowhere by
# itself, as with the password of a server that a step copies data from.
_LIBPQ_PLACE = ("PGHOST", "PGHOSTADDR", "PGSERVICE")
_LIBPQ_LOGIN = ("PGPORT", "PGDATABASE", "PGUSER", "PGPASSWORD", "PGSSLMODE")
_LOOPBACK = r"(?:127\.0\.0\.1|localhost)"
_LOOPBACK_URL = re.compile(rf"[\w+:]+://(?:[^/]*@)?{_LOOPBACK}(?:[:/]|$)")
_ENGINES = "postgres|mysql|mariadb|mongo|mssql|sqlserver|libsql|cockroach"
_DATABASE_URL = re.compile(rf"(?:jdbc:)?(?:{_ENGINES})[\w+]*://", re.IGNORECASE)
_DATABASE_NAME = re.compile(
    rf"(?:^|_)(?:db|database|pg|(?:{_ENGINES})[a-z]*)_?(?:host(?:name|addr)?|server|ur[il]|dsn)$",
    re.IGNORECASE,
)
_FILE = re.compile(r"(?:jdbc:)?(?:sqlite|file|h2)[\w+]*:|[./]|:memory:|[\w./-]+\.(?:db|sqlite3?)$")
# Where an address has its host: as libpq's parameter, as Go's driver has it, in a URL, or alone.
_HOSTS = [
    re.compile(each, re.IGNORECASE)
    for each in (
        r"\b(?:host|server)=([^\s&;,:]*)",
        r"@tcp\(([^:)]*)",
        r"://(?:[^/]*@)?([^:/?;]*)",
        r"([^:]*)",
    )
]


def unused_secrets(
    owner_id: str, project: Project, secrets: Iterable[Secret], values: Mapping[str, str]
) -> list[str]:
    """Return the names of the repository's secrets that give way to a service's variables.

    A preview's own secret does not give way, since someone has chosen it for that preview. Nor does
    one whose value, in `values`, is a URL of the machine itself, where the app's data may be.
    """
    reserved, own = _service_names(project), own_origin(owner_id)
    names = {each.name for each in secrets if each.name in reserved and each.origin != own}
    names = {name for name in names if not _LOOPBACK_URL.match(values.get(name, ""))}
    if names.isdisjoint(("DATABASE_URL", *_LIBPQ_PLACE)):
        names -= set(_LIBPQ_LOGIN)
    return sorted(names)


def unlisted_databases(
    owner: Workload, project: Project, secrets: Iterable[Secret], values: Mapping[str, str]
) -> list[str]:
    """Return the names of the repository's secrets that lead to a database which nobody has listed.

    Such a secret often comes from production's `.env`, and every pull request would migrate that
    database. So its host must be in the owner's egress list, and "*" does not count.
    """
    allowed = project.egress.allow if owner.egress_override is None else owner.egress_override
    listed = {each.partition(":")[0] for each in allowed or ()} - {*policy.PUBLIC}
    shared = {each.name for each in secrets if each.origin != own_origin(owner.id)}
    return [
        name
        for name in outside_databases(values)
        if name in shared and not policy.is_within(_host(values[name]), listed)
    ]


def outside_databases(variables: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that look like the address of a database elsewhere."""
    return sorted(
        name
        for name, value in variables.items()
        if (_DATABASE_URL.match(value) or _DATABASE_NAME.search(name)) and _is_outside(value)
    )


def _is_outside(address: str) -> bool:
    """Whether the address names another host. One with no dot is a container's, or a service's."""
    if _FILE.match(address):
        return False
    host = _host(address)
    is_own = host.startswith(("127.", "/", "$")) or host in ("0.0.0.0", SELF_HOST)
    return "." in host and not is_own


def _host(address: str) -> str:
    return next(found[1] for each in _HOSTS if (found := each.search(address))).strip().lower()


def _service_names(project: Project) -> set[str]:
    """Return the variables by which the app finds its services, with those that [env] sets."""
    # Mail is captured whatever its host, and a provider's port and TLS setting belong together.
    services = [each for each in project.machine.service_names if each in PORTS and each != MAIL]
    names = set(service_variables(services))
    names.update((*_LIBPQ_PLACE, *_LIBPQ_LOGIN) if POSTGRES in services else ())
    names.update(BUCKET_ADDRESS if S3 in services else ())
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
