"""A few of the oracle's cases. `python -m tests.oracle` plays more, and shrinks a failure."""

import pytest

from tests.oracle.cases import disagreements, make_case
from tests.oracle.picking import STEPS
from tests.support.database_servers import ENGINES

COUNTS = {"postgres": 5, "mariadb": 8, "sqlite": 20}
CASES = [(each, 100 * n + seed) for n, each in enumerate(ENGINES) for seed in range(COUNTS[each])]


@pytest.mark.parametrize(("engine", "seed"), CASES)
def test_the_verdict_is_the_one_known_by_construction(servers, engine, seed):
    case = make_case(seed, engine)
    assert disagreements(servers, case) == [], case.names


def test_every_step_is_drawn():
    drawn = {name for seed in range(1000) for name in make_case(seed).names}
    assert drawn == {each.__name__ for each in STEPS}
