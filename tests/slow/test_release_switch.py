"""`host install` over release 0.2, with the real playbook, release.sh, pip and venv.

The host is a mount namespace, in which whatever the playbook writes is thrown away. It has no
systemd and builds no image, so systemctl and the two checks are programs that note what they see.
"""

import sys

import pytest

from previewer import __version__
from tests.support.overlay_host import PLAYBOOKS, overlay_host, without_packages
from tests.support.release import RELEASES, unpack

CONFIG = 'url = "https://ci.example.test"\npreview_domain = "previews.example.test"\n'
VENV = "/opt/previewer/venv"
# It notes its arguments, and whether each file of 0.2 is as it was installed.
NOTE = """#!/bin/sh
sha256sum --status -c /opt/sums 2>/dev/null && files=old || files=new
echo "$files: $*" >>/opt/notes
"""
SYSTEMCTL = """#!/bin/sh
case $1 in show | reset-failed) exec echo 0 ;; esac
[ -e /run/systemd/system/previewer.service.d/hold.conf ] || exec note "$@"
[ "$1" != restart ] || note hold "$2"
"""
FAKES = {
    "note": NOTE,
    "systemctl": SYSTEMCTL,
    "systemd-analyze": "#!/bin/sh",
}
# In place of a check, the release that would run it says which it is.
CHECK = """#!/bin/sh
set -e
previewer=$1; shift
$previewer "$@" --help >/dev/null
note "$@" by $(${previewer%-m *} -c 'import previewer; print(previewer.__version__)')
[ ! -e /opt/refuse ]
"""
CHECKS = [f"node --check by {__version__}", f"image build by {__version__}"]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with overlay_host(tmp_path_factory.mktemp("switch"), FAKES | {"check": CHECK}) as host:
        yield host


def play(host, *, config=CONFIG, playbook="host.yml", cut_before=None, status=0):
    """Run a playbook's tasks for the release, and return the notes and Ansible's output."""
    host.prepare(config)
    stage = host.stage
    (stage / "previewer.hcl").write_text((stage / "release/version").read_text())
    # No server runs, so none can be waited for.
    script = (stage / "release.sh").read_text()
    (stage / "release.sh").write_text(script.replace('\n"$@"', '\nawait() { :; }\n"$@"'))
    text = (PLAYBOOKS / playbook).read_text()
    tasks = without_packages(text.replace("{{ new_previewer }}", "check '{{ new_previewer }}'"))
    if cut_before:
        block = next(each["block"] for each in tasks["tasks"] if "block" in each)
        names = [each["name"] for each in block]
        block.insert(names.index(cut_before), {"ansible.builtin.meta": "end_play"})
    host.run(": >/opt/notes")
    output = host.play(tasks, stopped=True, status=status)
    return host.run("cat /opt/notes").splitlines(), output


def go_back_to_0_2(host):
    """Put 0.2's wheel in the venv and its units in place, with a database."""
    if not (old := host.folder / "old").exists():
        unpack(RELEASES / "0.2", old)
    wheel = "from previewer.operate.wheel import *; print(write_wheel(Path.cwd()))"
    host.run(f"""
        cd {old}
        {VENV}/bin/pip install -q --no-deps --force-reinstall $({sys.executable} -c '{wheel}')
        find {VENV}/lib/*/site-packages/previewer -type f | xargs sha256sum >/opt/sums
        rm /opt/previewer/*/installed
        for unit in $(find . -name 'previewer*.service.j2'); do
            grep ^ExecStart= $unit >/etc/systemd/system/$(basename $unit .j2)
        done
        runuser -u previewer touch /var/lib/previewer/previewer.db
    """)


def test_a_first_install_has_its_command_even_if_a_check_fails_and_a_rerun_finishes_it(host):
    host.run("touch /opt/refuse")
    play(host, status=2)
    host.run("rm /opt/refuse; /usr/local/bin/previewer doctor --help")
    assert play(host)[0] == [f"new: {each}" for each in (*CHECKS, "daemon-reload")]
    assert "changed=0" in play(host)[1]


def test_a_failed_check_puts_0_2_back(host):
    go_back_to_0_2(host)
    host.run("touch /opt/refuse")
    notes, output = play(host, status=2)
    host.run("rm /opt/refuse")
    assert "The last release runs again" in output
    assert (notes[0], notes[-1]) == (f"old: {CHECKS[0]}", "old: restart previewer")


def test_0_2_is_whole_until_its_server_stops_and_its_commands_start_afterwards(host):
    starts = host.run("sed -n s/^ExecStart=//p /etc/systemd/system/previewer*.service").splitlines()
    assert play(host)[0] == [
        *(f"old: {each}" for each in (*CHECKS, "hold previewer", "daemon-reload")),
        *("new: daemon-reload", "new: restart previewer", "new: stop previewer-node"),
    ]
    # Nomad's job has the same command as the node's unit.
    assert len(starts) == 4 and f"{VENV}/bin/previewer node" in starts
    for command in starts:
        assert "Usage: previewer" in host.run(f"runuser -u previewer -- {command} --help")
    assert not host.run("find /opt/previewer -maxdepth 2 -name unpacked -o -name previous -prune")


def test_a_changed_configuration_restarts_the_server_and_installs_nothing(host):
    installed = "stat -c %y /opt/previewer/*/installed"
    before = host.run(installed)
    notes, _ = play(host, config=f'{CONFIG}log_format = "json"\n')
    assert "new: restart previewer" in notes and "new: hold previewer" not in notes
    assert host.run(installed) == before


@pytest.mark.parametrize("task", ["Replace the release that runs", "Write the systemd units"])
def test_a_rerun_finishes_an_upgrade_that_was_cut_off(host, task):
    go_back_to_0_2(host)
    assert play(host, cut_before=task)[0][-2] == "old: hold previewer"
    assert play(host)[0][-2:] == ["new: restart previewer", "new: stop previewer-node"]
    host.run("test ! -e /var/lib/previewer/probation; /usr/local/bin/previewer serve --help")


def test_a_node_of_a_fleet_keeps_0_2_until_its_restart(host):
    go_back_to_0_2(host)
    host.run("mkdir -p /etc/nomad.d")
    notes, _ = play(host, playbook="join.yml")
    assert notes[1:] == [*(f"old: {each}" for each in CHECKS), "new: restart nomad"]
