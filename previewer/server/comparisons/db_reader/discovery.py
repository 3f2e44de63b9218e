"""Finding a machine's databases: among its services, in its containers, and in its files."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .database import Database, Unreadable, lines_of
from .mariadb import MariaDB
from .postgres import Postgres
from .sqlite import MAGIC, SQLite

MAX_FILES = 200_000
# These hold other people's code, and tools' own databases.
_PASSED_OVER = re.compile(
    r"node_modules|site-packages|vendor|__pycache__|\.(git|venv|npm|pnpm-store|yarn|bun|nx|turbo)"
    r"|.*[._]cache|\.coverage.*|pnpm"
)
_OTHER_STORES = re.compile(
    "mongo|redis|valkey|elasticsearch|opensearch|clickhouse|cockroach|mssql|cassandra|neo4j|couch"
)


@dataclass
class Found:
    databases: list[Database] = field(default_factory=list)
    # Stores of other kinds, and the engine and name of each server that did not answer.
    skipped: list[str] = field(default_factory=list)
    silent: list[tuple[str, str]] = field(default_factory=list)

    def add(self, engine: str, name: str, databases: Callable[[], list[Database]]) -> None:
        try:
            self.databases += databases()
        except Unreadable:
            self.silent.append((engine, name))


def discover(services: Sequence[str], folders: Sequence[str]) -> Found:
    """Files in the first folder are named from there."""
    found = Found(skipped=[each for each in ("redis", "s3") if each in services])
    if "postgres" in services:
        found.add("postgres", "postgres", lambda: Postgres.all([], "preview"))
    if "mariadb" in services:
        login = ["env", "MARIADB_USER=preview", "MARIADB_PASSWORD=preview"]
        found.add("mariadb", "mariadb", lambda: MariaDB.all(login))
    if "docker" in services and (ids := lines_of(["docker", "ps", "--all", "--quiet"])):
        for container in json.loads("".join(lines_of(["docker", "inspect", *ids]))):
            _add_container(found, container)
    for count, path in enumerate(_files(folders)):
        if count == MAX_FILES:
            found.silent.append(("sqlite", f"whatever is past the first {MAX_FILES:,} files"))
            break
        if _is_sqlite(path):
            name = os.fsencode(path).decode(errors="replace").removeprefix(f"{folders[0]}/")
            found.databases.append(SQLite(Path(path), name))
    return found


def _add_container(found: Found, container: dict[str, Any]) -> None:
    config, id = container["Config"], container["Id"]
    name = (config["Labels"] or {}).get("com.docker.compose.service", container["Name"][1:])
    variables = dict(each.partition("=")[::2] for each in config["Env"] or ())
    programs = {Path(each).name for each in (container["Path"], *container["Args"][:1])}
    image = config["Image"].rpartition("/")[2].partition(":")[0]
    place = ["docker", "exec", id]

    def started(databases: Callable[[], list[Database]]) -> list[Database]:
        lines_of(["docker", "start", id])
        return databases()

    if "postgres" in programs or image in ("postgres", "postgis", "pgvector", "timescaledb"):
        user = variables.get("POSTGRES_USER", "postgres")
        found.add("postgres", name, lambda: started(lambda: Postgres.all(place, user, f"{name}/")))
    elif programs & {"mariadbd", "mysqld"} or image in ("mariadb", "mysql"):
        found.add("mariadb", name, lambda: started(lambda: MariaDB.all(place, f"{name}/")))
    else:
        found.skipped += [name] if _OTHER_STORES.search(image) else []
        # It may write while its database is read.
        with suppress(Unreadable):
            lines_of(["docker", "kill", id])


def _files(folders: Sequence[str]) -> Iterator[str]:
    for folder in folders:
        for parent, children, names in os.walk(folder):
            children[:] = sorted(each for each in children if not _PASSED_OVER.fullmatch(each))
            yield from (f"{parent}/{each}" for each in names if not _PASSED_OVER.fullmatch(each))


def _is_sqlite(name: str) -> bool:
    with suppress(OSError):
        status = (path := Path(name)).lstat()
        # A pipe or a device has no size.
        if status.st_size and status.st_size % 512 == 0 and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False
