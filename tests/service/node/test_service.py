"""A real node that starts no machine."""

import fcntl
import stat
import subprocess
from contextlib import closing, suppress
from ipaddress import IPv4Address

import httpx
import pytest

from previewer.common.errors import Invalid, NotFound, WrongInstallation
from previewer.common.protocol import GIB, INSTALLATION_HEADER, Shape
from previewer.node import host
from previewer.node.programs import run, run_contained
from previewer.node.sandbox.network import Network
from previewer.server.machines.client import NodeClient
from tests.support.node import INSTALLATION, Guest, needs_root, running_node, wait_for

pytestmark = needs_root


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with running_node(tmp_path_factory.mktemp("node"), runtime="emulation") as node:
        yield node


def test_only_root_may_use_the_socket(node):
    assert stat.S_IMODE(node.socket.stat().st_mode) == 0o600


@pytest.mark.parametrize("options", [[], ["--purge", "--yes"]])
def test_a_folder_in_use_is_refused(node, options):
    refused = node.command(*options)
    assert refused.returncode != 0
    assert "already running" in refused.stderr
    assert node.client.info().runtime == "emulation"


def test_what_does_not_exist_is_reported_and_leaves_nothing(node):
    with pytest.raises(NotFound, match="no snapshot missing"):
        Guest(node.client, "one", "missing").create()
    with pytest.raises(NotFound, match="no machine one"):
        node.client.dial("one", 22)
    with pytest.raises(Invalid, match="no image called"):
        node.client.template(Shape(image="other", cpus=1, memory=GIB, disk=2 * GIB), print)
    assert node.client.machine("one") is None
    assert not node.machine_folder("one").exists()


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("DELETE", "/v1/machines/..%2Fsnapshots", b"", 400),
        ("DELETE", "/v1/machines/one%0A", b"", 400),
        ("DELETE", "/v1/snapshots/template-1", b"", 400),
        ("POST", "/v1/machines/one/restore", b'{"snapshot": "../x"}', 400),
        ("POST", "/v1/templates", b"{", 400),
        ("POST", "/v1/templates", bytes(5_000_000), 413),
        ("GET", "/v1/machines/one/ports/70000", b"", 400),
    ],
    ids=["path", "newline", "reserved", "path in body", "not JSON", "too large", "port"],
)
def test_bad_requests_are_refused_with_a_hint(node, method, path, body, status):
    with httpx.Client(transport=httpx.HTTPTransport(uds=str(node.socket))) as http:
        response = http.request(
            method, f"http://node{path}", content=body, headers={INSTALLATION_HEADER: INSTALLATION}
        )
    assert response.status_code == status
    assert response.json()["hint"]


@pytest.mark.parametrize("installation", ["another", None])
def test_a_node_obeys_only_the_first_installation_that_it_saw(node, installation):
    node.client.machines()
    node.stop()
    node.start()
    with closing(NodeClient(node.socket, installation=installation)) as other:
        for call in (other.machines, lambda: other.remove("one"), lambda: other.dial("one", 22)):
            with pytest.raises(WrongInstallation, match=f"write {INSTALLATION} to installation-id"):
                call()
    assert node.client.machines() == []


def test_a_node_describes_itself_to_a_caller_with_no_id(node):
    node.client.machines()
    with closing(NodeClient(node.socket)) as doctor:
        assert doctor.info().runtime == "emulation"
        assert doctor.mismatch is None


def test_deleting_the_binding_gives_the_node_to_the_next_installation(node):
    node.client.machines()
    (binding := node.folder / "installation-id").unlink()
    with closing(NodeClient(node.socket, installation="another")) as other:
        assert other.machines() == []
    with pytest.raises(WrongInstallation, match=f"delete {binding}"):
        node.client.info()
    binding.unlink()


def test_the_pool_is_mounted_again_after_a_reboot(node):
    pool = node.folder / "pool"
    (pool / "witness").write_text("kept")
    assert node.stop() == 0
    if pool.is_mount():
        subprocess.run(["umount", pool], check=True)
    node.start()
    assert (pool / "witness").read_text() == "kept"


def test_the_hosts_own_addresses_are_recognised():
    network = Network.create()
    with network.open_tap(), network.entered():
        run("ip", "link", "set", "tap0", "up")
        for address in ("192.0.2.1/24", "192.0.2.2/24"):
            run("ip", "address", "add", address, "dev", "tap0")
        asked = ("192.0.2.1", "192.0.2.2", "192.0.2.3", "198.51.100.1")
        owned = [host.owns(IPv4Address(address)) for address in asked]
    network.close()
    assert owned == [True, True, False, False]


def test_an_interrupted_build_step_leaves_no_process_or_mount(tmp_path):
    def interrupt(line):
        raise KeyboardInterrupt

    def unlocked():
        with (tmp_path / "lock").open() as lock, suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) is None

    (tmp_path / "mount").mkdir()
    script = 'cd "$0"; mount -t tmpfs none mount; setsid flock lock sh -c "echo held; sleep 600"'
    with pytest.raises(KeyboardInterrupt):
        run_contained(["sh", "-ec", script, tmp_path], {}, interrupt)

    wait_for("the step's children to die", unlocked)
    assert not (tmp_path / "mount").is_mount()
