import json
import re
from datetime import date, timedelta
from random import Random

import pytest
from django.conf import settings
from django.contrib.auth import hashers
from werkzeug.security import check_password_hash

from previewer.server.dumps.masker.masks import Masks
from previewer.server.dumps.passwords import hashes_of
from previewer.server.dumps.plan import misfit_of
from previewer.server.dumps.rules import INVENTED, SCRAMBLED, Rule
from previewer.server.dumps.schema import Column
from previewer.server.dumps.words import words

KEY = bytes(32)


def mask_of(rule, *, unique=False, room=None, **more):
    styles = {each: {"unique": unique, "room": room} for each in (*INVENTED, *SCRAMBLED)}
    return Masks(KEY, words(), styles).of({"rule": rule, **more})


def document(**paths):
    rules = {path.replace("__", "."): {"rule": rule} for path, rule in paths.items()}
    return mask_of("json", paths=rules)


@pytest.mark.parametrize("unique", [False, True])
@pytest.mark.parametrize("rule", INVENTED)
def test_an_invented_value_fits_each_length_that_the_plan_allows(rule, unique):
    for room in range(1, 45):
        column = Column(name="a", type="varchar", length=room)
        if not misfit_of(column, Rule(rule), unique=unique):
            mask = mask_of(rule, unique=unique, room=room)
            masked = [mask(f"{each:Ω>{room}}"[-room:]) for each in range(10)]
            assert all(0 < len(each) <= room and "Ω" not in each for each in masked), room
            assert not unique or len(set(masked)) == 10
            assert mask("") == ""


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        ("number", [str(each) for each in range(-300, 1300)]),
        ("number", [f"{each / 100:.2f}" for each in range(1200)]),
        ("phone", [f"+1 555 010 {each:04}" for each in range(2000)]),
        ("token", [f"{a}-{b}" for a in "ABCDEFGHIJKLMNOPQRSTUVWXYZ" for b in range(10)]),
        ("date", [f"{date(1999, 6, 1) + timedelta(each)} 10:00:00+00" for each in range(800)]),
    ],
    ids=["integers", "decimals", "phones", "tokens", "dates"],
)
def test_unique_values_stay_unique_and_keep_their_shape(rule, values):
    def shape(value):
        return re.sub(r"\d", "0", re.sub("[A-Z]", "A", value))

    masked = [*map(mask_of(rule, unique=True), values)]
    assert len(set(masked)) == len(values)
    assert [*map(shape, masked)] == [*map(shape, values)]
    assert sum(map(str.__eq__, masked, values)) < len(values) / 20


def test_a_number_still_fits_its_type():
    random, mask = Random(1), mask_of("number")
    for bits in (7, 15, 31, 63):
        assert all(int(mask(str(2**bits - random.randint(1, 99)))) < 2**bits for _ in range(99))


@pytest.mark.parametrize("rule", SCRAMBLED)
@pytest.mark.parametrize("value", ["call Anna", "2020-01-01 Anna", "Анна", "Anna" * 99, "{Anna}"])
def test_a_value_of_another_shape_is_not_let_through(rule, value):
    assert not re.search("Anna|Анна", mask_of(rule)(value))


def test_a_document_has_only_what_its_rules_name():
    real = {"a": {"b": "Anna", "c": "Anna"}, "n": [1.50, None], "list": [{"b": "Anna"}, "Anna"]}
    mask = document(a__b="first_name", n="keep", list__b="first_name")
    name = mask_of("first_name")("Anna")
    expected = {"a": {"b": name}, "n": [1.5, None], "list": [{"b": name}]}
    assert json.loads(mask(json.dumps(real))) == expected
    assert document(n="keep")('{"n": 1.10000000000000000001}') == '{"n": 1.10000000000000000001}'
    assert document(a="text")('{"a": {"b": "Anna"}}') == '{"a": {}}'
    assert document(a="text")('"Anna"') == "null"
    assert (
        document(a="keep", a__b="null")('{"a": {"b": 1, "c": 2}}') == '{"a": {"b": null, "c": 2}}'
    )
    assert document(**{"*": "null"})('{"a": 1, "b": 2}') == '{"a": null, "b": null}'


def test_frameworks_accept_the_known_password():
    if not settings.configured:
        settings.configure()
    mask = mask_of("password", hashes=hashes_of("open sesame", KEY))
    for real in ("pbkdf2_sha256$1$a$b", "bcrypt_sha256$$2b$12$a"):
        assert hashers.check_password("open sesame", mask(real))
    for real in ("pbkdf2:sha256:1$a$b", "scrypt:1:1:1$a$b"):
        assert check_password_hash(mask(real), "open sesame")
    assert not hashers.is_password_usable(mask("!no password"))
