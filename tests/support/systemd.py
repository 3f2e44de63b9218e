"""The real systemd, as a user's manager that runs an overlay host's units and no others."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from previewer.node.sandbox.cgroups import unified_hierarchy
from tests.support.node import wait_for

SYSTEMD = Path("/lib/systemd/systemd")
_FOLDERS = """XDG_RUNTIME_DIR=/run/systemd/user XDG_CONFIG_HOME=/etc/user \
SYSTEMD_UNIT_PATH=/etc/systemd/system:/run/systemd/system:/etc/user/systemd/user"""
FAKES = {
    "systemctl": f'#!/bin/sh\n{_FOLDERS} exec /usr/bin/systemctl --user "$@"',
    "journalctl": "#!/bin/sh\ntail -n 15 /var/log/units",
}
_PREPARE = """
mkdir -p /run/systemd/system /run/systemd/user /run/previewer /etc/user/systemd/user
cd /etc/user/systemd/user
for target in basic default multi-user shutdown; do echo '[Unit]' >$target.target; done
mkdir previewer.service.d previewer-node.service.d
echo '[Service]
StandardOutput=append:/var/log/units' >previewer.service.d/log.conf
cp previewer.service.d/log.conf previewer-node.service.d
# The node needs the host's own cgroups and mounts.
echo '[Service]
ExecStart=
ExecStart=/usr/bin/nsenter -m -t {pid} /opt/previewer/venv/bin/previewer node
' >previewer-node.service.d/host.conf
"""
# It takes over the cgroup that it starts in, and is shown no controller that it could change.
_START = """
echo $$ >{cgroup}/cgroup.procs
exec unshare -m sh -ec 'mount -t cgroup2 none /sys/fs/cgroup
exec env -i {folders} SYSTEMD_GENERATOR_PATH=/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none \
    setpriv --pdeathsig KILL {systemd} --user --log-target=console >>/var/log/units 2>&1'
"""


@contextmanager
def running_systemd(host):
    host.run(_PREPARE.format(pid=host.pid))
    (cgroup := unified_hierarchy() / f"previewer-systemd-{os.getpid()}").mkdir()
    start = _START.format(cgroup=cgroup, folders=_FOLDERS, systemd=SYSTEMD)
    with subprocess.Popen([*host.shell, start], stdin=subprocess.DEVNULL):
        try:
            wait_for("systemd", lambda: host.run("systemctl show -P Version || true"))
            # As that of the system's manager is, since the server has a user of its own.
            host.run("chmod 777 /run/systemd/user/systemd/notify")
            yield
        finally:
            (cgroup / "cgroup.kill").write_text("1")
            wait_for("its end", lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
            for folder in sorted(cgroup.glob("**"), reverse=True):
                folder.rmdir()
            print(host.run("cat /var/log/units"))
