"""The kinds of column: the type of each on each engine, and its random values."""

import json
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

from tests.support.database_servers import ENGINES

_AWKWARD = (
    *(
        "",
        " ",
        "NULL",
        "\\N",
        "it's",
        'say "hi"',
        "a\tb",
        "two\nlines",
        "C:\\new",
        "café",
        "日本語",
    ),
    *("🙂 ok", "trailing ", "007", "1.10", "true", "%_", "a,b;c", "Same", "same", "long " * 60),
)
_GIVEN = ("Ada", "Björn", "Chen", "Dara", "Eve", "Femi", "Gus")
_FAMILY = ("O'Neil", "Müller", "Okafor", "Smith", "Tanaka", "Ruiz")
STATES = ("draft", "open", "closed")


def uuid(random):
    return str(UUID(int=random.getrandbits(128), version=4))


def _moment(random):
    return datetime(2020, 1, 1) + timedelta(seconds=random.randrange(10**8))


def _document(random):
    document = {"z": random.choice(_AWKWARD), "a": [random.randrange(9), None, {"k": 1.5}]}
    return json.dumps(document, ensure_ascii=random.random() < 0.5, indent=random.choice([None, 1]))


# Each kind has a function that draws a value, and then one type or a type for each engine.
KINDS = {
    "note": (lambda random: random.choice(_AWKWARD), "text"),
    "person": (lambda random: f"{random.choice(_GIVEN)} {random.choice(_FAMILY)}", "varchar(80)"),
    "active": (lambda random: random.random() < 0.5, "boolean"),
    "status": (lambda random: random.choice(STATES), "varchar(20)"),
    "stage": (lambda random: random.choice(STATES), "stage", f"enum{STATES}", "varchar(20)"),
    "amount": (lambda random: random.randrange(-3, random.choice([5, 30, 30000])), "integer"),
    "price": (lambda random: Decimal(random.randrange(99999)).scaleb(-2), "decimal(10,2)"),
    "weight": (lambda random: random.randrange(1, 9999) / 10, "real", "float", "real"),
    "digits": (lambda random: str(random.randrange(1, 99999)), "varchar(20)"),
    "created": (lambda random: str(_moment(random)), "timestamp", "datetime", "datetime"),
    "day": (lambda random: str(_moment(random).date()), "date"),
    "settings": (_document, "json", "json", "text"),
    "image": (lambda random: random.randbytes(random.randrange(20)), "bytea", "blob", "blob"),
    "token": (uuid, "char(36)"),
}


def for_engine(engine, *choices):
    """Return the one choice, or that of the engine, in the order of `ENGINES`."""
    return choices[ENGINES.index(engine) % len(choices)]


def literal(engine, value):
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"'\\x{value.hex()}'::bytea" if engine == "postgres" else f"x'{value.hex()}'"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)
