"""Each of the server, the node and a hypervisor is killed all through a masking and a review.

The method is that of test_kills.py. A job must end with the result of an unbroken one, and leave no
machine. A masking must also leave no real value in any file or free block.
"""

import os
import random
from contextlib import closing
from functools import partial

import pytest

from tests.e2e.test_reviews import APP, changes, review_of, with_base
from tests.support.campaign import VICTIMS, Campaign
from tests.support.database_servers import Servers
from tests.support.host import Host
from tests.support.masking import (
    files_with_planted_values,
    listed,
    make_dump,
    mask_file,
    reaches,
)
from tests.support.world import running_world

MOMENTS = 3
SEED = os.environ.get("PREVIEWER_TEST_SEED", "1")


class Masking:
    def __init__(self, world, dump, name):
        self.world, self.dump, self.name = world, dump, name

    def run(self):
        before = reaches(self.world, "postgres", state="ready")["masked_at"]
        with self.dump.open("a") as file:
            file.write(f"-- {self.name}\n")
        self.world.wait_for("its start", lambda: listed(self.world, "postgres")["progress"])
        yield
        done = reaches(self.world, "postgres", state="ready", progress=None)
        yield
        assert done["masked_at"] > before and (done["rows"], done["error"]) == (400, None)
        assert files_with_planted_values(self.world) == []


class Review:
    def __init__(self, world, repo, name):
        self.world, self.repo, self.name = world, repo, name

    def run(self):
        edited = APP.replace("on Mondays", f"on {self.name}")
        pull = self.world.open({"app.py": edited}, self.repo, self.name)
        # So that only the review's own machines have hypervisors.
        self.world.cli("sleep", self.world.deployed(pull)["name"])
        yield
        review, pages = review_of(self.world, pull)
        yield
        assert changes(pages) == {("/", None): "changed", ("/", "admin"): "changed"}, review
        self.world.comment(pull, "Of 12 pages visited, 2 changed")
        assert len(pull.comments) == 1
        pull.close()
        self.world.cli("rm", self.world.until(pull, data_in="closed")["name"], "--yes")


@pytest.fixture(scope="module", params=["microvm", "gvisor"])
def runtime(request):
    return request.param


@pytest.fixture(scope="module", params=["masking", "review"])
def campaign(request, runtime, tmp_path_factory):
    settings = {"node.runtime": runtime}
    if request.param == "masking":
        dump = tmp_path_factory.mktemp("operator") / "postgres.sql"
        with Servers() as servers:
            dump.write_bytes(make_dump(servers.server("postgres"), "postgres"))
        (mask := dump.with_suffix(".toml")).write_text(mask_file("postgres"))
        settings['dumps."acme/postgres".file'] = str(dump)
        settings['dumps."acme/postgres".mask'] = str(mask)
    with running_world(tmp_path_factory.mktemp("kills"), settings) as world:
        world.wait_for("the node", lambda: world.server.api("/node").is_success)
        if request.param == "masking":
            new_life = partial(Masking, world, dump)
            reaches(world, "postgres", state="ready")
        else:
            new_life = partial(Review, world, with_base(world))
            # The first builds the browser's machine, and would be a poor measure of the others.
            list(new_life("first").run())
        host = Host(world.server)
        with closing(host.node):
            yield Campaign(world, host, new_life, ("run",))


@pytest.mark.parametrize("victim", VICTIMS)
@pytest.mark.parametrize("moment", range(MOMENTS))
def test_a_job_ends_as_an_unbroken_one_would(campaign, victim, moment):
    chance = random.Random(f"{SEED} {victim} {moment}")
    try:
        campaign.live({"run": (victim, (moment + chance.random()) / MOMENTS)})
    finally:
        campaign.world.remove_previews(keep_bases=True)
