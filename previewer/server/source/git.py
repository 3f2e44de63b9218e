"""Running git on the host: with no hooks, no stored credentials, and limits on time and size."""

import base64
import os
import signal
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from previewer.common.errors import PreviewerError, TooLarge
from previewer.common.protocol import MIB

GIT_SECONDS = 600
# Git cannot resume a fetch, so a large repository gets its time in one piece. A stall ends sooner.
FETCH_SECONDS = 2 * 3600
# A small repository can describe billions of files, by nesting one tree in another many times.
MAX_LISTING = 64 * MIB
FORK_GIT_MEMORY = 2048 * MIB


class GitFailed(PreviewerError):
    pass


class GitTimedOut(GitFailed):
    pass


@dataclass(frozen=True)
class Remote:
    url: str
    token: str | None = field(default=None, repr=False)

    @property
    def config(self) -> dict[str, str]:
        if self.token is None:
            return {}
        credentials = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        return {f"http.{self.url}.extraHeader": f"Authorization: Basic {credentials}"}


def git(
    repository: Path,
    *arguments: str,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | None = None,
    config: Mapping[str, str] | None = None,
    max_file: int | None = None,
    seconds: int = GIT_SECONDS,
    statuses: Collection[int] = (0,),
) -> bytes:
    limits = (
        ["prlimit", f"--fsize={max_file}", f"--data={FORK_GIT_MEMORY}", "--core=0"]
        if max_file
        else []
    )
    with ExitStack() as stack:
        errors = stack.enter_context(tempfile.TemporaryFile())
        if isinstance(stdin, bytes):
            data, stdin = stdin, stack.enter_context(tempfile.TemporaryFile())
            stdin.write(data)
        stdin.seek(0)
        process = stack.enter_context(
            subprocess.Popen(
                # `timeout` ends git's helper processes too, which hold the pipe.
                [*limits, "timeout", "--signal=KILL", str(seconds), "git", *arguments],
                stdin=stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=errors,
                env=_environment(repository, config or {}),
            )
        )
        output = process.stdout.read(MAX_LISTING + 1) if process.stdout else b""
        if len(output) > MAX_LISTING:
            raise TooLarge(
                f"The list of the commit's files is over {MAX_LISTING // MIB} MiB.",
                "Remove generated files from the repository.",
            )
        if process.wait() not in statuses:
            errors.seek(0)
            if process.returncode == -signal.SIGKILL:
                raise GitTimedOut(f"git {arguments[0]} failed: it was ended within {seconds} s.")
            reason = errors.read(1000).decode(errors="replace").strip() or "it did not say why"
            raise GitFailed(f"git {arguments[0]} failed: {reason}")
        return output


def _environment(repository: Path, config: Mapping[str, str]) -> dict[str, str]:
    # Settings travel in the environment, so a token is in no command line and no file.
    settings = {
        "core.hooksPath": os.devnull,
        "core.fsync": "committed",
        "credential.helper": "",
        "gc.autoDetach": "false",
        # A checkpoint's commit may be on no branch any more.
        "gc.pruneExpire": "never",
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": "60",
        **config,
    }
    environment = os.environ | {
        "GIT_DIR": str(repository),
        "GIT_ALLOW_PROTOCOL": "http:https",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_CONFIG_COUNT": str(len(settings)),
    }
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment
