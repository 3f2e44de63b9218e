"""The host under a server, seen from outside previewer."""

import asyncio
import os
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from previewer.common.protocol import GIB, NewMachine
from previewer.node.machine_cgroups import MachineCgroups
from previewer.node.sandbox.cgroups import Cgroup
from previewer.node.storage.pool import Pool
from previewer.server.deploy.spares import SPARE_PREFIX
from previewer.server.machines.client import NodeClient
from previewer.server.machines.installation import find_installation_id
from previewer.server.machines.keys import identity_of, new_keys
from previewer.server.model import is_scratch
from tests.support.node import nearly_full
from tests.support.records import preview


@dataclass(frozen=True)
class Footprint:
    processes: frozenset
    namespaces: frozenset
    files: frozenset

    def __le__(self, other):
        return all(getattr(self, name) <= each for name, each in vars(other).items())


class _Node(NodeClient):
    def machines(self):
        """All but spares, which come and go by themselves."""
        return [each for each in super().machines() if not each.id.startswith(SPARE_PREFIX)]

    def spares(self):
        return [each for each in super().machines() if each.id.startswith(SPARE_PREFIX)]


class Host:
    def __init__(self, server):
        self._state = server.state_dir
        self._cgroup = Cgroup.of_node(self._state / "node")
        self.pool = Pool(self._state / "node")
        self.node = _Node(self._state / "node.sock", installation=find_installation_id(self._state))

    def processes(self, spares=False):
        """Those of every machine. A spare's count only if asked for, or once it is a preview."""
        found = set()
        for name in self._cgroup.children():
            is_spare = (
                name.startswith(SPARE_PREFIX)
                and (self.pool.machines / name.partition("_")[0]).exists()
            )
            with suppress(OSError):  # ENODEV, if the node removes it during the read
                found.update(self._cgroup.child(name).members() if spares or not is_spare else ())
        return frozenset(found)

    def running(self):
        """How many machines have a process, but for views, which comparisons start unasked."""
        cgroups = MachineCgroups(self._cgroup, self.pool.machines)
        ids = [each.name for each in self.pool.machines.glob("*") if not is_scratch(each.name)]
        return sum(
            bool(each.members()) for each in (*map(cgroups.__getitem__, ids), *cgroups.strays())
        )

    def lasting_machines(self):
        return [each for each in self.node.machines() if not is_scratch(each.id)]

    def footprint(self):
        """All that previews take up. Booted images are the node's own, and are left out."""
        processes, namespaces = self.processes(), set()
        for pid in processes:
            with suppress(OSError):
                namespaces.add(Path(f"/proc/{pid}/ns/net").stat().st_ino)
        templates = {each.id for each in self.node.snapshots() if each.template}
        folders = (self.pool.machines, self.pool.snapshots, self._state / "logs")
        files = {path for folder in folders for path in folder.glob("*")}
        files = frozenset(
            path
            for path in files
            if path.name not in templates and not path.name.startswith(SPARE_PREFIX)
        )
        return Footprint(processes, frozenset(namespaces), files)

    def signal_hypervisor(self, number):
        """Returns whether there was one."""
        for pid in self.processes():
            with suppress(OSError):
                command = Path(f"/proc/{pid}/cmdline").read_text()
                if command.startswith(("qemu-system", "runsc-sandbox")):
                    os.kill(pid, number)
                    return True
        return False

    def lose_power(self):
        """With the server and the node dead, all that a reboot does besides."""
        for id in self._cgroup.children():
            asyncio.run(self._cgroup.child(id).destroy())
        self.pool.unmount()

    def pool_mib(self):
        return shutil.disk_usage(self.pool.root).used >> 20

    def pool_nearly_full(self, left=GIB):
        return nearly_full(self.pool.root, left)

    def create_stray_machine(self):
        template = next(each for each in self.node.snapshots() if each.template)
        identity = identity_of(preview(keys=new_keys()))
        self.node.create("stray", NewMachine(snapshot=template.id, identity=identity))


def everything_running():
    """This host's previewer and QEMU processes, network namespaces, loop devices and cgroups."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_bytes().split(b"\0")
            if words[1:3] == [b"-m", b"previewer"] or b"qemu-system" in words[0]:
                found.add(process)
            found.add(os.readlink(process / "ns/net"))  # noqa: PTH115
    found.update(Path("/sys/block").glob("loop*/loop"))
    found.update(Path("/sys/fs/cgroup").glob("**/previewer-*"))
    return found


def holds(folder, text):
    """Whether a machine's or a snapshot's memory or disk has the text. tar skips the holes."""
    tar = subprocess.Popen(["tar", "-cSf", "-", "-C", folder, "guest"], stdout=subprocess.PIPE)
    with tar:
        grep = subprocess.run(["grep", "-zcF", text], stdin=tar.stdout, capture_output=True)
    return int(grep.stdout) > 0
