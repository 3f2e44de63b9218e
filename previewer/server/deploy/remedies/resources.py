"""A lack of disk or memory."""

import re

from previewer.common.config.units import format_size
from previewer.server.deploy.remedies.causes import Causes, Circumstances

causes = Causes()


@causes.add(
    r"No space left on device|\bENOSPC\b",
    unless=r"watch|inotify|shared memory|shm|semaphore|/dev/full",
    in_containers=True,
)
def _no_disk(_: re.Match[str], given: Circumstances) -> str:
    return f"The machine's disk is full. {_raise('disk', given)}"


@causes.add("JavaScript heap out of memory", in_containers=True)
def _no_heap(_: re.Match[str], given: Circumstances) -> str:
    return (
        f"Node.js ran out of memory. {_raise('memory', given)} "
        "NODE_OPTIONS in [env] can give it more of that, with --max-old-space-size."
    )


@causes.add(
    r"^MemoryError|Cannot allocate memory|\bENOMEM\b|fatal error: runtime: out of memory",
    r"\bcc1\w*: out of memory|Fatal process out of memory",
    in_containers=True,
)
def _no_memory(_: re.Match[str], given: Circumstances) -> str:
    return f"The machine's memory ran out. {_raise('memory', given)}"


@causes.add(
    r"Killed signal terminated program|^Killed$|\d Killed  |\bSIGKILL\b|signal: killed",
    r"(?:exited with (?:status|code)|exit code:?) 137\b|killed by signal 9\b",
    in_containers=True,
)
def _killed(match: re.Match[str], given: Circumstances) -> str | None:
    # A timeout or a supervisor sends the same signal.
    return _no_memory(match, given) if given.killed_for_memory() else None


def _raise(key: str, given: Circumstances) -> str:
    size, most = getattr(given.project.machine, key), getattr(given.limits, key)
    advice = f"Raise machine.{key}{given.branch}, which is {format_size(size)}"
    return f"{advice}." if size < most else f"{advice}, once the operator has raised limits.{key}."
