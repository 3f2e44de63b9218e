"""Each of the server, the node and the hypervisor is killed all through each operation.

Each operation is timed once, and each victim is then killed at MOMENTS moments spread over that
time. PREVIEWER_TEST_SEED shifts them. After each operation the database must hold exactly the
acknowledged rows, and so must a view and a recovered backup. After the last there must be one
comment, and no process, namespace or file.
"""

import os
import random
from collections import Counter
from contextlib import closing
from functools import partial
from statistics import median

import pytest

from tests.support.campaign import VICTIMS, Campaign
from tests.support.host import Host
from tests.support.life import OPERATIONS, Life, repository_with_base, start_backup
from tests.support.world import running_world

MOMENTS = 7
SEED = os.environ.get("PREVIEWER_TEST_SEED", "1")


@pytest.fixture(scope="module", params=["microvm", "gvisor"])
def campaign(request, tmp_path_factory):
    with running_world(tmp_path_factory.mktemp("kills"), {"node.runtime": request.param}) as world:
        world.wait_for("the node", lambda: world.server.api("/node").is_success)
        host, new_life = Host(world.server), partial(Life, world, repository_with_base(world))
        # The first backup stores the image, and would be a poor measure of the others' time.
        assert start_backup(world).wait() == 0
        with closing(host.node):
            yield Campaign(world, host, new_life, OPERATIONS)


@pytest.mark.parametrize("victim", VICTIMS)
@pytest.mark.parametrize("moment", range(MOMENTS))
def test_nothing_is_lost_doubled_or_left(campaign, victim, moment):
    chance = random.Random(f"{SEED} {victim} {moment}")
    try:
        campaign.live({each: (victim, (moment + chance.random()) / MOMENTS) for each in OPERATIONS})
    finally:
        campaign.world.remove_previews(keep_bases=True)


def test_at_least_a_hundred_kills_were_made(campaign):
    took = campaign.recoveries
    print(Counter(victim for _, victim in campaign.kills))
    print(f"From a kill to the checked result: median {median(took):.1f} s, most {max(took):.1f} s")
    assert len(campaign.kills) >= 100
