"""Choosing an app's services, and pointing its variables at them."""

import re
from collections.abc import Mapping

from previewer.cli.init.app import App, Database
from previewer.cli.init.draft import Draft
from previewer.cli.init.variables import Variable
from previewer.common.guest import MAILPIT_PORT, SELF_HOST

DATABASE_ADDRESS = "${PREVIEW_DB_HOST}:${PREVIEW_DB_PORT}/${PREVIEW_DB_NAME}"
DATABASE_LOGIN = "${PREVIEW_DB_USER}:${PREVIEW_DB_PASSWORD}"
DATABASE_PART = re.compile(
    r"(?:\w+_)?(?:DB|DATABASE|POSTGRES(?:QL)?|PG|MYSQL|MARIADB|SQL)_?(?:(?P<HOST>HOST(?:NAME)?|SERVER)"
    r"|(?P<PORT>PORT)|(?P<NAME>NAME|DB|DATABASE)|(?P<USER>USER(?:NAME)?)|(?P<PASSWORD>PASS(?:WORD)?))"
)

_ENGINE = re.compile(
    r"(\w+_)?(DATABASE|DB|SQL)(_(UR[LI]|CLIENT|CONNECTION|ENGINE|DIALECT|TYPE|DRIVER))?"
)
_ENGINES: dict[Database, str] = {
    "sqlite": "sqlite|^file:",
    "postgres": "postg|^pg(sql)?$",
    "mariadb": "mysql|mariadb",
}
_SERVER_URL = re.compile(r"((?:jdbc:)?(?:postgres|mysql|mariadb)[\w+]*)://")
_MAIL = r"(\w+_)?(SMTP|E?MAIL(ER)?)_"
_S3 = r"(\w+_)?(S3|MINIO|AWS)_(\w+_)?"
_GIVEN = {
    "postgres": "DATABASE_URL",
    "mariadb": "DATABASE_URL",
    "redis": "REDIS_URL",
    "mail": "SMTP_(HOST|PORT)",
    "s3": "AWS_(ENDPOINT_URL|ACCESS_KEY_ID|SECRET_ACCESS_KEY|(DEFAULT_)?REGION)|S3_BUCKET",
}
# For each service, the values of the variables that the patterns name. An empty one is left out.
_VALUES = {
    "redis": {
        r"(\w+_)?REDIS_HOST": "127.0.0.1",
        r"(\w+_)?REDIS_PORT": "6379",
        r"REDIS_URL|(\w+_)?REDIS_PASS(WORD)?": "",
    },
    "mail": {
        _GIVEN["mail"]: "",
        f"{_MAIL}(HOST|SERVER)": SELF_HOST,
        f"{_MAIL}(HOST_)?(USER(NAME)?|PASS(WORD)?)": "preview",
    },
    "s3": {
        _GIVEN["s3"]: "",
        f"{_S3}(ENDPOINT(_URL)?|URL)": "${PREVIEW_URL_S3}",
        f"{_S3}(SECRET(_ACCESS)?(_KEY)?|ROOT_PASSWORD)": "${PREVIEW_S3_SECRET_KEY}",
        f"{_S3}(ACCESS_KEY(_ID)?|KEY(_ID)?|ROOT_USER)": "${PREVIEW_S3_ACCESS_KEY}",
        f"{_S3}BUCKET(_NAME)?": "${PREVIEW_S3_BUCKET}",
        f"{_S3}REGION(_NAME)?": "${PREVIEW_S3_REGION}",
    },
}


def add(draft: Draft, app: App, declared: Mapping[str, Variable]) -> Database | None:
    """Add the app's services to the draft, and return its database server. SQLite needs none."""
    if app.databases is None:
        return None
    if "redis" in app.services and is_switched_off("REDIS_URL", declared):
        draft.services = [each for each in draft.services if each != "redis"]
    hosts = (name for name in declared if re.fullmatch(f"{_MAIL}(HOST|SERVER)", name))
    if "mail" not in draft.services and any(not is_switched_off(n, declared) for n in hosts):
        draft.services.append("mail")
    wanted = _database(app, declared)
    if wanted is None or wanted == "sqlite":
        return None
    present = [each.partition("=")[0] for each in draft.services]
    if other := next((each for each in _ENGINES if each in present and each != wanted), None):
        draft.gaps.append(f"Give {app.folder.name} its {wanted}: $DATABASE_URL is {other}'s.")
        return None
    if wanted not in present:
        version = app.postgres_version if wanted == "postgres" else None
        draft.services.insert(0, f"{wanted}={version}" if version else wanted)
    return wanted


