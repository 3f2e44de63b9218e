"""A few hundred histories. `python -m tests.simulation` plays any number."""

import pytest

from tests.simulation.history import describe, first_failure, play
from tests.simulation.regressions import REGRESSIONS
from tests.simulation.world import simulating

HISTORIES = 300


def test_every_invariant_holds_in_each_history():
    with simulating() as site:
        seed = first_failure(range(HISTORIES), site)
        assert seed is None, describe(seed, site)


def test_a_seed_replays_its_history_exactly():
    def run(seed):
        play(seed, site, story=(story := []))
        rows = {table: [*map(tuple, rows)] for table, rows in site.database.copy().items()}
        # Secrets are encrypted with a random nonce.
        del rows["secrets"]
        return repr(story), rows

    with simulating() as site:
        first = [run(seed) for seed in range(8)]
        assert [run(seed) for seed in reversed(range(8))] == first[::-1]
    assert len({story for story, _ in first}) == len(first)


@pytest.mark.parametrize(("fault", "invariant"), [("A1", 1), ("B2", 2)])
def test_a_fault_that_is_put_back_is_found_and_its_history_shortened(fault, invariant):
    with REGRESSIONS[fault](), simulating() as site:
        seed = first_failure(range(HISTORIES), site)
        assert seed is not None
        headline, *steps = describe(seed, site).splitlines()
        played = play(seed, site).story
    assert headline.startswith(f"Seed {seed} breaks invariant {invariant}")
    assert 0 < len(steps) <= len(played)
