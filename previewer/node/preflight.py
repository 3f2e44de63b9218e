"""Trying what machines need of this host, so that a lack is named before any machine meets it."""

import asyncio
import grp
import os
import pwd
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError, Unsupported
from previewer.common.findings import Finding
from previewer.common.protocol import GIB, MIB, Shape
from previewer.common.runtimes import RUNTIMES
from previewer.node import host
from previewer.node.programs import run
from previewer.node.runtimes import defects
from previewer.node.runtimes.container import ids, support
from previewer.node.sandbox import FIRST_UID, as_user, isolated
from previewer.node.sandbox.cgroups import Allowance, Cgroup
from previewer.node.storage import records
from previewer.node.storage.damage import find_damage
from previewer.node.storage.pool import Pool


def require(settings: Settings) -> None:
    """Raise an error unless machines can run on this host."""
    host.require_support()
    for finding in examine(settings):
        if finding.status == "fail":
            raise Unsupported(f"Machines cannot run here: {finding.detail}", finding.remedy)


def examine(settings: Settings) -> Iterator[Finding]:
    """Yield a finding for each thing that machines need of the host.

    Only root can try them, so there are no findings for another user, or if a program is missing.
    """
    if os.geteuid() != 0 or host.missing_programs():
        return
    try:
        host.require_python()
    except Unsupported as error:
        yield Finding("python", "fail", error.message, error.hint)
        return
    yield _try(
        "cgroups",
        _limit_a_group,
        "Mount /sys/fs/cgroup writable, with the controllers cpu, memory and pids.",
    )
    yield _try(
        "sandbox",
        lambda: run(*isolated(), *as_user(FIRST_UID), "true"),
        "Let root make namespaces. `dmesg` shows whether AppArmor or SELinux has refused it.",
    )
    if Pool(settings.node_dir).needs_loop_device():
        yield _try(
            "loop devices",
            _attach_a_file,
            "Run `modprobe loop`, or put node.state_dir on XFS.",
        )
    if settings.node.containers_allowed:
        yield _examine_containers()
    for name in RUNTIMES:
        # Not a failure: the node tries again as it starts, and may have another runtime.
        if defect := defects.last_found(name, settings.cache_dir):
            yield Finding(name, "warn", f"{defect.problem}, so it is not used.", defect.remedy)


def examine_ids() -> Iterator[Finding]:
    """Yield a warning if an account or a group has an id that machines run as.

    No finding says that none has, since a directory service may not list its accounts.
    """
    used = range(FIRST_UID, ids.FIRST + ids.RANGES * ids.COUNT)
    names = [each.pw_name for each in pwd.getpwall() if each.pw_uid in used]
    names += [each.gr_name for each in grp.getgrall() if each.gr_gid in used]
    if names:
        detail = f"machines may run with the ids of {', '.join(names[:10])}"
        yield Finding("ids", "warn", detail, f"Give those accounts ids below {FIRST_UID}.")


def read_records(folder: Path) -> None:
    """Raise if a record is too new for this release. A damaged one is no reason not to upgrade."""
    pool = Pool(folder)
    for each in find_damage(pool) if pool.machines.exists() else ():
        if isinstance(each, records.Newer):
            raise each


def _examine_containers() -> Finding:
    # Not a failure: a node whose own runtime is another goes on without containers.
    if lack := support.find_lack():
        return Finding("containers", "warn", f"none can run, as {lack.problem}.", lack.remedy)
    return Finding("containers", "ok", "trusted code may share this host's kernel")


def _try(check: str, attempt: Callable[[], object], remedy: str) -> Finding:
    try:
        attempt()
    except (OSError, PreviewerError) as error:
        reason = error.message if isinstance(error, PreviewerError) else error
        return Finding(check, "fail", f"{check} cannot be used ({reason}).", remedy)
    return Finding(check, "ok", "root can use that")


def _attach_a_file() -> None:
    """Attach a temporary file to a loop device, and detach it.

    `losetup --find` alone names a device even where the kernel has no driver for it.
    """
    with tempfile.NamedTemporaryFile(prefix="previewer-") as file:
        file.truncate(MIB)
        run("losetup", "--detach", run("losetup", "--find", "--show", file.name).strip())


def _limit_a_group() -> None:
    group = Cgroup(f"previewer-trial-{os.getpid()}")
    try:
        group.create(Shape(image="none", cpus=1, memory=GIB, disk=2 * GIB), Allowance(threads=1))
        # On a plain file system, the limits above would only have made files.
        group.join_files()[0].stat()
    finally:
        asyncio.run(group.destroy())
