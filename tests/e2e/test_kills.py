"""One life of the kill campaign. `tests/slow/test_kills.py` is the whole of it."""

import random

from tests.support.campaign import VICTIMS, Campaign

OPERATIONS = ("create", "deploy", "checkpoint", "restore", "sleep", "teardown")


def test_a_preview_survives_a_kill_in_every_operation(world, host):
    chance, campaign = random.Random(1), Campaign(world, host, OPERATIONS)
    victims = chance.sample(VICTIMS * 2, len(OPERATIONS))
    campaign.live({o: (v, chance.random()) for o, v in zip(OPERATIONS, victims, strict=True)})
    assert len(campaign.kills) >= 4