def is_switched_off(name: str, declared: Mapping[str, Variable]) -> bool:
    """Whether a switch turns the variable off, as MAIL_ENABLED=false does MAIL_PASSWORD."""
    group = name.partition("_")[0]
    switches = (
        declared.get(each) for each in (f"{group}_ENABLED", f"USE_{group}", f"ENABLE_{group}")
    )
    return any(each and each.example.lower() in ("false", "0", "no", "off") for each in switches)


def is_given(draft: Draft, name: str) -> bool:
    """Whether one of the services sets the variable in the machine."""
    present = (each.partition("=")[0] for each in draft.services)
    return any(re.fullmatch(_GIVEN[each], name) for each in present if each in _GIVEN)


def value(draft: Draft, app: App, database: Database | None, variable: Variable) -> str | None:
    """Return the value of a variable that is about a service, and None for any other."""
    name, example = variable.name, variable.example
    if (known := _database_value(app, database, variable)) is not None:
        return known
    if "mail" in draft.services and re.match("smtps?://", example):
        return f"smtp://{SELF_HOST}:{MAILPIT_PORT}"
    for service in draft.services:
        for pattern, known in _VALUES.get(service, {}).items():
            if re.fullmatch(pattern, name):
                return known
    if "redis" in draft.services and (url := re.match(r"rediss?://[^/]*(/\d+)?", example)):
        return f"redis://127.0.0.1:6379{url[1] or '/0'}"
    if "mail" in draft.services and re.fullmatch(f"{_MAIL}PORT", name):
        return example if example in ("465", "587") else str(MAILPIT_PORT)
    return None


def _database(app: App, declared: Mapping[str, Variable]) -> Database | None:
    """Return the first database that the settings name and that the app has a driver for."""
    stated = [
        *filter(None, map(_engine, app.variables.values())),
        *app.stated_databases,
        *filter(None, map(_engine, declared.values())),
    ]
    own = app.databases or []
    if any(DATABASE_PART.fullmatch(n) and "HOST" in n and e.example for n, e in declared.items()):
        stated += [each for each in (*own, *(app.drivers or ())) if each != "sqlite"]
    usable = [each for each in stated if app.drivers is None or each in (*app.drivers, *own)]
    return next(iter([*usable, *own, *stated]), None)


def _engine(variable: Variable) -> Database | None:
    if _ENGINE.fullmatch(variable.name) or _SERVER_URL.match(variable.example):
        for database, pattern in _ENGINES.items():
            if re.search(pattern, variable.example.partition("//")[0], re.IGNORECASE):
                return database
    return None


def _database_value(app: App, database: Database | None, variable: Variable) -> str | None:
    name, named = variable.name, _engine(variable)
    if not database:
        is_unused = named not in (None, "sqlite") or DATABASE_PART.fullmatch(name)
        return "" if app.databases and is_unused else None
    url = _SERVER_URL.match(variable.example)
    usual = "postgresql" if database == "postgres" else "mysql"
    if url or name == "DATABASE_URL" or (named and re.search("UR[LI]$", name)):
        scheme = url[1] if url and named == database else usual
        if scheme.startswith("jdbc:"):
            return f"{scheme}://{DATABASE_ADDRESS}"
        # An app may test for the very scheme that its Compose file runs it with.
        is_usual = scheme == usual or (scheme.isalpha() and name not in app.variables)
        is_usual &= name == "DATABASE_URL"
        return "" if is_usual else f"{scheme}://{DATABASE_LOGIN}@{DATABASE_ADDRESS}"
    if name.endswith("ENGINE") and name in app.needs and not variable.example:
        return f"django.db.backends.{usual}"
    if named and named != database:
        if variable.example.startswith("django."):
            return f"django.db.backends.{usual}"
        if database == "postgres":
            return "pgsql" if app.kind.startswith("Laravel") else "postgres"
        return "mysql2" if name.endswith("CLIENT") else usual
    return None
