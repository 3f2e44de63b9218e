import tomllib

import pytest

from previewer.common.config.settings import Settings
from previewer.common.errors import Invalid
from previewer.server.dumps.plan import plan_masking
from previewer.server.dumps.rules import parse_rules
from previewer.server.dumps.schema import Column, Reference, Schema, Table
from previewer.server.dumps.suggestions import suggest_rules

PEOPLE = (
    Column(name="id", type="int4", nullable=False, key=True, unique="alone"),
    Column(name="email", type="varchar", length=40, unique="alone"),
    Column(name="code", type="varchar", length=8),
    Column(name="shout", type="text", generated=True),
)
LINK = Reference(columns=("buyer",), table="public.people", to=("email",))
SCHEMA = Schema(
    engine="postgres",
    tables=(
        Table(name="public.people", sql="people", columns=PEOPLE),
        Table(
            name="public.orders",
            sql="orders",
            columns=(Column(name="buyer", type="text"),),
            references=(LINK,),
        ),
    ),
)
GOOD = """[tables."public.people"]
id = "keep"
email = "email"
code = "token"
shout = "keep"
[tables.orders]
buyer = "email"
"""


def plan(text):
    data = text if isinstance(text, bytes) else text.encode()
    return plan_masking(SCHEMA, parse_rules(data, "m.toml"), "m.toml", lambda password: {})


FAULTS = {
    ('code = "token"', ""): "the column public.people.code has no rule",
    ("code =", "Code ="): 'no column public.people.Code; the nearest is "code"',
    ('"token"', '"tokn"'): 'people.code has "tokn", which is no rule; the nearest is "token"',
    ('"token"', '"todo"'): "people.code still needs a rule",
    ('"token"', "true"): "must be a rule's name",
    ('"token"', '{ json = { a = "kep" } }'): 'code at a has "kep"',
    ('"token"', '{ json = { a = "keep", "a.emial" = "email" } }'): "keeps a, which includes",
    ('"token"', '{ json = { "*" = "keep", emial = "email" } }'): "keeps *, which includes",
    ('"token"', '{ json = { "." = "keep", emial = "null" } }'): "keeps ., which includes",
    ("tables.orders", "tables.order"): "the table public.orders has no rules",
    ('"public.people"', "public.people"): "A name with a dot needs quotes",
    ("tables.orders", "table.orders"): "table is not a known key",
    ("[tables.orders]", "[tables.people]\n[tables.orders]"): "people has its rules twice",
    ('id = "keep"', 'id = "null"'): "people.id cannot be NULL",
    ('id = "keep"', 'id = "name"'): 'has the type int4, which "name" does not fit',
    ('email = "email"', 'email = { constant = "a" }'): "people.email is unique",
    ('"token"', '"email"'): 'holds 8 characters, and "email" needs 25',
    ('"token"', '{ constant = "123456789" }'): "the constant has more",
    ('shout = "keep"', 'shout = "text"'): "is computed again",
    ('buyer = "email"', 'buyer = "keep"'): "refers to public.people.email, and needs the same rule",
    (GOOD[: GOOD.index("[tables.o")], 'tables.people = "empty"\n'): "which is emptied",
}


@pytest.mark.parametrize("change", FAULTS, ids=range(len(FAULTS)))
def test_a_fault_stops_the_dump_and_is_named(change):
    with pytest.raises(Invalid) as raised:
        plan(GOOD.replace(*change))
    assert FAULTS[change] in raised.value.message


def test_a_file_means_the_same_however_it_is_saved():
    saved = GOOD.replace('"keep"', '" KEEP "').replace("\n", " \r\n").encode("utf-8-sig")
    assert plan(saved) == plan(GOOD)


def test_columns_with_one_rule_share_the_strictest_style():
    assert plan(GOOD)["styles"]["email"] == {"unique": True, "room": 40}


def test_a_first_file_keeps_nothing_that_might_be_personal():
    kinds = {
        **dict.fromkeys(("x1", "name", "title", "token_id"), "text"),
        **dict.fromkeys(("card_id", "weight", "phone", "age"), "int8"),
        "gender": "enum",
        "is_pregnant": "bool",
        "seen": "date",
        "data": "jsonb",
        "tags": "array",
        "place": "point",
        'a "b"\n': "bytea",
        "dateOfBirth": "timestamp",
        "createdAt": "timestamptz",
        "user_id": "int4",
        "active": "bool",
    }
    columns = tuple(Column(name=name, type=type) for name, type in kinds.items())
    schema = Schema(engine="mariadb", tables=(Table(name="a.b", sql="a", columns=columns),))
    rules = tomllib.loads(suggest_rules(schema))["tables"]["a.b"]
    assert list(rules) == list(kinds)
    assert [name for name in rules if rules[name] == "keep"] == ["createdAt", "user_id", "active"]


def test_a_wide_plain_entry_does_not_hide_a_mask():
    settings = Settings(dumps={"acme/*": "all", "acme/shop": {"file": "all", "mask": "m"}})
    assert settings.dump_for("acme/shop").mask and not settings.dump_for("acme/blog").mask
