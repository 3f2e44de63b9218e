"""The plausible names and words from which the masker makes its values."""

import re
from collections.abc import Callable
from functools import cache
from itertools import islice

COUNT = 1024
_PLAIN = re.compile(r"[A-Za-z\d ,.-]+")


@cache
def words() -> dict[str, list[str]]:
    """Return the lists, which are the same each time for one version of Faker."""
    # A server that masks nothing does without this large package.
    from faker import Faker

    # Without weights, a common name is drawn no more often than a rare one.
    (faker := Faker("en_US", use_weighting=False)).seed_instance(0)
    sources: dict[str, Callable[[], str]] = {
        "first_name": faker.first_name,
        "last_name": faker.last_name,
        "street": faker.street_address,
        "city": faker.city,
        "postcode": faker.postcode,
        "company": faker.company,
        "word": faker.word,
    }
    return {
        name: list(islice(filter(_PLAIN.fullmatch, iter(draw, "")), COUNT))
        for name, draw in sources.items()
    }
