"""A view's machine, from its start to its end."""

import pytest

from previewer.common.errors import Conflict, Invalid
from previewer.server.model import Phase
from previewer.server.views.catalog import Views
from tests.simulation.invariants import is_view
from tests.support.server import file_report


def view_of_checkpoint(world, id):
    saved = world.store.checkpoints.last(preview_id=id) or world.command(id, "checkpoint", "a")
    visit = world.visit_view(id, lambda views, preview: views.of_checkpoint(preview, saved.id))
    world.until(visit.done)
    return visit.result()


def running_views(world):
    return [each.id for each in world.backend.machines() if is_view(each.id)]


@pytest.mark.parametrize("cause", ["idleness", "checkpoint", "preview", "server"])
def test_a_view_ends_with(world, cause):
    id = world.serving()
    assert view_of_checkpoint(world, id) and view_of_checkpoint(world, id)
    assert len(running_views(world)) == 1 and not world.call(lambda server: server.orphans.all())
    if cause == "checkpoint":
        world.writes.removed_checkpoints.add((id, "a"))
        world.submit(id, "remove_checkpoint", "a")
    elif cause == "preview":
        world.writes.may_remove.add(world.preview(id).name)
        world.call(lambda server: server.service.remove(world.preview(id)))
    elif cause == "server":
        world.kill()
        world.start()
    world.wait(310 if cause == "idleness" else 15)
    assert not running_views(world)


def test_a_view_gives_up_its_memory_before_any_preview_does(world):
    world.configure(awake_memory="2GiB")
    first = world.serving()
    assert view_of_checkpoint(world, first)
    world.serving()
    assert not running_views(world) and world.preview(first).status.phase is Phase.RUNNING


@pytest.mark.parametrize(("memory", "answers"), [("2GiB", False), ("3GiB", True)])
def test_a_deploys_view_takes_only_spare_memory(world, memory, answers):
    world.configure(awake_memory=memory)
    id, other = world.serving(), world.serving()
    world.push(id, lock="new", step_seconds=1000)
    world.until(lambda: world.store.deploys.last(owner_id=id).rollback_id)
    visit = world.visit_view(id, Views.of_deploy)
    world.until(visit.done)
    assert visit.result() == answers and world.preview(other).status.phase is Phase.RUNNING


def test_reports_have_a_size_a_rate_and_a_quota_and_displace_nothing(world):
    id = world.serving()

    def report(number, author, text="It broke", stranger=False):
        sent = str(number), world.preview(id), author, text, stranger
        return world.call(lambda server: file_report(server, *sent))

    for text in (" ", "x" * 4001):
        with pytest.raises(Invalid, match="1 to 4000"):
            report(0, "robin", text)
    for number, author in enumerate("aabbc", start=20):
        report(number, author, stranger=True)
        if number == 21:
            with pytest.raises(Conflict, match="2 from each"):
                report(30, "a", stranger=True)
    with pytest.raises(Conflict, match="outside its team"):
        report(30, "d", stranger=True)
    assert report(0, "robin").command_id == report(0, "robin").command_id
    for number in range(1, 10):
        report(number, "robin" if number < 5 else "sam")
    with pytest.raises(Conflict, match="just sent 5"):
        report(10, "robin")
    with pytest.raises(Conflict, match="machines of 10 reports"):
        report(10, "kim")
    assert world.command(id, "checkpoint", "mine").status == "succeeded"
    assert len(world.store.checkpoints.all(preview_id=id)) == 16
    assert sum("Bug report" in each["body"] for each in world.github.pulls[1].comments) == 15


def test_a_successor_does_not_take_the_name_of_an_old_report(world):
    id = world.serving()
    world.call(lambda server: file_report(server, "1", world.preview(id), "robin", "First"))
    world.settle()
    world.writes.may_remove.add(world.preview(id).name)
    world.call(lambda server: server.service.remove(world.preview(id)))
    world.settle()
    pull = world.github.pulls[1]
    pull.head = world.commits.add(pull.head)
    world.deliver(world.github.announce("pull_request", action="synchronize", number=1))
    world.settle()
    successor = world.store.previews.last(name=world.preview(id).name)
    world.call(lambda server: file_report(server, "2", successor, "robin", "Second"))
    world.settle()
    assert successor.id != id
    assert [each.name for each in world.store.checkpoints.all()] == ["report-2"]


def test_a_view_of_the_default_branch_outlasts_its_base_but_not_the_pull_request(world):
    world.configure(bases=2)
    id = world.serving()
    world.until(lambda: world.store.bases.count(isolated=False))
    base = world.store.bases.last(isolated=False)
    world.until((visit := world.visit_view(id, Views.of_base)).done)
    world.call(lambda server: server.bases._forget(base))
    world.wait(15)
    assert visit.result() and len(running_views(world)) == 1
    world.set_open(id, False)
    world.wait(15)
    assert not running_views(world)
