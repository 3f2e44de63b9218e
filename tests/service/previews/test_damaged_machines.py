"""A preview whose node cannot read its machine's record."""

import pytest

from previewer.server.model import Phase


@pytest.mark.parametrize(("kind", "name"), [("restore", "saved"), ("reset", None)])
def test_only_a_restore_or_a_reset_mends_it_and_keeps_its_data(world, kind, name):
    id = world.serving()
    world.command(id, "checkpoint", "saved")
    assert world.answers(id)
    rows = world.rows(id)
    world.backend.damaged.add(id)
    assert "damaged" in world.command(id, "restart").error
    assert world.preview(id).status.phase is Phase.BROKEN

    assert world.command(id, kind, name).status == "succeeded"
    assert world.saved(id)[f"before-{kind}"] == rows and world.answers(id)
    assert "damaged" not in str(world.preview(id).status)


def test_a_reset_replaces_one_whose_first_deploy_failed(world):
    id = world.open(fails=True)
    world.settle()
    world.backend.damaged.add(id)
    world.push(id, fails=False)
    world.settle()
    assert "damaged" in world.preview(id).status.error
    assert world.command(id, "reset").error is None and world.answers(id)
