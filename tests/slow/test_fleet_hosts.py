"""A fleet of two fresh Debian servers, by the manual's commands. In this order."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from previewer.admin.demo.git import files_in
from tests.support.cli import NOTES, NOTES_TOML
from tests.support.nomad import QUIET, needs_nomad
from tests.support.packaging import ROOT
from tests.support.servers import running_servers

FLEET = '[fleet]\nnomad_url = "http://10.88.0.1:4646"\nauthority_file = "fleet.pem"\n'
NOMAD = """
data_dir = "/var/lib/nomad"
bind_addr = "{address}"
server {{
  enabled = {leads}
  bootstrap_expect = 1
}}
client {{
  enabled = true
  servers = ["10.88.0.1:4647"]
  cpu_total_compute = 4000
}}
"""
NOMAD_UNIT = (
    "[Service]\nExecStart=/usr/local/bin/nomad agent -config /etc/nomad.d\nKillMode=process\n"
)
RECEIVED = "cat /sys/class/net/$(ip -o -4 address | awk '/10.88/ {print $2}')/statistics/rx_bytes"
# It must stay awake, however long the emulated hosts take.
TOML = (
    NOTES_TOML.replace("[machine]", '[machine]\nimage = "minimal"')
    + '[preview]\nsleep_after = "1d"'
)

pytestmark = [needs_nomad, pytest.mark.timeout(4 * 3600)]


def join(host, server):
    own = NOMAD.format(address=host.debian.address, leads=json.dumps(host is server))
    host.run("mkdir /etc/nomad.d; cat >/etc/nomad.d/quiet.hcl", QUIET)
    host.run("cat >/etc/nomad.d/own.hcl", own)
    host.run("cat >/etc/systemd/system/nomad.service; systemctl start nomad", NOMAD_UNIT)
    return host.install("--join", host.debian.address, config=server.config)


def drain(fleet, source, target):
    """Returns how many bytes reached the target."""
    host = fleet.hosts[source]
    command = f"nomad node drain -address=http://{host.debian.address}:4646 -self -yes -detach"
    before, began = int(fleet.hosts[target].run(RECEIVED)), time.monotonic()
    host.run(f"{command} -enable -no-deadline")
    fleet.server.until(node=target, state="running")
    page = fleet.server.app()
    took, sent = time.monotonic() - began, int(fleet.hosts[target].run(RECEIVED)) - before
    print(f"The drain to {target} took {took:.0f} s, and sent {sent / 2**20:.1f} MiB")
    assert (page["counter"], fleet.server.app("/notes")) == (1, ["seeded", "kept"])
    host.run(f"{command} -disable")
    return sent


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    with running_servers(folder, [ROOT]) as (server, node):
        server.add(FLEET)
        yield SimpleNamespace(server=server, node=node, hosts={"debian1": server, "debian2": node})


def test_both_hosts_join_and_the_server_proves_itself(fleet):
    with ThreadPoolExecutor() as threads:
        said = list(threads.map(join, fleet.hosts.values(), [fleet.server] * 2))
    assert all("is a node of the fleet" in each for each in said)
    assert "the sample is gone" in fleet.server.install()
    listed = json.loads(fleet.server.run("previewer nodes --json"))
    assert {each["name"]: each["state"] for each in listed} == dict.fromkeys(fleet.hosts, "up")


def test_a_pull_request_is_placed_on_one_of_them(fleet):
    repo = fleet.server.github.create_repository("acme/notes", {"README": ""})
    repo.push("topic", files_in(NOTES) | {"previewer.toml": TOML})
    pull = repo.open_pull_request("topic")
    fleet.server.deliver()
    assert fleet.server.until(sha=pull.head_sha, state="running")["node"] in fleet.hosts
    fleet.server.write("kept")


def test_a_drain_moves_it_with_its_memory_and_sends_the_image_at_most_once(fleet):
    first = fleet.server.until()["node"]
    (second,) = fleet.hosts.keys() - {first}
    drain(fleet, first, second)
    assert drain(fleet, second, first) < 100 * 2**20, "the image alone takes about 150 MiB"


def test_a_node_that_is_lost_takes_it_along_and_brings_it_back(fleet):
    if fleet.server.until()["node"] == "debian1":
        drain(fleet, "debian1", "debian2")
    os.kill(fleet.node.debian.pid, signal.SIGSTOP)
    try:
        fleet.server.until(available=False)
    finally:
        os.kill(fleet.node.debian.pid, signal.SIGCONT)
    fleet.server.until(available=True)
    assert (fleet.server.app()["counter"], fleet.server.app("/notes")) == (1, ["seeded", "kept"])
