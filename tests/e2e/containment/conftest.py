"""These tests have a server of their own, on a network with no uplink."""

import pytest

from previewer.common.runtimes import has
from tests.support.host import Host
from tests.support.internet import small_internet, trusted_by_new_processes
from tests.support.world import running_world


@pytest.fixture(scope="module")
def internet(tmp_path_factory):
    with (
        small_internet(tmp_path_factory.mktemp("internet")) as internet,
        trusted_by_new_processes(internet.certificate),
    ):
        yield internet


@pytest.fixture(scope="module", params=["microvm", "gvisor", "container"])
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def shared_world(internet, runtime, tmp_path_factory):
    internet.visits.clear()
    internet.lookups.clear()
    folder = tmp_path_factory.mktemp("sealed")
    (folder / "dump").write_text("customers")
    settings = {
        "node.runtime": runtime,
        "node.allow_emulated_forks": runtime == "microvm",
        "limits.log": "256KiB",
        'dumps."*"': "dump",
    }
    with running_world(folder, settings, app=True) as world:
        world.wait_for("the node", lambda: world.server.api("/node").is_success)
        yield world


@pytest.fixture(scope="module")
def isolates(shared_world):
    """Whether the runtime takes isolated code."""
    return has(shared_world.server.api("/node").json()["runtime"], "own kernel")


@pytest.fixture(scope="module")
def isolation(isolates):
    if not isolates:
        pytest.skip("A runtime without its own kernel runs no isolated code.")


@pytest.fixture(scope="module")
def host(shared_world):
    host = Host(shared_world.server)
    yield host
    host.node.close()
