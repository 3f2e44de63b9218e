"""A running clone of the base waits to become the next preview, and is in nobody's way."""

import pytest

from previewer.common.errors import PreviewerError
from previewer.common.protocol import GIB
from previewer.server.deploy.spares import SPARE_PREFIX
from previewer.server.spares.worker import REST
from tests.simulation.github import ORIGIN


def spares(world):
    return [each.id for each in world.backend.machines() if each.id.startswith(SPARE_PREFIX)]


def with_a_spare(world, **limits):
    world.configure(bases=2, **limits)
    first = world.serving()
    world.until(world.server.spares.all)
    return first, *spares(world)


@pytest.fixture
def taken(world, monkeypatch):
    """Each machine that was a spare, with that spare."""
    found = {}
    record = lambda id, new: found.update({id: new.spare})  # noqa: E731
    monkeypatch.setattr(world.invariants, "on_spare_taken", record)
    monkeypatch.setattr(world.invariants, "on_connection", lambda id, session: None)
    return found


def test_of_two_new_previews_one_is_the_spare_and_another_spare_follows(world, taken):
    first, spare = with_a_spare(world)
    previews = [first, world.open(), world.open()]
    world.settle()
    assert taken == {previews[1]: spare}
    assert all(map(world.answers, previews))
    assert [world.preview(id).keys for id in previews].count(world.preview(previews[1]).keys) == 1
    world.until(world.server.spares.all)
    assert len(spares(world)) == 1 and spare not in spares(world)


def test_a_fork_never_gets_the_spare_of_trusted_code(world, taken):
    _, spare = with_a_spare(world)
    assert world.answers(world.serving("fork"))
    assert spare in spares(world) and spare not in taken.values()


def test_a_preview_that_needs_its_memory_ends_it_and_nothing_sleeps(world):
    first, spare = with_a_spare(world, awake_memory="2GiB")
    fork = world.serving("fork")
    world.wait(15)
    assert spare not in spares(world)
    assert world.answers(first) and world.answers(fork)


def test_it_ends_when_its_base_is_replaced_and_when_the_repository_is_quiet(world):
    _, spare = with_a_spare(world)
    world.call(lambda server: server.bases.reset(world.store.builders.last()))
    world.until(lambda: spares(world) not in ([], [spare]))
    assert [each.base for each in world.server.spares.all()] in ([], [world.store.bases.last()])
    world.pass_days(1.1)
    assert spares(world) == []


def test_one_whose_keys_went_to_a_preview_that_it_does_not_fit_is_removed(world, taken):
    _, spare = with_a_spare(world)
    other = world.open(migrations=("edited",))
    world.until(lambda: spare not in spares(world))
    assert world.answers(other) and not taken


def test_one_that_has_died_is_passed_over(world, taken):
    _, spare = with_a_spare(world)
    world.backend.stop(spare)
    assert world.answers(world.serving()) and not taken
    assert spare not in spares(world)


def test_a_base_that_does_not_start_is_tried_only_now_and_then(world, monkeypatch):
    _, spare = with_a_spare(world)
    tries = []

    def create(id, new):
        tries.append(id)
        raise PreviewerError("The guest does not come up.")

    monkeypatch.setattr(world.node, "create", create)
    world.backend.stop(spare)
    world.wait(int(REST.total_seconds()) + 100)
    assert len(tries) == 1 and spares(world) == []


def test_one_that_the_last_server_left_is_removed(world):
    _, spare = with_a_spare(world)
    world.kill()
    world.start()
    world.until(lambda: spare not in spares(world))
    assert world.store.previews.count() == 1


def test_there_is_none_with_a_limit_of_zero(world):
    world.configure(bases=2, spares=0)
    world.serving()
    world.until(world.store.bases.count)
    world.wait(25)
    assert spares(world) == []


def test_one_that_had_to_boot_does_not_run_the_app_while_it_waits(world):
    world.backend.runtime = "container"
    world.configure(bases=2)
    world.kill()
    node = world.settings.node.model_copy(update={"allow_containers": True})
    world.settings = world.settings.model_copy(update={"node": node})
    world.start()
    world.serving()
    world.until(world.server.spares.all)
    (spare,) = world.server.spares.all()
    assert spare.session.commands[0].endswith(" stop")


def test_it_ends_with_a_secret_that_its_base_holds(world):
    world.configure(bases=2)
    world.set_secret()
    world.serving()
    world.until(world.server.spares.all)
    world.break_calls("guest.send", world.store.builders.last().id)
    with world.secrets.changing(ORIGIN, "API_KEY", None):
        world.call(lambda server: server.secrets.remove(ORIGIN, "API_KEY"))
    world.wait(25)
    assert spares(world) == []


def test_none_starts_on_a_host_that_is_short_of_memory(world, monkeypatch):
    info = world.backend.info().model_copy(update={"free_memory": 7 * GIB})
    monkeypatch.setattr(world.node, "info", lambda: info)
    world.configure(bases=2)
    world.serving()
    world.until(world.store.bases.count)
    world.wait(25)
    assert spares(world) == []
