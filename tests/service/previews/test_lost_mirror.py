"""The sweep mends a mirror that was lost, though no pull request has changed."""

from tests.simulation.github import ORIGIN


def test_open_pull_requests_are_fetched_again_and_can_be_redeployed(world):
    ids = [world.serving(kind) for kind in ("team", "fork")]
    del world.mirrors[ORIGIN]
    world.wait(int(world.settings.sweep_interval.total_seconds()) + 30)
    heads = [pull.head.sha for pull in world.github.pulls.values()]
    assert [world.mirrors[ORIGIN].has(sha) for sha in heads] == [True, True]
    assert [world.deploys(id) for id in ids] == [[(sha, "succeeded")] for sha in heads]
    assert [world.command(id, "redeploy").status for id in ids] == ["succeeded"] * 2
