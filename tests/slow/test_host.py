"""`host install` on a fresh Debian server over SSH, with Pebble's certificates and nested KVM."""

import json
import shutil
import subprocess
from base64 import b64encode
from types import SimpleNamespace

import pytest

from tests.support.cli import Cli
from tests.support.debian import running_debian
from tests.support.internet import self_signed
from tests.support.node import wait_for
from tests.support.nomad import QUIET, needs_nomad
from tests.support.packaging import ROOT
from tests.support.pebble import running_pebble

SUITE = "tests/e2e/test_runtimes.py"
CONFIG = """
url = "https://ci.example.test"
preview_domain = "previews.example.test"
[tls]
acme_directory = "{directory}"
"""
# Not among the extra authorities, which would call for another guest image.
TRUST = """cat >/usr/share/ca-certificates/test.crt; echo test.crt >>/etc/ca-certificates.conf
update-ca-certificates; echo 127.0.0.1 ci.example.test doctor.previews.example.test >>/etc/hosts"""
COUNT_REQUESTS = r"""setsid perl -e '
socket S, 2, 1, 0; bind S, pack("S n x12", 2, 8000); listen S, 9;
while (accept C, S) { sysread C, $_, 9999; print C "HTTP/1.0 200 OK\r\n\r\n", ++$n; close C }
' &>/dev/null &"""

NOMAD = """
name = "joined"
data_dir = "/var/lib/nomad"
server {
  enabled = true
  bootstrap_expect = 1
}
client {
  enabled = true
  cpu_total_compute = 4000
}
"""
NOMAD_UNIT = """[Service]
ExecStart=/usr/local/bin/nomad agent -config /etc/nomad.d
KillMode=process
"""

pytestmark = pytest.mark.timeout(3 * 3600)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    cli, config = Cli({}, folder), folder / "config.toml"
    with running_debian(folder) as debian, running_pebble(folder, debian.ports) as pebble:
        debian.run(TRUST, pebble.own_certificate + pebble.root)
        config.write_text(CONFIG.format(directory=pebble.directory))
        (roots := folder / "roots.pem").write_text(pebble.root)

        def install(*more):
            options = (*more, "--config", config, "--ssh-config", debian.ssh_config)
            return cli("host", "install", "root@debian", *options, timeout=7200).stdout

        def get(host, path="/", trust=roots):
            route = f"::127.0.0.1:{debian.ports[443]}"
            curl = ["curl", "-sf", "--noproxy", "*", "--cacert", trust, "--connect-to", route]
            url = f"https://{host}.example.test{path}"
            return subprocess.run([*curl, url], capture_output=True, text=True).stdout

        install()
        yield SimpleNamespace(
            run=debian.run, copy=debian.copy, install=install, get=get, config=config
        )


def test_the_server_is_unprivileged_behind_https_and_a_second_run_changes_nothing(host):
    wait_for("a certificate", lambda: host.get("ci", "/healthz"), 300)
    assert host.run("ps -o user= -p $(systemctl show -P MainPID previewer)") == "previewer"
    assert "changed something: 0." in host.install()
    findings = json.loads(host.run("previewer doctor --json"))
    passed = {each["check"] for each in findings if each["status"] == "ok"}
    assert {"server", "tls", "dns", "virtualisation"} <= passed


def test_a_preview_gets_a_certificate_and_runs_on_through_an_upgrade(host, tmp_path):
    host.run("previewer new box")
    host.run("previewer exec box -- bash", COUNT_REQUESTS)
    count = int(wait_for("the preview", lambda: host.get("box.previews"), 300))
    assert not host.get("made-up.previews")
    assert not host.get("ci", "/internal/certificate?domain=box.previews.example.test")

    processes = "pgrep qemu-system; systemctl show -P MainPID previewer previewer-node"
    hypervisor, *services = host.run(processes).split()
    host.run("rm /opt/previewer/*/installed")
    wildcard = self_signed(tmp_path / "wildcard.pem", "DNS:*.previews.example.test")
    with host.config.open("a") as file:
        file.write(f'certificate_file = "{wildcard}"\nkey_file = "{wildcard}"\n')
    host.install()
    assert set(host.run(processes).split()) & {hypervisor, *services} == {hypervisor}
    assert (
        int(wait_for("the wildcard", lambda: host.get("box.previews", trust=wildcard), 300)) > count
    )


@needs_nomad
def test_the_host_joins_a_fleet_and_keeps_its_preview(host):
    hypervisor = host.run("pgrep qemu-system")
    host.copy(shutil.which("nomad"), "/usr/local/bin/")
    host.run("mkdir /etc/nomad.d; cat >/etc/nomad.d/quiet.hcl", QUIET)
    host.run("cat >/etc/nomad.d/own.hcl", NOMAD)
    host.run("cat >/etc/systemd/system/nomad.service; systemctl start nomad", NOMAD_UNIT)
    with host.config.open("a") as file:
        file.write('[fleet]\nnomad_url = "http://127.0.0.1:4646"\nauthority_file = "fleet.pem"\n')
    host.install("--join", "127.0.0.1")
    host.install()

    def is_adopted():
        return '"node": "joined"' in host.run("previewer ls --json", check=False)

    wait_for("the node", is_adopted, 600)
    assert host.run("pgrep qemu-system") == hypervisor
    assert host.run("previewer exec box -- hostname") == "box"


def test_the_runtime_suite_passes_on_nested_kvm(host):
    assert '"runtime": "kvm"' in host.run("previewer ls --json")
    host.run("previewer rm box --yes")
    files = ["pyproject.toml", "tests/support", SUITE]
    archive = subprocess.check_output(["tar", "-czf", "-", "--exclude=*.pyc", "-C", ROOT, *files])
    host.run(
        "systemctl stop previewer previewer-node; base64 -d | tar -xzf -",
        b64encode(archive).decode(),
    )
    host.run("/opt/previewer/venv/bin/pip install pytest pytest-timeout")
    options = "--noconftest -k microvm --basetemp /var/tmp/tests"
    assert " passed" in host.run(f"/opt/previewer/venv/bin/python -m pytest {options} {SUITE}")
