"""One life of the kill campaign. `tests/slow/test_kills.py` is the whole of it."""

import random
import signal
import time
from functools import partial

from tests.e2e.test_checkpoints import preview_with_data
from tests.support.campaign import VICTIMS, Campaign
from tests.support.life import Life, repository_with_base

OPERATIONS = ("create", "deploy", "checkpoint", "restore", "sleep", "close", "reopen", "teardown")


def test_a_preview_survives_a_kill_in_every_operation(world, host):
    new_life = partial(Life, world, repository_with_base(world))
    chance, campaign = random.Random(1), Campaign(world, host, new_life, OPERATIONS)
    victims = chance.sample(VICTIMS * 3, len(OPERATIONS))
    campaign.live({o: (v, chance.random()) for o, v in zip(OPERATIONS, victims, strict=True)})
    assert len(campaign.kills) >= 4


def test_a_crash_is_told_although_a_sleep_a_deploy_or_a_close_is_under_way(world, host):
    pull, name, url = preview_with_data(world)

    def crash_during(begin):
        """A stopped hypervisor holds the operation at its first call to the guest."""
        world.get(url)
        assert host.signal_hypervisor(signal.SIGSTOP)
        begun = begin()
        time.sleep(2)
        assert host.signal_hypervisor(signal.SIGKILL)
        return begun

    def assert_told(crashes):
        assert "stopped unexpectedly" in (world.preview(pull)["notice"] or "")
        assert world.crashes(name) == crashes

    with crash_during(lambda: world.cli.start("sleep", name)) as sleep:
        said = sleep.communicate()[0]
    assert sleep.returncode == 1 and "last writes may be lost" in said, said
    world.get(url)
    assert_told(1)

    crash_during(lambda: pull.push({"version.txt": "three"}))
    world.deployed(pull)
    assert_told(2)

    crash_during(pull.close)
    world.until(pull, state="expired", data_in="closed")
    assert_told(3)
    pull.reopen()
    world.until(pull, state="running")
    assert_told(3)
