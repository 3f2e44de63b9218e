"""Layouts of migrations, risky operations and conversions, as the server's code judges them."""

from previewer.server.model.comparison import CONVERSIONS
from previewer.server.source.migrations.layouts import find_migrations
from previewer.server.source.migrations.risks import read_migration, scripts
from scripts.reference.tables import table

PATHS = {
    "Django": "shop/migrations/0001_initial.py",
    "Alembic": "alembic/versions/1975ea83b712_orders.py",
    "Flask-Migrate": "migrations/versions/1975ea83b712_orders.py",
    "Rails": "db/migrate/20240101120000_orders.rb",
    "Prisma": "prisma/migrations/20240101120000_init/migration.sql",
    "Flyway": "sql/V1_2__orders.sql",
    "Knex, Sequelize, TypeORM": "migrations/20240101120000_orders.js",
    "Laravel": "database/migrations/2024_01_01_120000_orders.php",
    "Ecto": "priv/repo/migrations/20240101120000_orders.exs",
    "golang-migrate": "db/000001_orders.up.sql",
    "dbmate, goose, sqlx, Supabase, Atlas": "migrations/20240101120000_orders.sql",
    "Diesel": "migrations/2024-01-01-120000_orders/up.sql",
    "Drizzle": "drizzle/0000_orders.sql",
    "Flyway's repeatable files": "sql/R__views.sql",
    "Graphile Migrate": "migrations/current.sql",
    "SQL without a number": "migrations/functions.sql",
    "A schema's dump": "migrations/schema.sql",
    "A file that only undoes": "db/000001_orders.down.sql",
    "A test's migration": "tests/migrations/0001_initial.py",
    "A dependency's migration": "vendor/shop/migrations/0001_initial.py",
}
STATEMENTS = (
    "DROP TABLE orders",
    "ALTER TABLE users DROP COLUMN phone",
    "ALTER TABLE users RENAME COLUMN name TO title",
    "ALTER TABLE users ALTER COLUMN age TYPE smallint",
    "TRUNCATE orders",
    "UPDATE users SET phone = NULL",
    "DELETE FROM orders",
    "DROP INDEX orders_by_date",
)


def blocks():
    yield "## Layouts\n"
    yield (
        "A change to either kind of migration gets a checkpoint. A *versioned* one is applied "
        "once, so editing it rewinds the data. A *repeatable* one is meant to be edited.\n"
    )
    rows = ((tool, f"`{path}`", _kind(path)) for tool, path in PATHS.items())
    yield table(("Tool or file", "Example, in any folder", "Counts as"), *rows)
    yield "## Risky operations\n"
    suffixes = ", ".join(f"`{each}`" for each in (".sql", ".py", *scripts.LANGUAGES))
    yield (
        "The comment lists these, and the calls that do the same in a framework's migrations. "
        f"Only the forward direction is read, in files that end in {suffixes}.\n"
    )
    yield table(("Statement", "Is listed as"), *((f"`{each}`", _risk(each)) for each in STATEMENTS))
    yield "## Conversions\n"
    rows = ((f"`{name}`", words[0].upper() + words[1:]) for name, words in CONVERSIONS.items())
    yield table(("`diff` says", "The column"), *rows)


def _kind(path):
    found = find_migrations({path: "id"}, None)
    return "Versioned" if found.versioned else "Repeatable" if found.repeatable else "No migration"


def _risk(statement):
    risks = read_migration("migration.sql", f"{statement};".encode()).risks
    return f"{risks[0].kind.capitalize()}: {risks[0].detail}" if risks else "Nothing"
