"""A bot's deploy that is running when the default branch stops trusting bots."""

from tests.simulation.source import Config


def test_it_is_cancelled_and_runs_again_without_secrets(world, monkeypatch):
    world.configure(Config(bots="trusted"))
    world.invariants.bots_were_trusted = True
    world.call(lambda server: world.set_secret())
    # No pull request stands behind a clone, so nothing sets it aside.
    world.command(world.serving("bot"), "clone", "shop-pr-1-copy")
    id = world.store.previews.last(name="shop-pr-1-copy").id
    had_secret, roll_out = [], world.guests.roll_out

    def noting(machine, plan, *rest, **options):
        if machine.id == id:
            had_secret.append("API_KEY" in plan.variables)
        return roll_out(machine, plan, *rest, **options)

    monkeypatch.setattr(world.guests, "roll_out", noting)
    monkeypatch.setattr(world.guests, "duration", lambda step, commit: 20)
    command = world.submit(id, "redeploy")
    world.until(lambda: had_secret)
    world.github.default = world.commits.add(world.github.default, config=Config())
    world.deliver(world.github.announce("push", ref="refs/heads/main"))
    world.until(lambda: world.store.commands.get(command.id).status == "succeeded", 300)
    assert [status for _, status in world.deploys(id)[-2:]] == ["cancelled", "succeeded"]
    assert had_secret == [True, False]
