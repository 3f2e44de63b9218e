"""What is said of a command beforehand is what it then does, and that is told afterwards."""

import pytest

from previewer.common.errors import Conflict
from previewer.server.model import Fate
from tests.simulation.source import Config


def forecast(world, id, kind, name=None):
    return world.call(lambda server: server.forecasts.of(world.preview(id), kind, name))


def test_a_redeploy_foresees_the_rewind_of_a_push_that_failed(world):
    id = world.serving()
    assert forecast(world, id, "redeploy") == Fate(data="kept")
    world.break_calls("guest.step", id, "once")
    sha = world.push(id, migrations=("edited",))
    world.settle()
    told = forecast(world, id, "redeploy")
    assert told == Fate(data="rewound", saved=f"before-{sha[:7]}-2")
    assert world.command(id, "redeploy").fate == told
    assert not world.rows(id) and world.saved(id)[told.saved] == {1}


@pytest.mark.parametrize("kind", ["redeploy", "reset"])
def test_no_checkpoint_is_promised_of_data_that_does_not_exist(world, kind):
    id = world.open(fails=True)
    world.settle()
    assert forecast(world, id, kind) == Fate(data="new")


def test_an_expired_previews_data_is_said_to_be_where_it_is(world):
    id = world.serving()
    world.pass_days(8)
    assert forecast(world, id, "redeploy") == Fate(data="kept", source="expired")
    assert forecast(world, id, "remove") == Fate(data="deleted", checkpoints=1)
    assert forecast(world, id, "reset") == Fate(data="replaced", saved="expired")
    assert world.command(id, "reset").fate == Fate(data="replaced", saved="expired")


def test_a_forecast_is_refused_as_its_command_would_be(world):
    id = world.serving()
    world.set_open(id, False)
    with pytest.raises(Conflict, match="is closed"):
        forecast(world, id, "reset")


def test_one_reply_gives_the_forecast_and_then_the_outcome(world):
    id = world.serving()
    world.push(id, step_seconds=10)
    world.settle()
    world.say(id, "/preview reset")
    world.until(lambda: world.comments(id)[1:])
    assert "**Under way.** Its data will be replaced with a newly" in world.comments(id)[1]
    world.settle()
    [_, reply] = world.comments(id)
    assert "**Done.** Its data was replaced" in reply and "Under way" not in reply
    assert "comment `/preview restore before-reset`" in reply


def test_a_deploy_that_keeps_the_data_gets_no_reply(world):
    id = world.serving()
    world.say(id, "/preview deploy")
    world.settle()
    assert len(world.deploys(id)) == 2 and len(world.comments(id)) == 1


def test_a_refused_comment_does_not_bring_a_removed_fork_back(world):
    world.configure(Config(forks="approve"))
    id = world.open("fork")
    world.writes.may_remove.add(id)
    world.call(lambda server: server.service.remove(world.preview(id)))
    world.say(id, "/preview deploy")
    world.wait(15)
    status, reply = world.comments(id)
    assert "Not done" in reply and not world.store.previews.count(removed_at=None)
    assert f"`/preview deploy {world.github.pulls[1].head.sha}`" in status


def test_a_process_that_stays_up_again_is_no_longer_said_to_keep_exiting(world, monkeypatch):
    id = world.serving()
    exits = "".join(f"previewer: web exited at {int(world.scheduler.now)}\n" for _ in range(3))
    monkeypatch.setattr(world.node, "console", lambda id: exits)
    world.until(lambda: "web keeps exiting" in world.comments(id)[0])
    world.until(lambda: "keeps exiting" not in world.comments(id)[0])
    assert len(world.deploys(id)) == 1
