"""Commits on the host, in bare repositories. Nothing is ever checked out or run here."""

import base64
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO

from previewer.config.project import FILE_NAME, MAX_BYTES, Project, parse_project
from previewer.config.units import format_size
from previewer.errors import Invalid, NoRoom, PreviewerError, TooLarge, Unavailable
from previewer.protocol import DISK_RESERVE, MIB

GIT_SECONDS = 600
# A small repository can describe billions of files, by nesting one tree in another many times.
MAX_LISTING = 64 * MIB
DEFAULT_REF = "refs/previewer/default"
FETCHED_REF = "refs/previewer/fetched"
UNUSED_SECONDS = 24 * 3600
FORK_GIT_MEMORY = 2048 * MIB
_UNFINISHED_PACKS = "objects/pack/tmp_*"

# Path to the id of its content.
Files = Mapping[str, str]


class GitFailed(PreviewerError):
    pass


@dataclass(frozen=True)
class Remote:
    url: str
    token: str = field(repr=False)
    default_branch: str


class Mirror:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._changing = threading.Lock()
        self.project = lru_cache(16)(self._read_project)

    def fetch(self, remote: Remote, pull: int | None = None) -> None:
        """Bring the default branch and a pull request up to date, even after a force-push."""
        refs = [f"+refs/heads/{remote.default_branch}:{FETCHED_REF}"]
        self._fetch(remote, [*refs, _pull_ref(pull)] if pull else refs)
        self.set_default(self._resolve(FETCHED_REF))

    def fetch_fork(self, remote: Remote, pull: int, max_bytes: int) -> None:
        """What a stranger adds to the default branch is bounded before it reaches the disk."""
        self._fetch(remote, [_pull_ref(pull)], max_bytes)

    def add_empty(self, project: str) -> str:
        """A commit with nothing but this previewer.toml, and always the same id."""
        stream = (
            "commit refs/previewer/empty\ncommitter previewer <> 0 +0000\ndata 0\n"
            f"M 644 inline {FILE_NAME}\ndata {len(project.encode())}\n{project}\n"
        )
        with self._changing:
            self._create()
            self._git("fast-import", "--quiet", "--force", stdin=stream.encode())
        return self._resolve("refs/previewer/empty")

    def receive(self, pack: IO[bytes]) -> None:
        with self._changing:
            self._create()
            try:
                self._git("index-pack", "--stdin", stdin=pack)
            except GitFailed as error:
                raise Invalid(error.message, "Upload it again with `previewer up`.") from error

    def default_sha(self) -> str | None:
        """The default branch's last commit whose previewer.toml is sound or absent."""
        return (self._resolve(DEFAULT_REF) or None) if self._exists() else None

    def default_project(self) -> Project | None:
        return self.project(sha) if (sha := self.default_sha()) else None

    def set_default(self, sha: str) -> None:
        """A broken file is passed over, so that a typo never loosens the repository's policy."""
        with self._changing, suppress(Invalid):
            self.project(sha)
            self._git("update-ref", DEFAULT_REF, sha)

    def has(self, sha: str) -> bool:
        return self._exists() and self._describe(sha)[0] == "commit"

    def is_ancestor(self, sha: str, of: str) -> bool:
        try:
            self._git("merge-base", "--is-ancestor", sha, of)
        except GitFailed:
            return False
        return True

    def read(self, name: str, max_bytes: int) -> bytes | None:
        """A file by its id or as COMMIT:PATH, if there is one."""
        kind, size = self._describe(name)
        if size > max_bytes:
            path = name.rpartition(":")[2]
            raise Invalid(f"{path} is larger than {max_bytes} bytes.", "Shorten it.")
        return self._git("cat-file", "blob", name) if kind == "blob" else None

    def files(self, sha: str, max_bytes: int) -> Files:
        listing = self._git("ls-tree", "-r", "-l", "-z", sha).decode(errors="backslashreplace")
        files, total = {}, 0
        for entry in listing.split("\0")[:-1]:
            details, _, path = entry.partition("\t")
            _mode, kind, files[path], size = details.split()
            total += int(size) if kind == "blob" else 0
        if total > max_bytes:
            raise TooLarge(
                f"The commit's files take {total // MIB} MiB, over the limit of "
                f"{max_bytes // MIB} MiB.",
                "Remove large files, or ask the operator to raise limits.source.",
            )
        return files

    def pack(self, sha: str, known: str | None, output: IO[bytes]) -> None:
        """Write the commit, without history, less what a holder of `known` has already."""
        skipped = set(self._objects(known)) if known and self.has(known) else set()
        wanted = b"".join(each + b"\n" for each in self._objects(sha) if each not in skipped)
        # Deltas cost more to resolve in a guest than they save on the way there.
        self._git("pack-objects", "--quiet", "--stdout", "--window=0", stdin=wanted, stdout=output)

    def _read_project(self, sha: str) -> Project | None:
        """The commit's previewer.toml, or None if it has none."""
        content = self.read(f"{sha}:{FILE_NAME}", MAX_BYTES)
        return None if content is None else parse_project(content)

    def _fetch(self, remote: Remote, refs: list[str], max_bytes: int | None = None) -> None:
        credentials = base64.b64encode(f"x-access-token:{remote.token}".encode()).decode()
        config = {f"http.{remote.url}.extraHeader": f"Authorization: Basic {credentials}"}
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--keep")
        with self._changing:
            self._create()
            try:
                self._git(
                    "fetch", *options, "--", remote.url, *refs, config=config, max_file=max_bytes
                )
            except GitFailed as error:
                sizes = [each.stat().st_size for each in self._path.glob(_UNFINISHED_PACKS)]
                self._tidy()
                if max_bytes in sizes:
                    raise TooLarge(
                        f"The fork's commits are over the limit of {format_size(max_bytes or 0)}.",
                        "Remove large files from its history.",
                    ) from error
                raise Unavailable(error.message, "It will be tried again.") from error

    def _resolve(self, ref: str) -> str:
        return self._git("for-each-ref", "--format=%(objectname)", ref).decode().strip()

    def _objects(self, sha: str) -> list[bytes]:
        return self._git("rev-list", "--objects", "--no-object-names", "--no-walk", sha).split()

    def _describe(self, name: str) -> tuple[str, int]:
        answer = self._git("cat-file", "--batch-check", stdin=f"{name}\n".encode()).decode().split()
        return (answer[1], int(answer[2])) if len(answer) == 3 else ("missing", 0)

    def _exists(self) -> bool:
        return (self._path / "objects").exists()

    def _create(self) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self._path).free < DISK_RESERVE:
            raise NoRoom(
                "The server is low on disk, so it takes no new commits.",
                "Ask the operator to free some. Previews that exist are unharmed.",
            )
        os.utime(self._path)
        if not self._exists():
            self._git("init", "--quiet", "--bare", "--template=")
        self._tidy()

    def _tidy(self) -> None:
        """Only a git that was killed leaves these, since changes here take turns."""
        for path in (*self._path.glob("refs/**/*.lock"), *self._path.glob(_UNFINISHED_PACKS)):
            path.unlink()

    def _git(
        self,
        *arguments: str,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        config: Mapping[str, str] | None = None,
        max_file: int | None = None,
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
            git = stack.enter_context(
                subprocess.Popen(
                    # `timeout` ends git's helper processes too, which hold the pipe.
                    [*limits, "timeout", "--signal=KILL", str(GIT_SECONDS), "git", *arguments],
                    stdin=stdin,
                    stdout=stdout or subprocess.PIPE,
                    stderr=errors,
                    env=_environment(self._path, config or {}),
                )
            )
            output = git.stdout.read(MAX_LISTING + 1) if git.stdout else b""
            if len(output) > MAX_LISTING:
                raise TooLarge(
                    f"The list of the commit's files is over {MAX_LISTING // MIB} MiB.",
                    "Remove generated files from the repository.",
                )
            if git.wait():
                errors.seek(0)
                reason = errors.read(1000).decode(errors="replace").strip() or "it timed out"
                raise GitFailed(f"git {arguments[0]} failed: {reason}")
            return output


def _pull_ref(number: int) -> str:
    return f"+refs/pull/{number}/head:refs/pull/{number}/head"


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


class Mirrors:
    """One mirror for each origin: a GitHub repository, or a project that people upload."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mirrors: dict[str, Mirror] = {}

    def __getitem__(self, origin: str) -> Mirror:
        return self._mirrors.setdefault(origin, Mirror(self._folder / f"{origin}.git"))

    def collect(self, in_use: Collection[str]) -> None:
        for path in self._folder.glob("*.git"):
            if path.stem not in in_use and path.stat().st_mtime < time.time() - UNUSED_SECONDS:
                shutil.rmtree(path)
