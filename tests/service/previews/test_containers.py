"""Who gets a container: trusted code that needs Docker, while the operator allows it."""

from dataclasses import replace

import pytest

from previewer.common.config.settings import NodeSettings
from previewer.common.errors import Forbidden
from previewer.common.runtimes import has
from previewer.server.model import EMPTY_ORIGIN, Phase, is_scratch
from tests.simulation.github import Pull
from tests.simulation.source import Config

DOCKER = Config(forks="auto", services=("docker",))


def restart(world, default="gvisor", **node):
    """The node goes on offering containers whatever the server allows, as a fleet's might."""
    world.kill()
    world.backend.runtime, world.backend.on_request = default, ("container",)
    world.settings = world.settings.model_copy(update={"node": NodeSettings(**node)})
    world.start()


@pytest.fixture
def allowing(world):
    world.configure(DOCKER)
    restart(world, allow_containers=True)
    return world


def runtimes(world):
    backend = world.backend
    return {each.runtime for each in (*backend.machines(), *backend.snapshots())}


def view(world, id):
    saved = world.store.checkpoints.last(preview_id=id)
    visit = world.visit_view(id, lambda views, preview: views.of_checkpoint(preview, saved.id))
    world.until(visit.done)
    return visit.result()


def test_only_a_project_that_needs_docker_gets_one_and_clones_a_base_that_is_one(world):
    world.configure(DOCKER, bases=2)
    restart(world, allow_containers=True)
    first = world.serving()
    world.until(world.store.bases.count)
    second, plain = world.open(), world.open(config=Config())
    world.settle()

    assert world.store.bases.last().runtime == "container"
    previews = (first, second, plain)
    assert [world.preview(id).status.runtime for id in previews] == [*["container"] * 2, "gvisor"]
    cloned = [world.store.deploys.last(owner_id=id).base for id in (second, plain)]
    assert cloned == [world.github.default.sha, None]


def test_a_runtime_that_has_docker_is_kept(allowing):
    restart(allowing, "emulation", allow_containers=True)
    assert allowing.preview(allowing.serving()).status.runtime == "emulation"


def test_no_wake_checkpoint_restore_or_view_says_that_memory_was_lost(allowing):
    world, id = allowing, allowing.serving()
    rows = world.rows(id)
    for command in (("checkpoint", "saved"), ("sleep",), ("restore", "saved"), ("sleep",)):
        assert world.command(id, *command).status == "succeeded"
    assert world.rows(id) == rows and world.answers(id) and view(world, id)

    assert world.preview(id).status.notice is None and "crashed" not in world.events(id)
    assert [each.memory_lost for each in world.store.checkpoints.all()] == [None, None]
    (shown,) = (each.id for each in world.backend.machines() if is_scratch(each.id))
    assert not world.server.views.get(shown).booted


def test_the_refusal_names_the_ways_forward_and_the_builder_waits_for_the_key(world):
    world.configure(DOCKER, bases=2)
    restart(world)
    id = world.open(step_seconds=0.5)
    world.settle()
    error = world.preview(id).status.error
    assert "node.allow_containers" in error and "`previewer init --force --stack" in error

    world.scheduler.run_for(3600)
    builder = world.store.builders.last()
    assert (builder.error, builder.retry_at) == (error, None)
    assert world.store.deploys.count(owner_id=builder.id) == 1 and not runtimes(world)

    restart(world, allow_containers=True)
    world.until(world.store.bases.count)
    assert world.store.builders.last().error is None


def test_data_keeps_its_runtime_until_a_reset(allowing):
    world = allowing
    id = world.open(config=Config())
    world.settle()
    world.push(id, config=DOCKER)
    world.settle()
    assert "`previewer reset shop-pr-1`" in world.preview(id).status.error
    assert world.backend.machine(id).runtime == "gvisor" and world.answers(id)

    assert world.command(id, "reset").status == "succeeded"
    assert world.backend.machine(id).runtime == "container"


