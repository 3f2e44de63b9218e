"""What containers need from the host, beyond what every runtime does."""

import shutil
from pathlib import Path

from previewer.node.host import PATH, kernel_version
from previewer.node.runtimes import Defect
from previewer.node.runtimes.container.crun import CRUN
from previewer.node.sandbox import cgroups

# From this one on, Docker's overlays can lie on a mount with mapped ids.
OLDEST_KERNEL = (5, 19)
USER_NAMESPACES = Path("/proc/sys/user/max_user_namespaces")


def find_lack() -> Defect | None:
    """Return the first thing that this host lacks for containers, with its remedy."""
    if not shutil.which(CRUN, path=PATH):
        return Defect("crun is not installed", "Run: apt-get install crun")
    if kernel_version() < OLDEST_KERNEL:
        oldest = ".".join(map(str, OLDEST_KERNEL))
        return Defect(f"the kernel is older than {oldest}", "Update the host's kernel.")
    if not (USER_NAMESPACES.exists() and int(USER_NAMESPACES.read_text())):
        return Defect("user namespaces are off", "Raise the sysctl user.max_user_namespaces.")
    if not (cgroups.unified_hierarchy() / "cgroup.controllers").exists():
        return Defect("cgroup v2 is not mounted", f"Mount it on {cgroups.unified_hierarchy()}.")
    return None
