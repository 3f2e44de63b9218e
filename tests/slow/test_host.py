"""`host install` on a fresh Debian server over SSH, with certificates from Pebble."""

import json
import subprocess

import pytest

from tests.support.cli import Cli
from tests.support.debian import running_debian
from tests.support.internet import self_signed
from tests.support.node import wait_for
from tests.support.pebble import running_pebble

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


@pytest.mark.timeout(3 * 3600)
def test_a_host_is_installed_once_serves_https_and_keeps_previews_through_an_upgrade(tmp_path):
    cli, config = Cli({}, tmp_path), tmp_path / "config.toml"
    with running_debian(tmp_path) as debian, running_pebble(tmp_path, debian.ports) as pebble:
        debian.run(TRUST, pebble.own_certificate + pebble.root)
        config.write_text(CONFIG.format(directory=pebble.directory))
        (roots := tmp_path / "roots.pem").write_text(pebble.root)

        def install():
            options = ("--config", config, "--ssh-config", debian.ssh_config)
            return cli("host", "install", "root@debian", *options, timeout=7200).stdout

        def get(host, path="/", trust=roots):
            route = f"::127.0.0.1:{debian.ports[443]}"
            curl = ["curl", "-sf", "--noproxy", "*", "--cacert", trust, "--connect-to", route]
            url = f"https://{host}.example.test{path}"
            return subprocess.run([*curl, url], capture_output=True, text=True).stdout

        install()
        wait_for("a certificate", lambda: get("ci", "/healthz"), 300)
        assert debian.run("ps -o user= -p $(systemctl show -P MainPID previewer)") == "previewer"
        assert "changed something: 0." in install()

        debian.run("previewer new box")
        debian.run("previewer exec box -- bash", COUNT_REQUESTS)
        count = int(wait_for("the preview", lambda: get("box.previews"), 300))
        assert not get("made-up.previews")
        assert not get("ci", "/internal/certificate?domain=box.previews.example.test")
        findings = json.loads(debian.run("previewer doctor --json"))
        assert {"server", "tls", "dns"} <= {
            each["check"] for each in findings if each["status"] == "ok"
        }

        processes = "pgrep qemu-system; systemctl show -P MainPID previewer previewer-node"
        hypervisor, *services = debian.run(processes).split()
        debian.run("rm /opt/previewer/*/installed")
        wildcard = self_signed(tmp_path / "wildcard.pem", "DNS:*.previews.example.test")
        config.write_text(
            f'{config.read_text()}certificate_file = "{wildcard}"\nkey_file = "{wildcard}"\n'
        )
        install()
        assert set(debian.run(processes).split()) & {hypervisor, *services} == {hypervisor}
        assert (
            int(wait_for("the wildcard", lambda: get("box.previews", trust=wildcard), 300)) > count
        )
