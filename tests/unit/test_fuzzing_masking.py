"""Any mask file, any names in a schema, and any value in a masked column."""

import io
import json
import re
import tomllib
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from previewer.common.errors import Invalid, PreviewerError
from previewer.server.dumps.masker.mariadb import MariaDB
from previewer.server.dumps.masker.masks import Masks, Unmaskable
from previewer.server.dumps.masker.postgres import Postgres
from previewer.server.dumps.plan import misfit_of, plan_masking
from previewer.server.dumps.rules import INVENTED, SCRAMBLED, Rule, parse_rules
from previewer.server.dumps.schema import Column, Schema, Table
from previewer.server.dumps.session import MaskerSession
from previewer.server.dumps.suggestions import suggest_rules
from previewer.server.dumps.words import words
from tests.support.fuzzing import must_reach, nearly, phrase, reached, soup

RULES = (*INVENTED, *SCRAMBLED)
WRITTEN = [
    *(f'"{each}"' for each in ("keep", "null", *RULES)),
    *("{ constant = 1.5 }", '{ constant = "a" }', '{ password = "a" }'),
    '{ json = { "a.*" = "email", b = { constant = true } } }',
]
MASK_FILE = phrase('[tables]\nlog = "empty"\n[tables.t]\na = ', WRITTEN, "\nb = ", WRITTEN)
COLUMNS = [{"name": "a", "type": "text"}, {"name": "b", "type": "varchar", "length": 40}]
SCHEMA = {
    "engine": "postgres",
    "tables": [
        {"name": "public.log", "sql": "log", "columns": COLUMNS},
        {"name": "public.t", "sql": "t", "columns": COLUMNS},
    ],
}


def plan_for(schema, rules):
    return plan_masking(schema, rules, "mask.toml", lambda password: {"$2b$": password})


def mask_of(rule, *, unique=False, room=None, **more):
    styles = {each: {"unique": unique, "room": room} for each in RULES}
    return Masks(bytes(32), words(), styles).of({"rule": rule, **more})


@must_reach
@given(nearly(MASK_FILE, ("[", "]", "{", ".", '"', "\n", "nan", "2026-01-02", "[[tables.t]]\n")))
def test_a_mask_file_gives_each_column_the_rule_that_it_wrote(text):
    try:
        plan = plan_for(Schema(**SCHEMA), parse_rules(text.encode(), "mask.toml"))
    except Invalid as refusal:
        assert refusal.message.startswith("mask.toml")
        return
    log, table = json.loads(json.dumps(plan))["tables"]
    assert log["empty"]
    for each in table["columns"]:
        assert each["rule"] in str(tomllib.loads(text)["tables"]["t"][each["name"]]).lower()
    reached()


NAME = st.sampled_from(["id", "email", "password", "session"]) | soup("\x1b", "\x7f", "\u2028")
COLUMN = st.builds(Column, name=NAME, type=st.sampled_from(["text", "int4", "tsvector"]) | NAME)


@given(st.dictionaries(NAME, st.lists(COLUMN, max_size=2, unique_by=lambda e: e.name), max_size=2))
@example({"t": [Column(name="a", type="b\x05")]})
def test_a_suggested_mask_file_fits_its_schema_once_it_is_filled_in(tables):
    listed = [Table(name=name, sql="t", columns=columns) for name, columns in tables.items()]
    schema = Schema(engine="mariadb", tables=listed)
    filled = suggest_rules(schema).replace(' = "todo"', ' = "keep"')
    plan = plan_for(schema, parse_rules(filled.encode(), "mask.toml"))
    assert [each["name"] for each in plan["tables"]] == list(tables)


@st.composite
def descriptions(draw):
    link = {"columns": ["a"], "table": "public.t", "to": [draw(st.sampled_from("ab"))]}
    log, table = SCHEMA["tables"]
    own = log | {"name": draw(st.text("ab", max_size=6)), "references": [link]}
    return {"described": SCHEMA | {"tables": [own, table]}}


@must_reach
@given(nearly(descriptions(), ("b", "A", "public.t")), st.integers(1, 200))
def test_a_maskers_description_leads_to_a_plan_or_to_an_error(answer, size):
    said = b'{"tables": 1}\n' + json.dumps(answer).encode() + b"\n"

    def shell(command, output, stdin):
        for start in range(0, len(said), size):
            output(said[start : start + size])
        return 0

    with suppress(PreviewerError):
        schema = MaskerSession(shell).describe(io.BytesIO())
        filled = suggest_rules(schema).replace(' = "todo"', ' = "keep"')
        plan = plan_for(schema, parse_rules(filled.encode(), "mask.toml"))
        assert len(plan["tables"]) == len(answer["described"]["tables"])
        reached()


SAMPLES = ["+1 (555) 010-99", "-12.50", "1e9", "0" * 101, "2024-02-29 10:00:00+01", "9999-12-31"]
VALUE = nearly(phrase(SAMPLES, st.text("0a", max_size=2)), ("{", "٣", "\udcff")) | st.text()


@must_reach
@given(st.sampled_from(RULES), VALUE, st.booleans(), st.integers(0, 30))
def test_a_masked_value_fits_each_column_that_the_plan_allows(rule, value, unique, spare):
    column = Column(name="a", type="varchar", length=max(1, len(value) + spare))
    if not misfit_of(column, Rule(rule), unique=unique):
        mask = mask_of(rule, unique=unique, room=column.length)
        assert len(masked := mask(value)) <= column.length
        assert masked == mask(value) and masked.isascii() and bool(masked) == bool(value)
        reached()


@pytest.mark.parametrize("engine", [Postgres, MariaDB])
@given(st.sampled_from(["text", "bytes"]), soup("NULL", "\\N", "\\.", "\x1a", "\udcff"))
def test_a_value_is_one_field_that_is_not_null_and_reads_back(engine, kind, value):
    decode, encode = engine(None).codec({"kind": kind})
    assert (field := encode(value)) != engine.null and not re.search("[\t\r\n]", field)
    assert decode(field) == value


KEY = st.sampled_from(["a", "b", "*", ""])
DOCUMENT = st.recursive(
    st.sampled_from([None, True, 0, -1.5, 1e300, "", "PLANTED"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEY, inner, max_size=3),
    max_leaves=6,
)
PATH = st.just(".") | st.lists(KEY, min_size=1, max_size=3).map(".".join)


@must_reach
@given(
    nearly(DOCUMENT.map(json.dumps), ("[" * 2000, "\\ud800", "9" * 5000)),
    st.dictionaries(PATH, st.sampled_from(["null", "email", "text", *SCRAMBLED]), max_size=3),
)
def test_a_masked_document_is_json_with_no_value_that_was_not_kept(text, rules):
    mask = mask_of("json", paths={path: {"rule": rule} for path, rule in rules.items()})
    with suppress(Unmaskable):
        if masked := mask(text):
            json.loads(masked)
            assert not re.search('"PLANTED"(?!:)', masked)
            reached()


@pytest.mark.parametrize(("columns", "to"), [(["c"], ["a"]), (["a"], ["A"]), (["a"], []), ([], [])])
def test_a_reference_must_name_columns_that_its_tables_have(columns, to):
    link = {"columns": columns, "table": "t", "to": to}
    table = {"name": "t", "sql": "t", "columns": COLUMNS, "references": [link]}
    with pytest.raises(ValueError, match="a reference names"):
        Schema(engine="mariadb", tables=[table])
