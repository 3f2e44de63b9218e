"""Secrets that would lead an app away from its services, or to an outside database. Pure."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from previewer.common.config.project import MAIL, Project
from previewer.common.config.services import DATABASES, PORTS, POSTGRES, S3, service_variables
from previewer.server.deploy.bucket import BUCKET_ADDRESS
from previewer.server.deploy.database_hosts import database_hosts
from previewer.server.model import Secret, own_origin
from previewer.server.runloop.deadline import DeployFailed

# PostgreSQL's clients take from these whatever a URL leaves out. The second kind leads nowhere by
# itself, as with the password of a server that a step copies data from.
_LIBPQ_PLACE = ("PGHOST", "PGHOSTADDR", "PGSERVICE")
_LIBPQ_LOGIN = ("PGPORT", "PGDATABASE", "PGUSER", "PGPASSWORD", "PGSSLMODE")
_LOOPBACK = r"(?:127\.0\.0\.1|localhost)"
_LOOPBACK_URL = re.compile(rf"[\w+:]+://(?:[^/]*@)?{_LOOPBACK}(?:[:/]|$)")


@dataclass(frozen=True)
class Addresses:
    """The names of the variables that would lead the app out of its machine."""

    # Secrets that are withheld: for a service's sake, or because their database is not listed.
    unused: list[str]
    unlisted: list[str]
    # Variables that the app does get.
    outside_databases: list[str]

    @property
    def withheld(self) -> list[str]:
        return [*self.unused, *self.unlisted]

    def notes(self) -> Iterator[str]:
        for name in self.unused:
            yield (
                f"The repository's secret {name} was not used, because a service in the machine "
                "provides that setting. To use an outside one, take the service out of "
                "machine.services."
            )
        yield from self._unlisted_notes()
        for name in self.outside_databases:
            yield (
                f"The variable {name} names a database outside the machine. No checkpoint, "
                "rollback, reset or comparison covers that database."
            )

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """Name the withheld addresses in a failure, since the app's own words would not."""
        try:
            yield
        except DeployFailed as error:
            error.hint = " ".join(filter(None, (error.hint, *self._unlisted_notes()))) or None
            raise

    def _unlisted_notes(self) -> Iterator[str]:
        for name in self.unlisted:
            yield (
                f"The repository's secret {name} was not used, because it looks like the address "
                "of a database outside the machine. If previews may migrate and change that "
                'database, list its host, as in egress.allow = ["*", "db.example.com"].'
            )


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
    owner_id: str, allowed: Iterable[str], secrets: Iterable[Secret], values: Mapping[str, str]
) -> list[str]:
    """Return the names of the repository's secrets that lead to a database which nobody has listed.

    Such a secret often comes from production's `.env`, and every pull request would migrate that
    database. A wildcard does not count: `*.amazonaws.com` is usually meant for a bucket.
    """
    listed = {each.partition(":")[0] for each in allowed}
    shared = {each.name for each in secrets if each.origin != own_origin(owner_id)}
    return sorted(
        name for name in shared & {*values} if database_hosts(name, values[name]) - listed
    )


def outside_databases(variables: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that look like the address of a database elsewhere."""
    return sorted(name for name, value in variables.items() if database_hosts(name, value))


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
