import os

import pytest

from tests.support.host import Host
from tests.support.world import running_world


@pytest.fixture(scope="session")
def shared_runtime():
    """The runtime is not the subject of these tests, so it is the quickest one."""
    return os.environ.get("PREVIEWER_TEST_RUNTIME", "gvisor")


@pytest.fixture(scope="session")
def shared_world(tmp_path_factory, shared_runtime):
    folder = tmp_path_factory.mktemp("world")
    (folder / "dump.sql").write_text("SELECT 1;")  # or `doctor` would rightly fail
    settings = {
        "node.runtime": shared_runtime,
        "limits.awake_memory": "2GiB",
        # So that previews are same-site, as they are under a real domain.
        "preview_domain": "test.localhost",
        "sweep_interval": "1d",
        "github.submodules": ["acme/*"],
        'dumps."acme/dumped"': str(folder / "dump.sql"),
    }
    with running_world(folder, settings, app=True) as world:
        world.wait_for("the node", lambda: world.server.api("/node").is_success)
        yield world


@pytest.fixture(scope="session")
def host(shared_world):
    host = Host(shared_world.server)
    yield host
    host.node.close()


@pytest.fixture
def world(shared_world, host):
    """The shared server, with no previews before or after the test."""
    log, before = shared_world.server.log, host.footprint()
    start = log.stat().st_size
    yield shared_world
    print(log.read_bytes()[start:].decode())
    shared_world.remove_previews()
    shared_world.wait_for("nothing to be left", lambda: host.footprint() == before, 60)
