"""Cgroups, which limit a machine, and whose members show whether it is alive."""

import asyncio
import os
import signal
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from previewer.common.errors import Unavailable
from previewer.common.protocol import MIB, Shape
from previewer.node.storage.files import digest

ROOT = Path("/sys/fs/cgroup")
HYPERVISOR_MEMORY = 512 * MIB  # beyond the guest's own
KILL_SECONDS = 60
FREEZE_SECONDS = 10
GUEST_CGROUPS = 256  # the most that a container may make of its own

# Under v1, Nomad finds a task's processes by its freezer. Machines must outlive the node's task.
_CONTROLLERS = ("pids", "memory", "cpu", "freezer")
_PERIOD = 100_000


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """What a runtime lets a machine's processes use, besides the machine's shape."""

    threads: int
    extra_memory: int = 0
    extra_cpus: int = 0
    swap: bool = True


def unified_hierarchy(root: Path = ROOT) -> Path:
    """Return the mount of cgroup v2. A host that keeps its controllers on v1 has it beside them."""
    return root if (root / "cgroup.controllers").exists() else root / "unified"


class Cgroup:
    """A cgroup: one folder under cgroup v2, or one for each controller under v1."""

    def __init__(self, name: str, root: Path = ROOT) -> None:
        self._name = name
        self._root = root
        self._unified = (root / "cgroup.controllers").exists()
        hierarchies = [root] if self._unified else [root / each for each in _CONTROLLERS]
        self._folders = [hierarchy / name for hierarchy in hierarchies]
        self._memory = self._folders[0 if self._unified else 1]
        # A container's guest lives below this cgroup's limits, in one of v2 that has no controller.
        self.guest = unified_hierarchy(root) / name / "guest"

    @classmethod
    def of_node(cls, folder: Path) -> "Cgroup":
        """Return the parent cgroup of a node's machines.

        That cgroup is outside the node's own, so stopping the node's service spares the machines.
        """
        return cls(f"previewer-{digest(str(folder.resolve()))}")

    def child(self, name: str) -> "Cgroup":
        return Cgroup(f"{self._name}/{name}", self._root)

    def children(self) -> set[str]:
        return {path.name for folder in self._folders for path in folder.glob("*/")}

    def create(self, shape: Shape, allowance: Allowance) -> None:
        for folder in self._folders:
            folder.mkdir(parents=True, exist_ok=True)
        memory = shape.memory + allowance.extra_memory
        quota = (shape.cpus + allowance.extra_cpus) * _PERIOD
        limits: dict[Path, object] = {self._folders[0] / "pids.max": allowance.threads}
        if self._unified:
            (folder,) = self._folders
            for parent in (self._root, folder.parent):
                (parent / "cgroup.subtree_control").write_text("+cpu +memory +pids")
            limits |= {folder / "memory.max": memory, folder / "cpu.max": f"{quota} {_PERIOD}"}
            swap_file, no_swap = folder / "memory.swap.max", 0
        else:
            limits[self._memory / "memory.limit_in_bytes"] = memory
            limits[self._folders[2] / "cpu.cfs_quota_us"] = quota
            swap_file, no_swap = self._memory / "memory.memsw.limit_in_bytes", memory
        if not allowance.swap and swap_file.exists():  # not every kernel accounts for swap
            limits[swap_file] = no_swap
        for file, limit in limits.items():
            file.write_text(str(limit))

    def delegate(self, uid: int) -> Path:
        """Make the guest's cgroup, in which this user may make others, and return its folder.

        Docker then sees the same on a host with v1 or v2, and cannot lift a limit.
        """
        self.guest.mkdir(parents=True, exist_ok=True)
        (self.guest / "cgroup.max.descendants").write_text(str(GUEST_CGROUPS))
        (self.guest / "cgroup.max.depth").write_text("8")
        for name in (".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
            os.chown(self.guest / name, uid, uid)
        return self.guest

    async def freeze_guest(self) -> None:
        """Pause a container's guest. A process that is stuck in the kernel pauses as it leaves."""
        with suppress(FileNotFoundError, TimeoutError):
            (self.guest / "cgroup.freeze").write_text("1")
            async with asyncio.timeout(FREEZE_SECONDS):
                while "frozen 1" not in (self.guest / "cgroup.events").read_text():
                    await asyncio.sleep(0.002)

    def thaw_guest(self) -> None:
        with suppress(FileNotFoundError):
            (self.guest / "cgroup.freeze").write_text("0")

    def join_files(self) -> list[Path]:
        """Return the files to which a process with one thread writes 0 to join the cgroup."""
        # v1's `tasks` avoids a host-wide lock that costs milliseconds.
        return [folder / ("cgroup.procs" if self._unified else "tasks") for folder in self._folders]

    def members(self) -> list[int]:
        """Return the processes of this cgroup, and of those below it."""
        found: list[int] = []
        for folder, _, _ in os.walk(self._folders[0]):
            # A guest may remove its cgroups meanwhile, or make one that lists only threads.
            with suppress(OSError):
                found += map(int, Path(folder, "cgroup.procs").read_text().split())
        return found

    def host_members(self) -> list[int]:
        """Return the members in the node's own user namespace, where no container's guest is."""
        own, found = Path("/proc/self/ns/user").readlink(), []
        for pid in self.members():
            with suppress(OSError):
                if Path(f"/proc/{pid}/ns/user").readlink() == own:
                    found.append(pid)
        return found

    def resident_memory(self) -> int:
        """Return the bytes of the cgroup's memory that are not a cache of some file."""
        counts = self._counts("memory.stat")
        return counts["anon" if self._unified else "rss"] + counts["shmem"]

    def oom_kills(self) -> int:
        """Return how many members the kernel has killed for lack of memory."""
        return self._counts("memory.events" if self._unified else "memory.oom_control")["oom_kill"]

    def has_outgrown(self, limit: int) -> bool:
        """Whether the members hold more memory than this, swap included, or one was killed."""
        return bool(self.oom_kills()) or self.resident_memory() + self._swapped() > limit

    async def kill(self) -> None:
        """Kill the members, and wait until they are gone."""
        try:
            async with asyncio.timeout(KILL_SECONDS):
                while members := self.members():
                    # A container's guest dies with its holder, and may have thousands of processes.
                    await asyncio.gather(*map(self._kill, self.host_members() or members))
        except TimeoutError:
            raise Unavailable(
                f"The processes in cgroup {self._name} do not die.",
                "Look for disk errors in the host's kernel log.",
            ) from None

    async def destroy(self) -> None:
        await self.kill()
        for top in (self.guest.parent, *self._folders):
            for folder, _, _ in os.walk(top, topdown=False):
                with suppress(FileNotFoundError):
                    Path(folder).rmdir()

    def _swapped(self) -> int:
        with suppress(FileNotFoundError):
            return int((self._memory / "memory.swap.current").read_text())
        return self._counts("memory.stat")["swap"]

    def _counts(self, name: str) -> Counter[str]:
        with suppress(FileNotFoundError):
            lines = (self._memory / name).read_text().splitlines()
            return Counter({key: int(value) for key, value in map(str.split, lines)})
        return Counter()

    async def _kill(self, pid: int) -> None:
        loop = asyncio.get_running_loop()
        exited = asyncio.Event()
        with suppress(ProcessLookupError):
            process = os.pidfd_open(pid)
            try:
                if pid in self.members():  # the number may have been reused before we held it
                    signal.pidfd_send_signal(process, signal.SIGKILL)
                    loop.add_reader(process, exited.set)
                    await exited.wait()
            finally:
                loop.remove_reader(process)
                os.close(process)
