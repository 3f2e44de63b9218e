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
from statistics import median

import pytest

from tests.support.campaign import OPERATIONS, VICTIMS, Campaign
from tests.support.host import Host
from tests.support.world import running_world

MOMENTS = 7
SEED = os.environ.get("PREVIEWER_TEST_SEED", "1")


@pytest.fixture(scope="module", params=["microvm", "gvisor"])
def campaign(request, tmp_path_factory):
    with running_world(tmp_path_factory.mktemp("kills"), {"node.runtime": request.param}) as world:
        world.wait_for("the node", lambda: world.server.api("/node").is_success)
        host = Host(world.server)
        with closing(host.node):
            yield Campaign(world, host)


@pytest.mark.parametrize("victim", VICTIMS)
@pytest.mark.parametrize("moment", range(MOMENTS))
def test_nothing_is_lost_doubled_or_left(campaign, victim, moment):
    chance = random.Random(f"{SEED} {victim} {moment}")
    try:
        campaign.live({each: (victim, (moment + chance.random()) / MOMENTS) for each in OPERATIONS})
    finally:
        for pull in campaign.repo.pulls.values():
            if pull.open:
                pull.close()
            if preview := campaign.world.preview(pull):
                campaign.world.cli("rm", preview["name"], "--yes")


def test_at_least_a_hundred_kills_were_made(campaign):
    took = campaign.recoveries
    print(Counter(victim for _, victim in campaign.kills))
    print(f"From a kill to the checked result: median {median(took):.1f} s, most {max(took):.1f} s")
    assert len(campaign.kills) >= 100
