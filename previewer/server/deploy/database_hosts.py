"""The outside hosts of a variable that looks like a database's address. Pure."""

import re

from previewer.common.guest import SELF_HOST

_ENGINES = "postgres|mysql|mariadb|mongo|mssql|sqlserver|oracle|libsql|cockroach"
# A word for a database, and later one for a place, as in DB_WRITE_HOST, PGHOST or RDS_HOSTNAME.
_NAME = re.compile(
    rf"(?:^|_)(?:db|database|pg|rds|sql|typeorm|(?:{_ENGINES})[a-z]*)(?:\w*_)?"
    r"(?:host(?:s|name|addr)?|server|ur[il]|dsn|addr(?:ess)?|endpoint|connection(?:_?string)?)(?:_|$)",
    re.IGNORECASE,
)
# These are a database's under any name: a URL, Go's form, and libpq's or .NET's.
_VALUE = re.compile(
    rf"^(?:jdbc:)?(?:{_ENGINES})[\w+]*:(?://|thin:)|@tcp\("
    r"|(?:^|[\s;])(?:dbname|database|initial catalog) ?="
)
_FILE = re.compile(r"^(?:jdbc:)?(?:sqlite|file|h2)[\w+]*:|^[\w./-]+\.(?:db|duckdb|sqlite3?)$")
# Where hosts stand: in a parameter, in Go's form, after a login or a scheme, or alone.
_PLACES = [
    re.compile(each)
    for each in (
        r"\b(?:host|hostaddr|server|data source) ?= ?(?:tcp:)?([^\s&;]*)",
        r"@tcp\(([^)]*)",
        r"(?:@|//)([^@/?;\s]*)(?:[/?;]|$)",
        r"^([^/]*)$",
    )
]
# A name with no dot is a container's, or a service's. A port or an instance may follow.
_HOST = re.compile(r"([\w-]+(?:\.[\w-]+)+)\.?(?::\d+(?::\w+)?|\\\w+)?")
_OWN = re.compile(
    rf"127\..*|0\.0\.0\.0|.*\.localhost|host\.docker\.internal|{re.escape(SELF_HOST)}"
)


def database_hosts(name: str, value: str) -> set[str]:
    value = value.strip().lower()
    if _FILE.search(value) or not (_NAME.search(name) or _VALUE.search(value)):
        return set()
    places = (
        each for place in _PLACES for found in place.findall(value) for each in found.split(",")
    )
    hosts = (found[1] for each in places if (found := _HOST.fullmatch(each)))
    return {each for each in hosts if not _OWN.fullmatch(each)}
