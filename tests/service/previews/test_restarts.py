"""What a new server must assume about the time before it."""

from datetime import timedelta

from previewer.model import Phase, now


def test_a_visit_that_was_never_recorded_still_puts_off_expiry(world):
    id = world.serving()
    world.kill()
    long_ago = now() - timedelta(days=8)
    world.store.previews.update(id, active_at=long_ago)
    world.backend.stamp(id, world.backend.machine(id).stamp.model_copy(update={"active_at": None}))
    world.start()
    world.wait(30)
    assert world.preview(id).status.phase is Phase.RUNNING and world.answers(id)
