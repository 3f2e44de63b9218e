"""A closed or expired preview has no machine, and its data waits until a stated time."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest

from previewer.common.errors import Conflict
from previewer.server.model import Phase, now
from previewer.server.previews.retention import data_ends_at, moment
from tests.simulation.github import Pull
from tests.simulation.source import DROP, Config
from tests.support.server import file_report


def is_all_gone(world):
    return not world.backend.machines() and all(e.template for e in world.backend.snapshots())


def ends_at(world, id):
    return data_ends_at(world.preview(id), world.settings.limits)


def test_closing_keeps_the_disk_and_the_checkpoints_and_reopening_brings_them_back(world):
    id = world.serving()
    world.command(id, "checkpoint", "mine")
    assert world.answers(id)
    world.set_open(id, False)
    assert not world.backend.machines() and not world.answers(id)
    assert world.saved(id) == {"mine": {1}, "closed": {1, 2}}
    assert world.store.checkpoints.last(name="closed").memory_lost
    assert abs(ends_at(world, id) - now() - timedelta(days=14)) < timedelta(minutes=1)
    assert f"waits until {moment(ends_at(world, id))}" in world.comments(id)[0]
    assert "`/preview destroy`" in world.comments(id)[0]
    assert (world.server.lookup.listed(), len(world.server.lookup.closed())) == ([], 1)
    with pytest.raises(Conflict, match="is closed"):
        world.submit(id, "wake")

    world.pass_days(13)
    world.set_open(id, True)
    world.settle()
    assert world.rows(id) == {1, 2} and ends_at(world, id) is None
    assert "Preview ready" in world.comments(id)[0]
    assert {"closed", "reopened"} <= set(world.events(id))


@pytest.mark.parametrize(("kept", "days"), [(False, 14), (True, 90)])
@pytest.mark.parametrize("outage", [False, True])
def test_everything_goes_when_the_time_ends(world, kept, days, outage):
    id = world.serving()
    world.command(id, "checkpoint", "mine")
    world.call(lambda server: server.service.pin(world.preview(id), kept))
    world.set_open(id, False)
    world.pass_days(days - 0.01)
    assert world.saved(id)["closed"] == {1}
    if outage:
        world.kill()
    world.pass_days(0.02)
    world.start()
    world.wait(15)
    assert is_all_gone(world) and "No data is left" in world.comments(id)[0]


def test_a_reopening_during_an_outage_is_heard_before_anything_is_deleted(world):
    id = world.serving()
    world.set_open(id, False)
    world.kill()
    world.set_open(id, True)
    world.pass_days(20)
    world.start()
    world.settle()
    assert world.rows(id) == {1}


def test_github_being_down_does_not_put_the_end_off_for_long(world):
    world.set_open(world.serving(), False)
    world.kill()
    world.pass_days(20)
    world.break_calls("github.", None, "hang for ever", definite=False)
    world.start()
    world.until(lambda: is_all_gone(world), seconds=330)


def test_a_comment_deletes_the_waiting_data_now_and_reopening_then_starts_afresh(world):
    id = world.serving()
    world.set_open(id, False)
    world.writes.may_remove.add(id)
    world.say(id, "/preview destroy")
    world.wait(15)
    assert is_all_gone(world)
    assert "deleted for good, with any data and its 1 checkpoint" in world.comments(id)[1]
    world.set_open(id, True)
    assert world.server.lookup.find("shop-pr-1").id != id


def test_one_that_never_had_data_leaves_nothing_to_wait(world):
    id = world.open(fails=True)
    world.settle()
    world.set_open(id, False)
    assert world.preview(id).status.phase is Phase.GONE and is_all_gone(world)


def test_waiting_data_takes_no_place_and_a_reopening_waits_for_one(world):
    world.configure(previews=1)
    first = world.serving()
    world.set_open(first, False)
    second = world.serving()
    world.set_open(first, True)
    assert "limit of 1 preview." in world.comments(first)[0] and not world.backend.machine(first)
    assert "waits until" in world.comments(first)[0]
    world.set_open(second, False)
    world.until(lambda: world.preview(first).status.release, seconds=700)
    assert world.rows(first) == {1}


def test_a_commit_fails_its_check_until_the_server_has_room_for_it(world):
    world.configure(previews=1)
    first = world.serving()
    head = world.commits.add(world.github.default)
    world.github.pulls[2] = Pull(2, "team", head)
    world.deliver(world.github.announce("pull_request", action="opened", number=2))
    world.settle()
    assert world.github.statuses[head.sha]["state"] == "failure"
    world.set_open(first, False)
    world.until(lambda: world.github.statuses[head.sha]["state"] == "success", seconds=700)


def test_a_reopened_fork_needs_approval_of_what_it_pushed_meanwhile(world):
    id = world.serving("fork")
    pull, served = world.github.pulls[1], world.preview(id).spec.sha
    world.set_open(id, False)
    world.github.default = world.commits.add(world.github.default, config=Config(forks="approve"))
    pull.head = world.commits.add(pull.head)
    world.set_open(id, True)
    world.settle()
    assert world.backend.contents(id).sha == served
    assert "waiting for approval" in world.comments(id)[0]


def test_a_commit_that_fails_after_a_reopening_leaves_the_last_one_serving_its_data(world):
    id = world.serving()
    pull, served = world.github.pulls[1], world.preview(id).spec.sha
    world.set_open(id, False)
    pull.head = world.commits.add(pull.head, fails=True)
    world.set_open(id, True)
    world.settle()
    assert (world.backend.contents(id).sha, world.rows(id)) == (served, {1})
    assert f"is still serving `{served[:7]}`, with its data" in world.comments(id)[0]


def test_a_closed_preview_can_be_cloned_and_its_checkpoints_viewed(world):
    id = world.serving()
    world.call(lambda server: file_report(server, "0" * 8, world.preview(id), "robin", "Bad"))
    world.set_open(id, False)
    report = world.store.checkpoints.last(name="report")
    visit = world.visit_view(id, lambda views, preview: views.of_checkpoint(preview, report.id))
    world.until(visit.done)
    assert visit.result()
    world.command(id, "clone", "copy")
    assert world.rows(world.server.lookup.find("copy").id) == {1}


def test_a_machine_whose_disk_cannot_be_kept_stays_until_it_can(world):
    id = world.serving()
    world.break_calls("node.capture", id, definite=False)
    world.set_open(id, False)
    world.wait(30)
    assert world.backend.machine(id).state == "asleep" and not world.answers(id)
    assert "could not keep the machine's disk" in world.comments(id)[0]
    world.faults.heal()
    world.pass_days(0.01)
    assert world.saved(id) == {"closed": {1}} and not world.backend.machines()


@pytest.mark.parametrize("way_back", ["push", "wake", "redeploy", "reset"])
def test_an_expired_preview_comes_back_with_its_data_unless_it_is_reset(world, way_back):
    id = world.serving()
    world.pass_days(8)
    assert not world.backend.machines() and world.saved(id) == {"expired": {1}}
    assert "brings it back with its data" in world.comments(id)[0]
    assert f"waits until {moment(ends_at(world, id))}" in world.comments(id)[0]
    world.push(id) if way_back == "push" else world.submit(id, way_back)
    world.settle()
    assert world.rows(id) == (set() if way_back == "reset" else {1})
    world.pass_days(6)
    assert world.saved(id)["expired"] == {1}


def test_waking_runs_no_migration_that_a_restore_had_undone(world):
    id = world.serving()
    sha = world.push(id, migrations=("init", "drop"))
    world.settle()
    world.command(id, "restore", f"before-{sha[:7]}")
    world.pass_days(8)
    world.command(id, "wake")
    assert (world.backend.contents(id).migrations, world.rows(id)) == (("init",), {1})


def test_the_end_of_an_expired_previews_wait_spares_what_people_saved(world):
    id = world.serving()
    world.command(id, "checkpoint", "mine")
    world.pass_days(8)
    world.pass_days(14)
    assert list(world.saved(id)) == ["mine"] and ends_at(world, id) is None
    assert "with new data" in world.comments(id)[0] and "purged" in world.events(id)


@pytest.mark.parametrize("down", ["server", "node", "host"])
def test_an_outage_is_no_idleness(world, down):
    id = world.serving()
    world.pass_days(3)
    if down == "host":
        world.scheduler.suspended = 8 * 24 * 3600
        world.scheduler.now += world.scheduler.suspended
    else:
        world.kill() if down == "server" else world.break_calls("node.", None, definite=False)
        world.pass_days(8)
    world.faults.heal()
    world.start()
    world.wait(90)
    world.pass_days(3.9)
    assert world.preview(id).status.phase is Phase.ASLEEP
    world.pass_days(0.2)
    assert world.preview(id).status.phase is Phase.EXPIRED


def test_a_short_disk_takes_only_waiting_data_that_nobody_used(world):
    used, unused = world.serving(), world.open()
    world.settle()
    for id in (used, unused):
        world.set_open(id, False)
    assert "goes sooner" in world.comments(unused)[0]
    assert "goes sooner" not in world.comments(used)[0]
    world.backend.low_on_disk = True
    world.wait(60)
    assert (world.saved(used), world.saved(unused)) == ({"closed": {1}}, {})


def test_forks_waiting_data_has_a_limit_that_takes_no_used_data(world):
    world.configure(waiting_forks=2)
    unused = world.open("fork")
    world.settle()
    world.set_open(unused, False)
    used = []
    for _ in range(2):
        used.append(world.serving("fork"))
        world.set_open(used[-1], False)
    assert not world.saved(unused) and all(map(world.saved, used))
    with pytest.raises(pytest.fail.Exception, match="did not happen"):
        world.open("fork")
    assert "limits.waiting_forks" in world.store.pull_requests.last(number=4).refusal


def test_a_change_of_trust_sets_a_bots_data_aside(world):
    id = world.serving("bot")
    config = replace(world.github.default.config, bots="trusted")
    world.github.default = world.commits.add(world.github.default, config=config)
    world.invariants.bots_were_trusted = True
    world.deliver(world.github.announce("push", ref="refs/heads/main"))
    world.wait(30)
    new = world.server.lookup.find("shop-pr-1")
    assert world.saved(id) == {"closed": {1}} and not world.rows(new.id)
    assert f"the closed preview `{world.preview(id).name}`" in world.comments(new.id)[0]


@pytest.mark.parametrize("others_write", [False, True])
def test_a_row_stays_where_the_comment_said_through_a_close_an_expiry_and_twenty_edits(
    world, others_write
):
    id = world.serving()
    world.set_open(id, False)
    world.set_open(id, True)
    world.pass_days(8)
    world.command(id, "wake")
    named = []
    for edit in range(20):
        world.push(id, migrations=(f"edit {edit}",))
        world.settle()
        named += re.findall(r"data back, comment `/preview restore (\S+)`", world.comments(id)[0])
        assert not others_write or world.answers(id)
    assert world.saved(id)[named[0]] == {1}
    assert others_write or f"`/preview restore {named[0]}`" in world.comments(id)[0]


def test_a_node_that_is_down_on_the_date_does_not_cost_a_reopened_preview_its_data(world):
    id = world.serving()
    world.set_open(id, False)
    world.pass_days(13.9)
    world.break_calls("node.", None, definite=False)
    world.wait(60)
    world.set_open(id, True)
    world.pass_days(20)
    world.faults.heal()
    world.settle()
    assert world.rows(id) == {1}


@pytest.mark.parametrize("how", ["reopened", "pushed"])
def test_one_that_is_wanted_back_and_refused_gets_the_full_time_again(world, how):
    id = world.serving()
    world.set_open(id, False) if how == "reopened" else world.pass_days(7.1)
    world.pass_days(13.5)
    pull = world.github.pulls[1]
    pull.head = world.commits.add(pull.head, config=Config(broken=True))
    world.set_open(id, True)
    world.pass_days(13.5)
    assert {1} in world.saved(id).values()


def test_a_restored_preview_is_reopened_as_it_was(world):
    id = world.serving()
    sha = world.push(id, migrations=("edited",))
    world.settle()
    world.command(id, "restore", f"before-{sha[:7]}")
    assert world.answers(id)
    world.set_open(id, False)
    world.set_open(id, True)
    world.settle()
    assert world.rows(id) == {1, 2} and "Preview restored" in world.comments(id)[0]


def test_a_full_server_does_not_skip_a_check_that_fails_on_lost_data(world):
    world.configure(Config(on_data_loss="fail"), previews=1)
    world.serving()
    head = world.commits.add(world.github.default, migrations=("init", DROP))
    world.github.pulls[2] = Pull(2, "team", head)
    world.deliver(world.github.announce("pull_request", action="opened", number=2))
    world.wait(15)
    assert world.github.statuses[head.sha]["state"] == "failure"


def test_removing_the_last_waiting_checkpoint_ends_the_wait(world):
    id = world.serving()
    world.pass_days(8)
    world.writes.removed_checkpoints.add((id, "expired"))
    world.command(id, "remove_checkpoint", "expired")
    assert "no data waiting" in world.comments(id)[0] and "until" not in world.comments(id)[0]


def test_checkpoints_go_once_their_date_has_passed_although_nothing_is_deployed(world):
    id = world.serving()
    world.call(lambda server: server.service.pin(world.preview(id), True))
    for _ in range(12):
        world.command(id, "reset")
        assert world.answers(id)
    assert len(world.saved(id)) == 12
    world.pass_days(15)
    world.pass_days(0.1)
    assert len(world.saved(id)) == sum(not e.template for e in world.backend.snapshots()) == 10
