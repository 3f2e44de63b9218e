"""Finding a machine's databases: among its services, in its containers, and in its files."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from .client import output_of
from .database import Database, Unreadable
from .mariadb import MariaDB
from .postgres import Postgres

MAX_FILES = 200_000
# These hold other people's code, and tools' own databases.
_PASSED_OVER = re.compile(
    r"node_modules|site-packages|vendor|__pycache__|\.(git|venv|npm|pnpm-store|yarn|bun|nx|turbo)"
    r"|.*[._]cache|\.coverage.*|pnpm"
)
# The system's own folders, and those of the services, which are read through their servers.
_SYSTEM = re.compile(
    r"/(bin|boot|dev|etc|lib\w*|proc|run|sbin|sys|tmp|usr|opt/(languages|previewer)"
    r"|var/(cache|log|tmp|lib/(apt|dpkg|containerd|garage|mailpit|mysql|postgresql|redis"
    r"|docker/(?!volumes$)[^/]+)))"
)
_VOLUMES = "/var/lib/docker/"
# The first bytes of databases that are single files, and the files that mark a server's folder.
_SQLITE, _DUCKDB, _H2 = b"SQLite format 3\0", b"DUCK", b"H:2,"
# A container's layer has only changed files, so it lacks `PG_VERSION` if its image has the data.
_SERVER_FILES = {"PG_VERSION", "pg_control", "ibdata1"}
# An app's image can be named after anything, so a database's is known by a port that it declares.
_POSTGRES = re.compile("postgres|postgis|pgvector|timescale|paradedb|pgvecto")
_MARIADB = re.compile("mariadb|mysql|percona")
# Those of PostgreSQL, MySQL, SQL Server, Oracle, Firebird, CockroachDB, ClickHouse and YugabyteDB.
_SQL_PORTS = re.compile(r"\b(5432|3306|1433|1521|3050|26257|8123|5433)/tcp")
_OTHER_SQL = re.compile(r"(^|/)(mssql|azure-sql-edge|oracle-(xe|free)|db2|tidb|questdb|crate)(/|$)")
# These declare a database's port, and hold no data.
_POOLS = re.compile("pgbouncer|pgpool|pgcat|proxysql|maxscale")
# A database's image is also used for jobs, such as loading a seed. A shell may start the server.
_JOBS = {"sh", "bash", "psql", "pg_restore", "pg_dump", "createdb", "mysql", "mariadb"}
_STARTS_SERVER = re.compile(r"entrypoint|mysqld\b|mariadbd\b|pg_ctl|exec postgres")
_OTHER_STORES = re.compile("mongo|redis|valkey|elasticsearch|opensearch|cassandra|neo4j|couch")
_LAUNCHERS = re.compile(r"(ba|da)?sh|busybox|(docker|dumb)-init|tini\S*|su|sudo|runuser")
_SERVERS = {"postgres", "mariadbd", "mysqld"}
_POSTGRES_LOGIN = 'PGPASSWORD=${POSTGRES_PASSWORD:-$POSTGRESQL_PASSWORD} exec "$@"'


class Found:
    def __init__(self) -> None:
        self.databases: list[Database] = []
        # The stores that are no SQL databases, and the engine and name of each unread database.
        self.skipped: list[str] = []
        self.unread: list[tuple[str, str]] = []
        # The folders that containers have mounted: those that are known as databases, and others.
        self.served: list[str] = []
        self.mounted: list[str] = []

    def add(self, engine: str, name: str, databases: Callable[[], list[Database]]) -> None:
        try:
            self.databases += databases()
        except Unreadable:
            self.unread.append((engine, name))


def discover(services: Sequence[str], folders: Sequence[str]) -> Found:
    """Files in the first folder are named from there."""
    found = Found()
    found.skipped += [each for each in ("redis", "s3") if each in services]
    if "postgres" in services:
        found.add("postgres", "postgres", lambda: Postgres.all([], "preview"))
    if "mariadb" in services:
        login = ["env", "MARIADB_USER=preview", "MARIADB_PASSWORD=preview"]
        found.add("mariadb", "mariadb", lambda: MariaDB.all(login))
    if "docker" in services and (ids := output_of(["docker", "ps", "--all", "--quiet"]).split()):
        for container in json.loads(output_of(["docker", "inspect", *ids])):
            _add_container(found, container)
    for count, file in enumerate(each for folder in folders for each in _files(folder, folders)):
        if count == MAX_FILES:
            found.unread.append(("sqlite", f"whatever is past the first {MAX_FILES:,} files"))
            break
        name = os.fsencode(file.path).decode(errors="replace").removeprefix(f"{folders[0]}/")
        _add_file(found, file, name)
    return found


def _add_container(found: Found, container: dict[str, Any]) -> None:
    config, id = container["Config"], container["Id"]
    name = (config["Labels"] or {}).get("com.docker.compose.service", container["Name"][1:])
    variables = dict(each.partition("=")[::2] for each in config["Env"] or ())
    image = re.sub(r"(:[^/]*|@.*)$", "", config["Image"])
    programs = [each.rpartition("/")[2] for each in (container["Path"], *container["Args"][:1])]
    leading, beside = _running_programs(container["State"]["Pid"])
    programs += leading
    marks, ports = " ".join([image, *programs]), " ".join(config.get("ExposedPorts") or ())
    place = ["docker", "exec", "--interactive", id]

    def started(databases: Callable[[], list[Database]]) -> list[Database]:
        output_of(["docker", "start", id])
        return databases()

    mounts = container.get("Mounts") or ()
    folders = [each["Source"] for each in mounts if each.get("Source")]
    if _POOLS.search(image) or _is_finished_job(container, programs):
        marks = ports = ""
    owned = found.served
    # An app's own image can be named after its database, and declares no port of that.
    if "postgres" in programs or (_POSTGRES.search(marks) and "5432/" in ports):
        named = (variables.get(each) for each in ("POSTGRES_USER", "POSTGRESQL_USERNAME"))
        user = next(filter(None, named), "postgres")
        login = [*place, "sh", "-c", _POSTGRES_LOGIN, "-"]
        found.add("postgres", name, lambda: started(lambda: Postgres.all(login, user, f"{name}/")))
    elif {"mariadbd", "mysqld"} & {*programs} or (_MARIADB.search(marks) and "3306/" in ports):
        found.add("mariadb", name, lambda: started(lambda: MariaDB.all(place, f"{name}/")))
    elif _SQL_PORTS.search(ports) or _OTHER_SQL.search(image):
        found.unread.append(("other", name))
    else:
        owned, has_volume = found.mounted, any(each["Type"] == "volume" for each in mounts)
        # A layer lacks its image's files and ends with its container, so it cannot be compared.
        layer = (container["GraphDriver"]["Data"] or {}).get("UpperDir")
        own = list(islice(_files(layer, ()), MAX_FILES)) if layer else []
        is_unseen = has_volume or not layer or len(own) == MAX_FILES
        if not _SERVERS.isdisjoint(beside):
            # Its neighbours could write while it is read, and cannot be ended without it.
            owned = found.served
            found.unread.append(("other", name))
        elif any(each.name in _SERVER_FILES for each in own):
            found.unread.append(("other", name))
        elif _OTHER_STORES.search(image):
            found.skipped.append(name)
        elif is_unseen or any(map(_engine_of, own)):
            found.skipped.append(f"{name}'s other files")
        # It may write while its database is read.
        with suppress(Unreadable):
            output_of(["docker", "kill", id])
    owned.extend(folders)


def _running_programs(pid: int) -> tuple[list[str], list[str]]:
    """Return the names of the program that a container is for, and of those that it has started.

    The first list also has the inits and start-up scripts that lead to that program.
    """
    if not pid:
        return [], []
    names, children = dict[int, str](), defaultdict[int, list[int]](list)
    for each in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        with suppress(OSError), open(f"/proc/{each}/stat", "rb") as stat:  # noqa: PTH123
            name, _, fields = os.fsdecode(stat.read()).partition("(")[2].rpartition(")")
            names[each] = name
            children[int(fields.split()[1])].append(each)
    line = [pid] if pid in names else []
    while line and len(children[line[-1]]) == 1 and _is_launcher(line[-1]):
        line += children[line[-1]]
    others = list(children[line[-1]]) if line else []
    for each in others:
        others += children[each]
    return [names[each] for each in line], [names[each] for each in others]


def _is_launcher(pid: int) -> bool:
    # A script's process has the script's name, and only its file shows that it is a shell.
    return bool(_LAUNCHERS.fullmatch(os.path.realpath(f"/proc/{pid}/exe").rpartition("/")[2]))


def _is_finished_job(container: dict[str, Any], programs: Sequence[str]) -> bool:
    """Whether starting the container would run a client again, which could change the data."""
    is_stopped = not container["State"]["Running"]
    is_job = bool(_JOBS.intersection(programs))
    return is_stopped and is_job and not _STARTS_SERVER.search(" ".join(container["Args"]))


def _files(folder: str, roots: Sequence[str]) -> Iterator[os.DirEntry[str]]:
    """Yield a folder's files, but not those of another root, which has its own turn."""
    pending = [folder]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as listing:
            entries = [each for each in listing if not _PASSED_OVER.fullmatch(each.name)]
            yield from (each for each in entries if each.is_file(follow_symlinks=False))
            # A server's folder holds thousands of files, and none of another kind.
            if _SERVER_FILES.isdisjoint(each.name for each in entries):
                folders = (each.path for each in entries if each.is_dir(follow_symlinks=False))
                pending += (
                    each for each in folders if not (each in roots or _SYSTEM.fullmatch(each))
                )


