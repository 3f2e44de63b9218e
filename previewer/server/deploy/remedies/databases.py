"""A missing service, database, extension or table."""

import re

from previewer.common.config.services import PORTS
from previewer.common.guest import IMAGE_POSTGRES
from previewer.server.deploy.remedies.causes import LOCAL, Causes, Circumstances, subject
from previewer.server.deploy.remedies.packages import add_package

_SERVICES = {str(port): service for service, port in PORTS.items()}
_OWN_SERVERS = {
    "postgres": r"\bpg_ctl|\bpostgres +-D",
    "mariadb": r"\b(?:mysqld|mariadbd)(?:\b|_safe)",
    "redis": r"\b(?:redis|valkey)-server\b",
}

causes = Causes()


@causes.add(
    rf"(?:ECONNREFUSED|dial tcp|Error \d+ connecting to) \[?{LOCAL}\]?:({'|'.join(_SERVICES)})\b",
    rf"[Cc]onnection to server at \"{LOCAL}\".{{0,20}}, port ({'|'.join(_SERVICES)}) failed",
    rf"Connection to {LOCAL}:({'|'.join(_SERVICES)}) refused",
    lasting=True,
)
def _no_service(match: re.Match[str], given: Circumstances) -> str | None:
    service = _SERVICES[subject(match)]
    ports = (each.port for each in given.project.processes.values())
    # The project may run that server itself, and an app may be up before it.
    if service in _OWN_SERVERS and re.search(_OWN_SERVERS[service], given.commands):
        return None
    if PORTS[service] in ports or {service, "docker"} & given.services:
        return None
    return f'Add "{service}" to machine.services.'


@causes.add(r'^(?:pg_restore: .*|psql:\S+:\d+: )ERROR: +role "[^"]+" does not exist')
def _dump_with_roles(_: re.Match[str], given: Circumstances) -> str | None:
    if any("load-dump" in each.run for each in given.project.steps.values()):
        return None
    return "The SQL names a role of another server. `load-dump` loads a dump without its roles."


@causes.add(
    r'password authentication failed|FATAL: +(?:role|database) "\w+" does not exist',
    r'^error: database "\w+" does not exist|Access denied for user .*\(using password',
    # A dump may connect to the database that it came from, and an app to a server elsewhere.
    unless=rf'\\connect|pg_restore|server at "(?!{LOCAL}")',
)
def _other_database(_: re.Match[str], given: Circumstances) -> str | None:
    if "PREVIEW_DB_NAME" not in given.variables:
        return None
    if (url := given.project.env.get("DATABASE_URL")) and "${" not in url:
        return "DATABASE_URL in [env] takes the place of the service's own. Remove it."
    return "Point the app at $DATABASE_URL, or in [env] at ${PREVIEW_DB_NAME} and its relatives."


@causes.add(
    r'extension "(postgis)\w*" is not available',
    r'could not open extension control file "\S*/(postgis)\w*\.control"',
    lasting=True,
)
def _no_postgis(_: re.Match[str], given: Circumstances) -> str | None:
    machine, package = given.project.machine, f"postgresql-{IMAGE_POSTGRES}-postgis-3"
    # Without the service, or with Docker, the server that lacks it may be another.
    if machine.postgres_version is None or "docker" in machine.services:
        return None
    if machine.postgres_version == IMAGE_POSTGRES:
        return add_package(package, given)
    return (
        f'PostGIS needs plain "postgres" in machine.services, and "{package}" in machine.packages.'
    )


@causes.add("Cannot open database because the directory does not exist")
def _no_database_folder(_: re.Match[str], __: Circumstances) -> str:
    return "SQLite's folder must exist, and git keeps no empty one. Make it in a step, with mkdir."


@causes.add(r'no such table: \w+|relation "[\w.]+" does not exist|Table \S+ doesn\'t exist')
def _no_tables(_: re.Match[str], given: Circumstances) -> str | None:
    # A step of any name may make tables, and so may the command of a process.
    if re.search(r"(?i)migrat|alembic|\bdb[ :]\w|schema|dump|\.sql\b", given.commands):
        return None
    return "Add a step called migrate, with the command that creates the app's tables."