@pytest.mark.parametrize("kind", ["fork", "bot"])
def test_isolated_code_that_needs_docker_gets_none_and_nor_does_its_base(allowing, kind):
    restart(allowing, allow_containers=True, allow_emulated_forks=True)
    id = allowing.open(kind)
    allowing.settle()
    for error in (allowing.preview(id).status.error, allowing.store.builders.last().error):
        assert "Isolated code never gets a container" in error and "allow_containers" not in error
    assert not runtimes(allowing)


def test_where_containers_are_the_default_only_trusted_code_runs(world):
    restart(world, "container", runtime="container", allow_emulated_forks=True)
    world.invariants.overrides[EMPTY_ORIGIN].add(None)
    world.call(lambda server: server.service.create_empty("box", isolated=True))
    world.settle()
    assert "Isolated code never" in world.store.previews.last(name="box").status.error
    world.github.pulls[1] = Pull(1, "fork", world.commits.add(world.github.default, by_fork=True))
    world.deliver(world.github.announce("pull_request", action="opened", number=1))
    world.wait(15)
    assert "Isolated code never" in world.store.pull_requests.last(number=1).refusal
    assert not runtimes(world)

    assert world.preview(world.serving()).status.runtime == "container"


def isolated_container(world):
    """A fork's, as a backup or a node that was tampered with could bring it."""
    id = world.serving("fork")
    world.command(id, "checkpoint", "saved")
    restart(world, allow_containers=True, allow_emulated_forks=True)
    world.kill()
    world.backend.change(id, runtime="container")
    for key, each in world.backend.stored_snapshots.items():
        record = each.record.model_copy(update={"runtime": "container"})
        world.backend.stored_snapshots[key] = replace(each, record=record)
    world.start()
    return id, "Isolated code never"


def forbidden_container(world):
    world.configure(DOCKER)
    restart(world, allow_containers=True)
    id = world.serving()
    world.command(id, "checkpoint", "saved")
    restart(world)
    return id, "node.allow_containers"


@pytest.mark.parametrize("arrange", [isolated_container, forbidden_container])
def test_one_that_may_not_run_stops_keeps_its_data_and_starts_by_no_path(world, arrange):
    id, reason = arrange(world)
    rows, starts = world.rows(id), []
    world.invariants.on_start = starts.append
    world.until(lambda: world.preview(id).status.phase is Phase.BROKEN)
    assert world.backend.machine(id).state == "stopped" and not world.answers(id)

    for command in (("wake",), ("redeploy",), ("restore", "saved"), ("clone", "shop-pr-1-copy")):
        assert reason in world.command(id, *command).error
    assert not view(world, id)
    world.submit(id, "diff", "saved")
    world.until(lambda: world.store.comparisons.count(finished=True))
    assert reason in world.store.comparisons.last().error
    assert not [each for each in starts if not world.store.builders.count(id=each)]
    assert world.rows(id) == rows


def test_a_stopped_one_serves_its_data_again_once_the_key_is_back(world):
    id, _ = forbidden_container(world)
    rows = world.rows(id)
    world.until(lambda: world.preview(id).status.phase is Phase.BROKEN)
    restart(world, allow_containers=True)
    assert world.command(id, "wake").status == "succeeded" and world.rows(id) == rows


def test_a_copy_of_a_bots_stops_once_bots_are_distrusted(world):
    world.configure(replace(DOCKER, bots="trusted"))
    world.invariants.bots_were_trusted = True
    restart(world, allow_containers=True)
    world.command(world.serving("bot"), "clone", "shop-pr-1-copy")
    copy = world.store.previews.last(name="shop-pr-1-copy").id
    assert world.backend.machine(copy).state == "running"

    world.github.default = world.commits.add(world.github.default, config=DOCKER)
    world.deliver(world.github.announce("push", ref="refs/heads/main"))
    world.wait(30)
    running = [each for each in world.backend.machines() if each.state == "running"]
    assert all(has(each.runtime, "own kernel") for each in running)
    assert "Isolated code never" in world.command(copy, "wake").error


def test_an_orphan_that_is_one_is_not_adopted_and_is_kept(allowing):
    world = allowing
    world.backend.capture(world.serving(), "stray")
    with pytest.raises(Forbidden, match="is a container"):
        world.call(lambda server: server.orphans.adopt("stray", "rescued"))
    assert [each.id for each in world.call(lambda server: server.orphans.all())] == ["stray"]
