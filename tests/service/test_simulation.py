"""A few hundred histories. `python -m tests.simulation` plays any number."""

import pytest

from previewer.server.model import Phase
from previewer.server.uploads.service import Upload
from tests.simulation.history import Step, describe, first_failure, play
from tests.simulation.regressions import INVARIANT_OF, REGRESSIONS
from tests.simulation.world import simulating

HISTORIES = 300
# The faults that the second tier puts back.
SECOND_TIER = (
    "open-the-network-without-a-release",
    "remove-on-close",
    "expire-without-a-checkpoint",
    "count-outages-as-idleness",
    "keep-the-newest-ten",
    "judge-what-is-served",
    "say-that-data-stays",
    "remove-on-404",
    "show-the-dump-to-all",
    "let-the-dump-reach-everyone",
    "post-private-logs",
    "let-readers-read-private-logs",
    "open-what-has-no-repository",
    "drop-an-isolated-commits-access",
)


def test_every_invariant_holds_in_each_history():
    with simulating() as site:
        seed = first_failure(range(HISTORIES), site)
        assert seed is None, describe(seed, site)


def test_a_preview_answers_that_woke_on_a_full_disk_and_then_crashed():
    def preview(world):
        return world.store.previews.last(gone=False)

    def upload(world, random):
        commit = world.commits.add(world.commits.add(None))
        sent = Upload("upload", "upload-1", commit.sha, commit.parent.sha)
        world.ask(lambda server: server.uploads.take(sent, commit))

    def sleep(world, random):
        world.ask(lambda server: server.previews.command(preview(world), "sleep"))

    def wake_unrecorded(world, random):
        world.database_full = True
        world.visit(preview(world).id)

    def crash(world, random):
        found = preview(world)
        assert found.status.phase is Phase.ASLEEP
        assert world.server.gates.is_open(found.id)
        world.backend.stop(found.id)

    steps = [Step(each, salt=0, pause=20) for each in (upload, sleep, wake_unrecorded, crash)]
    with simulating() as site:
        assert play(0, site, steps) is None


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


@pytest.mark.parametrize(
    "fault",
    [
        "delete-unknown-machines",
        "show-secrets-to-all",
        "let-scratch-machines-pose-as-previews",
        pytest.param("build-views-without-a-slot", marks=pytest.mark.long),
        *(pytest.param(each, marks=pytest.mark.long) for each in SECOND_TIER),
    ],
)
def test_a_fault_that_is_put_back_is_found_and_its_history_shortened(fault):
    with REGRESSIONS[fault](), simulating() as site:
        seed = first_failure(range(HISTORIES), site)
        assert seed is not None
        headline, *steps = describe(seed, site).splitlines()
        played = play(seed, site).story
    assert headline.startswith(f"Seed {seed} breaks invariant {INVARIANT_OF[fault]}")
    assert 0 < len(steps) <= len(played)
