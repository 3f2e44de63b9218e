"""A test copy's machine, from its start to its end."""

from dataclasses import replace

import pytest

from previewer.common.errors import Conflict
from previewer.server.auth.callers import Admin
from previewer.server.model import Phase, is_scratch
from previewer.server.previews.retention import TESTS_KEPT
from tests.service.previews.reach import reach_of_steps
from tests.simulation.source import Config


def ask_for(world, id, count=1, checkpoint=None, **options):
    def request(server):
        made = server.copy_service.make(id, Admin(), count, checkpoint, **options)
        world.invariants.copied |= {each.id: id for each in made}
        return made

    return world.call(request)


def renewing(world, copies, condition):
    world.until(lambda: [*map(world.server.copies.renew, copies)] and condition(), 400)


def start(world, id, *arguments, **options):
    copies = ask_for(world, id, *arguments, **options)
    renewing(world, copies, lambda: all(each.state != "starting" for each in copies))
    return copies


def end(world, copy, **options):
    world.call(lambda server: server.copies.end(copy, **options))
    world.until(lambda: copy.state == "ended")


def write(world, copy, row):
    disk = world.backend.contents(copy.id)
    world.backend.write(copy.id, replace(disk, rows=disk.rows | {row}))


def leftovers(world):
    """Scratch machines, and snapshots that are neither an image's nor a checkpoint's."""
    kept = {*world.store.checkpoints.ids(), *world.store.bases.ids()}
    snapshots = [e.id for e in world.backend.snapshots() if not (e.template or e.id in kept)]
    return [*filter(is_scratch, world.backend.stored_machines), *snapshots]


@pytest.mark.parametrize(("source", "rows"), [("preview", 2), ("checkpoint", 1), ("fresh", 0)])
def test_copies_begin_from_their_source_and_leave_nothing(world, source, rows):
    id = world.serving()
    world.command(id, "checkpoint", "a")
    assert world.answers(id)
    world.command(id, "sleep")
    saved = world.store.checkpoints.last() if source == "checkpoint" else None
    copies = start(world, id, 2, saved, fresh=source == "fresh")
    assert [(each.state, len(world.rows(each.id))) for each in copies] == [("ready", rows)] * 2
    assert world.preview(id).status.phase is Phase.ASLEEP
    for each in copies:
        end(world, each)
    assert not leftovers(world) and list(world.saved(id)) == ["a"] and len(world.rows(id)) == 2


@pytest.mark.parametrize(
    ("cause", "reason"),
    [("silence", "not renewed"), ("time", "hours at most"), ("close", "closed"), ("crash", "stop")],
)
def test_a_copy_ends_by_itself_and_says_why(world, monkeypatch, cause, reason):
    id = world.serving()
    (copy,) = start(world, id)
    for _ in range(3):
        world.server.copies.renew(copy)
        world.wait(25)
    assert copy.state == "ready"
    if cause == "time":
        monkeypatch.setattr(copy, "created_at", copy.created_at.replace(year=2000))
    elif cause == "close":
        world.set_open(id, False)
    elif cause == "crash":
        world.backend.stop(copy.id)
    world.wait(45 if cause == "silence" else 10)
    assert copy.state == "ended" and reason in copy.error.message and not leftovers(world)


@pytest.mark.parametrize("call", ["node.capture", "node.restore", "keeping"])
def test_a_kill_leaves_no_machine_snapshot_or_orphan(world, call):
    id = world.serving()
    copies = start(world, id) if call == "keeping" else None
    world.break_calls("node.capture" if copies else call, None, "lose the answer")
    if copies:
        world.ask(lambda server: server.copies.end(copies[0], keep=True))
    else:
        world.ask(lambda server: server.copy_service.make(id, Admin(), 2))
    world.invariants.copied = _AllOf(id)
    while world.faults.active:
        world.scheduler.run_for(0.005)
    world.kill()
    world.start()
    world.wait(25)
    assert not leftovers(world) and not world.saved(id)
    assert not world.call(lambda server: server.orphans.all())
    assert not world.store.commands.count(status="pending") and world.answers(id)


