"""What a new server must assume about the time before it."""

from datetime import timedelta

from previewer.server.model import Phase, now


def test_a_visit_that_was_never_recorded_still_puts_off_expiry(world):
    id = world.serving()
    world.kill()
    long_ago = now() - timedelta(days=8)
    world.store.previews.update(id, active_at=long_ago)
    world.backend.stamp(id, world.backend.machine(id).stamp.model_copy(update={"active_at": None}))
    world.start()
    world.wait(30)
    assert world.preview(id).status.phase is Phase.RUNNING and world.answers(id)


def test_a_deploy_that_is_cut_short_keeps_its_checkpoints_name(world):
    id = world.serving()
    sha = world.push(id, step_seconds=20, migrations=("init", "slow"))
    world.until(lambda: id in world.guests.in_step)
    world.kill()
    world.start()
    world.settle()
    assert world.deploys(id)[-2:] == [(sha, "cancelled"), (sha, "succeeded")]
    assert [each.name for each in world.store.checkpoints.all()] == [f"before-{sha[:7]}"]


def test_a_command_that_names_a_withdrawn_checkpoint_does_not_get_its_successor(world):
    id = world.serving()
    world.push(id, step_seconds=20)
    world.submit(id, "reset")
    world.until(lambda: world.store.checkpoints.count(name="before-reset"))
    removal = world.submit(id, "remove_checkpoint", "before-reset")
    world.kill()
    world.start()
    world.settle()
    assert world.store.commands.get(removal.id).status == "failed"
    assert world.store.checkpoints.count(name="before-reset-2")


def test_restarts_of_the_node_are_not_one_outage_if_a_request_got_through_between(world):
    id = world.serving()
    world.break_calls("node.", None, definite=False)
    for _ in range(3):
        world.call(lambda server: server.gates.note_return(id))
        world.wait(20)
    assert not world.preview(id).status.unavailable_since
    world.until(lambda: world.preview(id).status.unavailable_since)
