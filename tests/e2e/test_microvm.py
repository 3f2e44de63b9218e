"""The promises that matter most, on a server whose machines are gVisor's."""

import pytest

from tests.e2e import test_checkpoints
from tests.support.cli import NOTES_TOML
from tests.support.host import Host
from tests.support.world import running_world

test_rollback = test_checkpoints.test_migrations_that_fail_destroy_or_are_edited_cost_no_data
test_restore = (
    test_checkpoints.test_a_restore_brings_back_memory_files_and_database_and_can_be_undone
)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with running_world(
        tmp_path_factory.mktemp("gvisor"), {"node.runtime": "gvisor"}, app=True
    ) as world:
        yield world


def test_docker_is_refused_before_a_machine_is_made(world):
    toml = NOTES_TOML.replace("[machine]", '[machine]\nservices = ["docker"]')
    preview = world.deployed(world.open({"previewer.toml": toml}), "failed")
    assert "docker cannot run on gvisor" in preview["error"] and not preview["deploy"]["steps"]


def test_a_clone_of_a_base_keeps_its_data_through_a_reboot_of_the_host(world):
    repo = world.repository()
    repo.push("main", {})
    world.bases(repo)
    preview = world.deployed(world.open({"a": "1"}, repo))
    assert preview["runtime"] == "gvisor" and preview["deploy"]["base"]
    world.write(preview["url"], "kept")
    world.kill_server_and_node()
    (host := Host(world.server)).lose_power()
    host.node.close()
    world.server.start()
    assert world.notes(preview["url"]) == ["seeded", "kept"]
