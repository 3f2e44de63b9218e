"""A first mask file, from a schema's names and types. What is in doubt is left to fill in. Pure."""

import re
from collections.abc import Mapping

import tomlkit

from previewer.common.terminal import plain
from previewer.server.dumps.plan import misfit_of
from previewer.server.dumps.rules import EMPTY, KEEP, NULL, TO_DO, Rule
from previewer.server.dumps.schema import Column, Reference, Schema, Table
from previewer.server.source.migrations.names import words_of

HEADER = f"""\
# Replace each "{TO_DO}" with a rule, and read every other line: the rules were guessed from names.
# previewer's docs/reference/masking.md lists the rules.
"""
PASSWORD = Rule("password", "preview")
# The tables in which frameworks record their migrations and their models.
_BOOKKEEPING = re.compile(
    r"(_*(django|schema|prisma|knex|sqlx|diesel_schema|typeorm)_)?migrations(_lock)?|alembic_version"
    r"|ar_internal_metadata|flyway_schema_history|sequelize_meta|doctrine_migration_versions"
    r"|goose_db_version|django_content_type|auth_permission|ef_migrations_history"
)
_PASSING = re.compile(r"(.*_)?(sessions?|password_resets?|password_reset_tokens|failed_jobs)")
# Each is matched against a name's words, joined by underscores. The first that fits counts.
_BY_NAME = (
    (r"(encrypted_|hashed_)?(password|passwd|pwd)(_hash|_digest)?", PASSWORD),
    (r"(.*_)?e_?mail(_address)?", Rule("email")),
    (r"(.*_)?(first|given|fore|middle)_?name", Rule("first_name")),
    (r"(.*_)?(last|family|sur|maiden)_?name", Rule("last_name")),
    (r"user_?name|login|nick_?name|handle|screen_name", Rule("username")),
    (r"(full|display|real|legal|customer|contact|author|billing|shipping)_?name", Rule("name")),
    (r"(.*_)?(phone|telephone|mobile|fax|tel)(_number|_no)?", Rule("phone")),
    (r"(.*_)?(ip|ip_address|remote_addr|remote_ip)", Rule("ip")),
    (r"(.*_)?(street|address_line|street_address)", Rule("street")),
    (r"((billing|shipping|postal|home)_)?address", Rule("address")),
    (r"(.*_)?(city|town)", Rule("city")),
    (r"(.*_)?(zip|zip_?code|post_?code|postal_code)", Rule("postcode")),
    (r"company|company_name|employer|organi[sz]ation", Rule("company")),
    (r".*(birth|born|dob\b).*", Rule("date")),
    (
        r"(.*_)?(token|secret|(api|access|private)_key|totp|salt|otp|ssn|iban|passport|tax_id|vat|card_number)",
        Rule("token"),
    ),
    (r"(.*_)?(website|homepage|avatar_url)", Rule("url")),
    (r"(.*_)?(notes?|comments?|bio|biography|description|body|message|about)", Rule("text")),
    (r"(.*_)?(lat|latitude|lon|lng|longitude|salary|income|wage)", Rule("number")),
)
_HARMLESS = {
    "integer": r"(.*_)?(id|pk|count|position|order|rank|version|priority|attempts"
    r"|status|type|limit|level|size)",
    "uuid": r"(.*_)?(id|pk|uuid|guid)",
    "timestamp": r".*(created|updated|modified|deleted|inserted|published|expire|joined).*"
    r"|(last|next)_.*",
    "boolean": r".*",
    "enum": r"(.*_)?(status|state|type|kind|role|visibility|priority|level)",
}
_SENSITIVE = re.compile(
    "gender|sex|relig|ethnic|race|health|disabil|pregnan|diagnos|marit|married|smok|politic|crim"
    "|hiv|birth|death|national|passport|tax|ssn|social|card|token|secret|session"
)


def suggest_rules(schema: Schema) -> str:
    """Return a mask file with a line for each column."""
    tables = {each.name: each for each in schema.tables}
    referred = {link.table for each in schema.tables for link in each.references}
    emptied = [n for n in tables if _PASSING.fullmatch(_table_words(n)) and n not in referred]
    lines = [HEADER, "[tables]", *(f'{_key(name)} = "{EMPTY}"' for name in emptied)]
    for table in (each for each in schema.tables if each.name not in emptied):
        lines += ["", f"[tables.{_key(table.name)}]"]
        for column in table.columns:
            rule = _follow(tables, table, column)
            written = f'{{ password = "{rule.value}" }}' if rule == PASSWORD else f'"{rule.name}"'
            note = f"  # {_note(column)}" if rule.name == TO_DO else ""
            lines.append(f"{_key(column.name)} = {written}{note}")
    return "\n".join([*lines, ""])


def _follow(tables: Mapping[str, Table], table: Table, column: Column) -> Rule:
    """Return the rule of the column that this one refers to in the end, or else its own."""
    seen = set()
    while (table.name, column.name) not in seen:
        seen.add((table.name, column.name))
        if link := _reference(tables, table, column):
            table, name = tables[link.table], link.to[link.columns.index(column.name)]
            column = next(each for each in table.columns if each.name == name)
    return _guess(table, column)


def _reference(tables: Mapping[str, Table], table: Table, column: Column) -> Reference | None:
    links = (each for each in table.references if each.table in tables)
    return next((each for each in links if column.name in each.columns), None)


def _guess(table: Table, column: Column) -> Rule:
    name = _words(column.name)
    if column.generated or _BOOKKEEPING.fullmatch(_table_words(table.name)):
        return Rule(KEEP)
    for pattern, rule in _BY_NAME:
        if re.fullmatch(pattern, name):
            return Rule(TO_DO) if misfit_of(column, rule, unique=bool(column.unique)) else rule
    if column.type == "tsvector" and column.nullable:
        # It holds the words of other columns.
        return Rule(NULL)
    is_harmless = column.kind in _HARMLESS and re.fullmatch(_HARMLESS[column.kind], name)
    return Rule(KEEP if is_harmless and not _SENSITIVE.search(name) else TO_DO)


def _note(column: Column) -> str:
    size = f"({column.length})" if column.length and column.length < 65535 else ""
    marks = [*["not null"] * (not column.nullable), *["unique"] * bool(column.unique)]
    return ", ".join([" ".join(plain(column.type).split()) + size, *marks])


def _words(name: str) -> str:
    return "_".join(words_of(name))


def _table_words(name: str) -> str:
    return _words(name.rpartition(".")[2])


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()
