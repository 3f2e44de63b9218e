"""What a deploy's log says when the data was not seeded from the commit's files."""

from tests.service.previews.test_service_secrets import log_of
from tests.simulation.source import Config
from tests.support.records import PROCESS

RESEED = "previewer reset shop-pr-1"


def test_the_log_says_that_the_data_is_the_default_branchs_seed(world):
    world.configure(bases=2)
    world.serving()
    world.until(world.store.bases.count)
    id = world.serving()
    assert "data is the default branch's seed" in log_of(world, id)
    assert "previewer reset shop-pr-2" in log_of(world, id)
    world.command(id, "reset")
    assert "previewer reset" not in log_of(world, id)


def test_the_log_says_that_watched_seed_files_have_changed(world):
    world.configure(Config(text=f'steps.seed = {{ run = "seed", watch = ["lock"] }}\n{PROCESS}'))
    id = world.serving()
    for lock, is_told in (("1", False), ("2", True), ("2", True)):
        world.push(id, lock=lock)
        world.settle()
        assert (RESEED in log_of(world, id)) == is_told