def test_a_copy_whose_checkpoint_cannot_be_recorded_is_removed_and_says_so(world, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    id = world.serving()
    (copy,) = start(world, id)
    monkeypatch.setattr("previewer.server.previews.checkpoints.keep_failed_test", fail)
    end(world, copy, keep=True)
    world.wait(25)
    assert not leftovers(world) and not world.saved(id)
    assert copy.checkpoint is None and "No space left" in str(copy.error)


class _AllOf(dict):
    """Says that each scratch machine is a copy of one preview."""

    def __init__(self, preview_id):
        self._preview_id = preview_id

    def __contains__(self, id):
        return is_scratch(id)

    def get(self, id, default):
        return self._preview_id if is_scratch(id) else default


def test_a_failed_tests_checkpoints_displace_none_and_are_never_rewound_to(world):
    id = world.serving()
    world.push(id, migrations=("init", "second"))
    world.settle()
    (own,) = world.store.checkpoints.all()
    for number in range(TESTS_KEPT + 3):
        (copy,) = start(world, id, 1, own)
        write(world, copy, "junk")
        end(world, copy, keep=True)
        assert copy.checkpoint == f"failed-test{f'-{number + 1}' if number else ''}"
        world.writes._released |= {"junk"}
    world.settle()
    saved = world.saved(id)
    assert list(saved)[:2] == [own.name, "failed-test-4"] and len(saved) == 1 + TESTS_KEPT
    assert saved[copy.checkpoint] == {1, "junk"} and not leftovers(world)
    world.push(id, migrations=("init", "edited"))
    world.settle()
    assert world.store.deploys.last().rewind.target == own.name and world.rows(id) == {1}


@pytest.mark.parametrize("kind", ["team", "fork"])
def test_a_copy_follows_its_previews_egress(world, kind):
    world.configure(Config(forks="auto", allow=("api.example",)))
    id = world.serving(kind)
    (copy,) = start(world, id)
    rules = world.backend.machine(copy.id).egress
    assert rules == world.backend.machine(id).egress and rules.allow == ("api.example",)
    world.invariants.overrides[world.preview(id).origin].add(())
    world.call(lambda server: server.service.set_egress(world.preview(id), ()))
    assert world.backend.machine(copy.id).egress.allow == ()


def test_fresh_data_is_not_migrated_into_a_database_that_the_previews_variables_name(
    world, monkeypatch
):
    id = world.serving()
    world.call(lambda server: server.service.change_env(world.preview(id), {"DB": "outside"}))
    world.settle()
    reached = reach_of_steps(world, monkeypatch)
    (copy,) = start(world, id, fresh=True)
    assert reached["install"] and not reached["migrate"] and not reached["seed"]
    assert world.backend.machine(copy.id).egress.allow


@pytest.mark.parametrize("call", ["node.capture", "guest.step"])
def test_every_copy_is_told_why_its_source_failed(world, call):
    id = world.serving()
    world.break_calls(call, None)
    copies = start(world, id, 2, fresh=call == "guest.step")
    world.wait(15)
    reason = "No space left" if call == "guest.step" else "node.capture failed"
    assert all(reason in str(each.error) for each in copies) and not leftovers(world)


def test_previews_sleep_for_a_copy_and_no_copy_ends_for_another(world):
    world.configure(awake_memory="2GiB")
    id, other = world.serving(), world.serving()
    first = start(world, id, 2)
    assert {world.preview(each).status.phase for each in (id, other)} == {Phase.ASLEEP}
    (late,) = start(world, id)
    assert "no memory" in str(late.error) and [each.state for each in first] == ["ready"] * 2
    assert world.answers(other)
    assert sorted(each.state for each in first) == ["ended", "ready"]


def test_a_preview_has_only_so_many_copies(world):
    id = world.serving()
    ask_for(world, id, 7)
    with pytest.raises(Conflict, match="may have 8 test copies at a time, and has 7"):
        ask_for(world, id, 2)


def test_a_copy_ends_with_the_checkpoint_that_it_began_from(world):
    id = world.serving()
    for name in "ab":
        world.command(id, "checkpoint", name)
    copies = [start(world, id, 1, each)[0] for each in world.store.checkpoints.all()]
    world.writes.removed_checkpoints.add((id, "a"))
    world.command(id, "remove_checkpoint", "a")
    assert [each.state for each in copies] == ["ended", "ready"]
    assert "checkpoint" in copies[0].error.message and leftovers(world) == [copies[1].id]


@pytest.mark.parametrize("fresh", [False, True])
def test_the_commit_from_before_a_failed_deploy_is_copied_only_from_a_checkpoint(world, fresh):
    id = world.serving()
    world.command(id, "checkpoint", "a")
    sha = world.push(id, fails=True)
    world.settle()
    with pytest.raises(Conflict, match=f"The deploy of {sha[:7]} failed"):
        ask_for(world, id, fresh=fresh)
    assert start(world, id, 1, world.store.checkpoints.last())[0].state == "ready"
    world.command(id, "restore", "a")
    assert start(world, id, fresh=fresh)[0].state == "ready"


@pytest.mark.parametrize("fails", [False, True])
def test_a_copy_that_waits_for_a_deploy_has_its_commit_or_does_not_start(world, fails):
    id = world.serving()
    world.push(id, fails=True)
    world.settle()
    sha = world.push(id, fails=fails, lock="new", step_seconds=30)
    world.until(lambda: world.store.deploys.count(sha=sha, status="running"))
    (copy,) = start(world, id)
    if fails:
        assert f"The deploy of {sha[:7]} failed" in str(copy.error)
    else:
        assert (copy.state, copy.batch.release.sha) == ("ready", sha)
