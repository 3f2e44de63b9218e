"""The tables in which migration tools and frameworks keep their own books. They hold no data."""

import re

from .database import Table

_NAMES = re.compile(
    r"(.*\.)?_*("
    r"(django|schema|prisma|knex|drizzle|mikro_orm|sqlx|diesel_schema|seaql|payload)_migrations"
    r"|pgmigrations|knex_migrations_lock|kysely_migration(_lock)?|sequelizemeta|typeorm_metadata"
    r"|alembic_version|ar_internal_metadata|flyway_schema_history|databasechangelog(lock)?"
    r"|goose_db_version|efmigrationshistory|doctrine_migration_versions|atlas_schema_revisions"
    r"|yoyo_(migration|log|version|lock)|aerich|django_content_type|auth_permission"
    r"|sqlite_(sequence|stat\d))",
    re.IGNORECASE,
)
# Many tools use this name, and so may an app. Besides an id and a name, a tool's has only these.
_COMMON_NAME = re.compile(r"(.*\.)?_*migrations", re.IGNORECASE)
_COLUMNS = re.compile(
    r"(migration|file)_?(id|name)?|version|batch|timestamp|hash|checksum|dirty|up|down"
    r"|(run|applied|executed|created|updated)_?(at|on)?",
    re.IGNORECASE,
)


def is_bookkeeping(table: Table) -> bool:
    if _COMMON_NAME.fullmatch(table["name"]):
        names = {each["name"] for each in table["columns"]} - {"id", "name"}
        return bool(names) and all(map(_COLUMNS.fullmatch, names))
    return bool(_NAMES.fullmatch(table["name"]))
