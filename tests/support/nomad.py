"""A real Nomad with ACLs and TLS, and two clients, in namespaces with no uplink.

Inside `running_cluster`, this thread and all that it starts are in the server's namespace.
"""

import json
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from previewer.admin.demo.installation import PREVIEWER
from previewer.node.programs import run
from previewer.node.sandbox.network import Network
from previewer.server.machines.fleet.authority import Authority
from tests.support.internet import self_signed
from tests.support.node import wait_for

needs_nomad = pytest.mark.skipif(not shutil.which("nomad"), reason="Put Nomad on PATH.")

HUB = "10.77.0.1"
NAMES = {"one": "10.77.0.2", "two": "10.77.0.3"}
# Room for the node, its anchor, and two machines of 512 MiB.
MEMORY_MB = 1700
# By default, Nomad probes cloud metadata addresses, looks for Consul and checks for updates.
QUIET = """
disable_update_check = true
consul {
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}
client {
  options {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }
}
"""
SERVER = """
server {{
  enabled = true
  bootstrap_expect = 1
}}
acl {{ enabled = true }}
tls {{
  http = true
  ca_file = "{pem}"
  cert_file = "{pem}"
  key_file = "{pem}"
}}
"""
CLIENT = """
client {{
  enabled = true
  servers = ["{hub}:4647"]
  network_interface = "wire"
  cpu_total_compute = 4000
  memory_total_mb = {memory}
  gc_disk_usage_threshold = 100
  meta {{
    previewer_address = "{address}:7443"
    previewer_program = "{program}"
    previewer_config = "{config}"
  }}
}}
acl {{ enabled = true }}
plugin "raw_exec" {{
  config {{ enabled = true }}
}}
"""


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self._pem = self_signed(folder / "nomad.pem", f"IP:{HUB}")
        trust = ssl.create_default_context(cafile=self._pem)
        self.http = stack.enter_context(
            httpx.Client(base_url=f"https://{HUB}:4646/v1", verify=trust, trust_env=False)
        )
        self.settings = {
            "fleet.nomad_url": f"https://{HUB}:4646",
            "fleet.nomad_ca_file": str(self._pem),
            "fleet.nomad_token_file": str(folder / "token"),
            "fleet.authority_file": str(folder / "authority.pem"),
        }

    def start_server(self):
        self.server = self._agent("server", HUB, SERVER.format(pem=self._pem))

        def has_leader():
            with suppress(httpx.TransportError):
                return HUB in self.http.get("/status/leader").text

        wait_for("Nomad", has_leader, 60)

    def bootstrap(self):
        answer = wait_for(
            "its ACLs", lambda: (r := self.http.post("/acl/bootstrap")).is_success and r
        )
        self.http.headers["X-Nomad-Token"] = token = answer.json()["SecretID"]
        (self.folder / "token").write_text(token)

    def start_client(self, name, network):
        address, config = NAMES[name], self.folder / f"{name}.toml"
        certificate = self.folder / f"{name}.pem"
        certificate.write_text(Authority(self.folder / "authority.pem").for_node(address))
        settings = {
            "state_dir": str(self.folder / f"{name}-state"),
            "node.runtime": "microvm",
            "node.listen": f"{address}:7443",
            "node.certificate_file": str(certificate),
        }
        config.write_text(
            "".join(f"{key} = {json.dumps(each)}\n" for key, each in settings.items())
        )
        self._stack.callback(
            subprocess.run, [*PREVIEWER, "node", "--purge", "--yes", "--config", config], check=True
        )
        program = Path(sys.executable).with_name("previewer")
        text = CLIENT.format(
            hub=HUB, memory=MEMORY_MB, address=address, program=program, config=config
        )
        with network.entered():
            self._agent(name, address, text)

    def node(self, name):
        return next(each for each in self.http.get("/nodes").json() if each["Name"] == name)

    def drain(self, name):
        spec = {"DrainSpec": {"Deadline": 3600 * 10**9}}
        self.http.post(f"/node/{self.node(name)['ID']}/drain", json=spec).raise_for_status()

    def undrain(self, name):
        self.http.post(
            f"/node/{self.node(name)['ID']}/eligibility", json={"Eligibility": "eligible"}
        )

    def reservations(self):
        live = [
            each for each in self.http.get("/allocations").json() if each["DesiredStatus"] == "run"
        ]
        return sorted(
            each["NodeName"]
            for each in live
            if each["JobID"].startswith("previewer-machine-")
            and each["ClientStatus"] in ("pending", "running")
        )

    def connect(self, name, connected):
        run("ip", "link", "set", name, *(("master", "hub") if connected else ("nomaster",)))

    def _agent(self, name, address, text):
        own = f'name = "{name}"\nbind_addr = "{address}"\ndata_dir = "{self.folder / name}"\n'
        (config := self.folder / f"{name}.d").mkdir(exist_ok=True)
        (config / "quiet.hcl").write_text(QUIET)
        (config / "own.hcl").write_text(own + text)
        # Its tasks, their machines and their mounts all end with it.
        contained = ["unshare", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"]
        with (self.folder / f"nomad-{name}.log").open("a") as log:
            command = [*contained, "nomad", "agent", f"-config={config}"]
            agent = subprocess.Popen(command, stdout=log, stderr=log)
        self._stack.callback(agent.wait)
        self._stack.callback(agent.kill)
        return agent


@contextmanager
def running_cluster(folder):
    with ExitStack() as stack:
        stack.callback(_remove_new_cgroups, set(_nomad_cgroups()))
        hub = stack.enter_context(closing(Network.create()))
        stack.enter_context(hub.entered())
        _ip(
            "link set lo up",
            "link add hub type bridge",
            f"address add {HUB}/24 dev hub",
            "link set hub up",
        )
        cluster = Cluster(folder, stack)
        cluster.start_server()
        cluster.bootstrap()
        for name, address in NAMES.items():
            network = stack.enter_context(closing(Network.create()))
            with network.entered():
                handle = stack.enter_context(Path("/proc/thread-self/ns/net").open("rb"))
            peer = f"/proc/{threading.get_native_id()}/fd/{handle.fileno()}"
            _ip(
                f"link add {name} type veth peer name wire netns {peer}",
                f"link set {name} master hub up",
            )
            with network.entered():
                _ip("link set lo up", f"address add {address}/24 dev wire", "link set wire up")
            cluster.start_client(name, network)
        yield cluster


def _ip(*commands):
    run("ip", "-batch", "-", stdin="\n".join(commands))


def _nomad_cgroups():
    tops = [*Path("/sys/fs/cgroup").glob("*/nomad"), *Path("/sys/fs/cgroup").glob("nomad.slice")]
    return [each for top in tops for each in top.glob("**")]


def _remove_new_cgroups(before):
    for folder in sorted(set(_nomad_cgroups()) - before, reverse=True):
        folder.rmdir()
