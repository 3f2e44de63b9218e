"""Running the host's programs."""

import os
import subprocess
import sysconfig
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from previewer.common.errors import PreviewerError
from previewer.node.host import PATH

Command = Sequence[str | Path]

# The program dies with its caller, and its mounts and children die with it.
_CONTAINED = (
    *("setpriv", "--pdeathsig", "KILL"),
    *("unshare", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"),
)

# Nomad holds the node to the memory that it reserves, which is too little for building an image.
_LEAVING_NOMAD = (
    "sh",
    "-c",
    "for f in /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/memory/cgroup.procs; do "
    '[ ! -e $f ] || echo 0 >$f; done; exec "$@"',
    "sh",
)


def run(*command: str | Path, stdin: str = "", timeout: float = 60) -> str:
    """Run a short program and return its output."""
    hint = "Run `previewer doctor`."
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            errors="replace",
            env={"PATH": PATH},
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise PreviewerError(f"{command[0]} took over {timeout:g} seconds.", hint) from None
    if done.returncode:
        raise PreviewerError(f"{command[0]} failed: {done.stderr.strip()}", hint)
    return done.stdout


def run_contained(
    command: Command, env: Mapping[str, str], on_line: Callable[[str], None], minutes: int = 45
) -> None:
    """Run a long program that leaves no mount or process behind, however it ends."""
    tail: deque[str] = deque(maxlen=25)
    leaving = _LEAVING_NOMAD if "NOMAD_ALLOC_ID" in os.environ else ()
    with subprocess.Popen(
        [*leaving, *_CONTAINED, "timeout", "--kill-after=10", f"{minutes}m", *command],
        # Not the host's /dev/null, since runsc makes itself the owner of its standard streams.
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env={"PATH": f"{sysconfig.get_path('scripts')}:{PATH}", "LANG": "C.UTF-8", **env},
        umask=0o022,
        start_new_session=True,
    ) as process:
        assert process.stdin
        process.stdin.close()
        assert process.stdout
        try:
            for line in filter(None, map(str.strip, process.stdout)):
                tail.append(line)
                on_line(line)
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        outcome = f"took over {minutes} minutes" if process.returncode == 124 else "failed"
        raise PreviewerError(
            "\n".join([f"{command[0]} {outcome}:", *tail, ""]),
            "Check the host's free disk and package mirrors, then run `previewer image build`.",
        )