def _add_file(found: Found, file: os.DirEntry[str], name: str) -> None:
    if file.name in _SERVER_FILES:
        # A volume that no container mounts is left over, and no migration reaches it.
        is_used = not file.path.startswith(_VOLUMES) or _is_within(file.path, found.mounted)
        if is_used and not _is_within(file.path, found.served):
            found.unread.append(("other", name.rpartition("/")[0]))
    elif (engine := _engine_of(file)) == "sqlite":
        # Its library is slow to load under emulation.
        from .sqlite import SQLite

        found.databases.append(SQLite(file.path, name, file.stat().st_size))
    elif engine:
        found.unread.append((engine, name))


def _is_within(path: str, folders: Sequence[str]) -> bool:
    # Names do not tell, since a container's folder may be a link to another, or a mount of it.
    while len(path := os.path.dirname(path)) > 1:  # noqa: PTH120
        for folder in folders:
            with suppress(OSError):
                if os.path.samefile(path, folder):  # noqa: PTH121
                    return True
    return False


def _engine_of(file: os.DirEntry[str]) -> str | None:
    """Return the engine of a database that is a single file, or None for any other file."""
    with suppress(OSError):
        if (size := file.stat().st_size) and size % 512 == 0:
            with open(file, "rb") as opened:  # noqa: PTH123, since pathlib is slow to import
                start = opened.read(len(_SQLITE))
            if start == _SQLITE:
                return "sqlite"
            if start[8:12] == _DUCKDB or start.startswith(_H2):
                return "other"
    return None
