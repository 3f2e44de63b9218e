"""A host for the real playbooks: a mount namespace, in which whatever they write is thrown away."""

import json
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from previewer.admin import install
from previewer.common.config.settings import load_settings
from tests.support.packaging import ROOT

PLAYBOOKS = ROOT / "previewer/admin/playbooks"
NAMESPACE = """
set -e
for folder in /etc /usr /var/lib /var/log /opt; do
    mkdir -p layers$folder/upper layers$folder/work
    layers=$PWD/layers$folder
    mount -t overlay -o lowerdir=$folder,upperdir=$layers/upper,workdir=$layers/work none $folder
done
for folder in /run/systemd /etc/systemd/system; do
    mkdir -p $folder
    mount -t tmpfs -o mode=755 none $folder
done
install fakes/* /usr/sbin
echo ready
exec cat
"""


class OverlayHost:
    def __init__(self, folder, pid):
        self.folder = folder
        self.pid = pid
        self.stage = folder / "stage"
        self.shell = ["nsenter", "-m", "-t", str(pid), "env", "-u", "PYTHONPATH", "sh", "-ec"]

    def run(self, script, status=0):
        done = subprocess.run([*self.shell, script], input="", capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def prepare(self, config):
        """Stage this release with a configuration."""
        shutil.rmtree(self.stage, ignore_errors=True)
        (file := self.folder / "config.toml").write_text(config)
        install.stage(load_settings(file), file, self.stage)

    def play(self, playbook, *, stopped, status=0):
        """Run a play on what is staged, and return Ansible's output."""
        (self.folder / "play.yml").write_text(json.dumps([playbook]))
        variables = {"stage": str(self.stage), "fleet": False, "stopped": stopped, "check": False}
        variables |= {"optional_units": {}, "ansible_python_interpreter": "/usr/bin/python3"}
        return self.run(
            f"cd {self.folder}; export PATH=/usr/sbin:/usr/bin ANSIBLE_PIPELINING=1; "
            f"ANSIBLE_HOME=$PWD ANSIBLE_ROLES_PATH={PLAYBOOKS}/roles "
            f"{Path(sys.executable).with_name('ansible-playbook')} -i host, -c local play.yml "
            f"-e {shlex.quote(json.dumps(variables))}",
            status,
        )


def without_packages(text):
    """Return a playbook's play, less the system's packages and all that needs Caddy."""
    (play,) = yaml.safe_load(text)
    play["roles"].remove("host_packages")
    play["tasks"] = [each for each in play["tasks"] if "Caddy" not in each["name"]]
    return play


@contextmanager
def overlay_host(folder, fakes):
    """Yield a host without previewer. `fakes` has scripts by name, which come first on its PATH."""
    (folder / "fakes").mkdir()
    for name, text in fakes.items():
        (folder / "fakes" / name).write_text(text)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-m", "sh", "-c", NAMESPACE], cwd=folder, **pipes) as holder:
        assert holder.stdout.readline() == b"ready\n"
        host = OverlayHost(folder, holder.pid)
        host.run("id previewer || useradd --system previewer")
        host.run("rm -rf /opt/previewer /etc/previewer* /var/lib/previewer*")
        yield host
