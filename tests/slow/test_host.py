"""An installation's life on two fresh Debian servers, by the manual's commands. In this order."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from previewer.admin.demo.git import files_in
from tests.support.cli import NOTES, NOTES_TOML
from tests.support.node import wait_for
from tests.support.packaging import ROOT
from tests.support.release import RELEASES, unpack
from tests.support.servers import PREVIEW, running_servers

# It must not fall asleep between two looks at the node's records.
TOML = f'{NOTES_TOML}[preview]\nsleep_after = "1d"'
BACKUPS = '[backup]\nplace = "/srv/backup"\nkeep = 2\n'
# As on Ubuntu 25.04 and later.
CONFINE = """
cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
"""
DROP_PRIVILEGES = "bwrap --bind / / setpriv --reuid=1 true 2>&1 || true"

pytestmark = pytest.mark.timeout(4 * 3600)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    unpack(RELEASES / "0.1", old := folder / "old")
    servers = running_servers(
        folder, [old, ROOT], os.environ.get("PREVIEWER_TEST_RUNTIME", "emulation")
    )
    with ThreadPoolExecutor() as threads, servers as (first, second):
        second.run(f"{CONFINE} rm /var/lib/apt/lists/*_*")
        # It is needed only for the recovery, and has a processor to itself until then.
        prepared = threads.submit(second.install, "--stopped")
        first.install(cwd=old)
        first.run("cp /etc/systemd/system/previewer*.service /root")
        repo = first.github.create_repository("acme/notes", {"README": ""})
        yield SimpleNamespace(first=first, second=second, prepared=prepared, repo=repo)


def test_release_0_1_is_installed_with_sudo_and_previews_a_pull_request_over_https(hosts):
    hosts.repo.push("topic", files_in(NOTES) | {"previewer.toml": TOML})
    pull = hosts.repo.open_pull_request("topic")
    hosts.first.deliver()
    hosts.first.until(sha=pull.head_sha, state="running")
    hosts.first.write("kept")
    wait_for("the comment", lambda: f"https://{PREVIEW}.previews.example.test" in pull.comment, 300)


def test_an_upgrade_that_is_never_healthy_puts_0_1_back(hosts):
    host = hosts.first
    records = "cat /var/lib/previewer-node/pool/*/*/record.json; ls /var/lib/previewer-node/pool/*"
    before, started = host.run(records), host.app()["started"]
    (broken := host.config.with_name("broken.toml")).write_text(
        f'listen = "127.0.0.1:22"\n{host.config.read_text()}'
    )
    assert "The last release runs again" in host.install(config=broken, status=1)
    assert (host.app("/notes"), host.app()["started"]) == (["seeded", "kept"], started)
    assert host.run(records) == before and "--deep" not in host.run("previewer doctor --help")


def test_an_upgrade_keeps_the_preview_and_proves_itself_under_apparmor(hosts):
    host, pull = hosts.first, hosts.repo.pulls[1]
    started = host.app()["started"]
    assert "not permitted" in host.run(CONFINE + DROP_PRIVILEGES)
    host.add(BACKUPS)
    assert "the sample is gone" in host.install()
    assert host.app()["started"] == started
    assert host.run("ps -o user= -p $(systemctl show -P MainPID previewer)") == "previewer"
    assert host.run("ls /var/lib/previewer/previewer.before-upgrade.db")
    assert not host.get("made-up.previews", "/")
    assert not host.get("ci", f"/internal/certificate?domain={PREVIEW}.previews.example.test")
    pull.push({"version.txt": "upgraded"})
    host.deliver()
    host.until(sha=pull.head_sha, state="running")
    assert (host.app()["version"], host.app("/notes")) == ("upgraded", ["seeded", "kept"])


def test_a_second_install_changes_nothing_and_a_reboot_loses_nothing(hosts):
    host = hosts.first
    assert "changed something: 0." in host.install("--no-check")
    host.debian.reboot()
    assert host.app("/notes") == ["seeded", "kept"]
    assert "previewer-backup.timer" in host.run("systemctl list-timers")


def test_the_units_of_0_1_start_this_release(hosts):
    host = hosts.first
    restart = "systemctl daemon-reload; systemctl restart previewer-node previewer"
    host.run(f"cd /etc/systemd/system; cp /root/previewer*.service .; {restart}")
    assert host.app("/notes") == ["seeded", "kept"]


def test_a_scheduled_backup_is_recovered_onto_the_second_host(hosts):
    first, second = hosts.first, hosts.second
    started = first.app()["started"]
    first.run("systemctl start previewer-backup")
    hosts.prepared.result()
    sending = ["ssh", "-F", first.debian.ssh_config, "ops@debian", "sudo tar -cC /srv backup"]
    with subprocess.Popen(sending, stdout=subprocess.PIPE) as sender:
        receiving = ["ssh", "-F", second.debian.ssh_config, "ops@debian", "sudo tar -xC /srv"]
        subprocess.run(receiving, stdin=sender.stdout, check=True)
    with ThreadPoolExecutor() as threads:
        removal = threads.submit(first.host, "uninstall", "--yes")
        second.run("previewer recover /srv/backup")
        assert "the sample is gone" in second.install()
        removal.result()
    assert (second.app("/notes"), second.app()["started"]) == (["seeded", "kept"], started)


def test_uninstalling_leaves_only_the_data_until_that_is_purged(hosts):
    host = hosts.first
    left = "ls -d /opt/previewer /etc/previewer /var/lib/previewer* /etc/systemd/system/previewer*"
    assert host.run(left, check=False).split() == [
        "/etc/previewer",
        "/var/lib/previewer",
        "/var/lib/previewer-node",
    ]
    assert not host.run("losetup -a; pgrep -f '[p]reviewer-gvisor'", check=False)
    host.host("uninstall", "--purge", "--yes")
    assert not host.run(left, check=False)
