"""A local git checkout, as `up` sends it."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from previewer.common.errors import Invalid

HISTORY = 1000
SHA1_LENGTH = 40
# To find a delta, git holds both versions of a file in memory. A larger file is sent whole.
MAX_DELTA_FILE = "64m"
_LOW_MEMORY = (
    # git streams a file that is larger than this.
    *("-c", "core.bigFileThreshold=1m"),
    *("-c", "core.packedGitWindowSize=8m"),
    *("-c", "core.packedGitLimit=16m"),
    *("-c", "pack.windowMemory=64m"),
    # Each thread would have a window of its own.
    *("-c", "pack.threads=1"),
)
# A partial clone would ask its remote for each object that it lacks.
_NO_FETCH = "--missing=allow-any"
_NO_SIDE_EFFECTS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.splitIndex=false")
_ENV_FILE = re.compile(
    r"(?!.*[._-](example|sample|template|dist)\b)(\.env([._-].*)?|.*\.env|\.envrc|\.dev\.vars.*)",
    re.IGNORECASE,
)
# The author and date are fixed, so that the same files always make the same commit.
AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in {"NAME": "previewer", "EMAIL": "", "DATE": "@0 +0000"}.items()
}

# Each object's line from rev-list, by id. The line has the path, by which git pairs the versions of
# a file.
Objects = dict[str, bytes]


class Checkout:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._environment: dict[str, str] = {}
        # A sentence on the files that `include_changes` last left out, if there were any.
        self.omission: str | None = None
        try:
            self.root = Path(self._text("rev-parse", "--show-toplevel"))
            self.sha = self._text("rev-parse", "--verify", "HEAD")
        except Invalid as error:
            raise Invalid(
                f"{folder} is not a git checkout with a commit: {error.message}",
                "Run `git init`, then add and commit your files with previewer.toml.",
            ) from None
        if len(self.sha) != SHA1_LENGTH:
            raise Invalid(
                f"{self.root} is a SHA-256 repository, and previewer reads only SHA-1 ones.",
                "Copy it into one made with `git init --object-format=sha1`, and preview that.",
            )

    @cached_property
    def project(self) -> str:
        """The repository's first commit, which every clone has in common."""
        return self._text("rev-list", "--max-parents=0", self.sha).split()[-1]

    @cached_property
    def default_sha(self) -> str | None:
        """The tip of the local branch that origin calls its default, or else of main or master."""
        remote = self._text(
            "for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/origin/HEAD"
        )
        for branch in filter(None, (remote, "main", "master")):
            with suppress(Invalid):
                return self._text("rev-parse", "--verify", f"refs/heads/{branch}")
        return None

    @property
    def dirty(self) -> bool:
        return bool(self._git("--no-optional-locks", "status", "--porcelain"))

    @property
    def repository(self) -> str | None:
        """OWNER/REPO, from the address of origin."""
        with suppress(Invalid):
            url = self._text("remote", "get-url", "origin").rstrip("/").removesuffix(".git")
            return "/".join(re.split("[/:]", url)[-2:])
        return None

    def heads(self) -> set[str]:
        """Return the commit of HEAD, and the commits that were last pushed of its branch."""
        heads = {self.sha}
        for name in ("@{upstream}", "@{push}"):
            with suppress(Invalid):
                heads.add(self._text("rev-parse", "--verify", name))
        return heads

    def include_changes(self, scratch: Path) -> None:
        """Make `sha` a commit of the files as they are now. Git writes only in `scratch`.

        Untracked files such as .env are left out, since they hold keys and a preview may be public.
        """
        if not self._environment:
            self._index, objects = (
                self._text("rev-parse", "--path-format=absolute", "--git-path", each)
                for each in ("index", "objects")
            )
            (scratch / "info").mkdir()
            (scratch / "info/alternates").write_text(objects)
            self._environment = AUTHOR | {
                "GIT_INDEX_FILE": str(scratch / "index"),
                "GIT_OBJECT_DIRECTORY": str(scratch),
            }
        # The copy keeps the index's time, by which git knows which files it need not read again.
        with suppress(FileNotFoundError):
            shutil.copy2(self._index, scratch / "index")
        tracked = self._env_files()
        self._git(*_NO_SIDE_EFFECTS, "add", "--all")
        self._leave_out(sorted(self._env_files() - tracked))
        tree = self._text(*_NO_SIDE_EFFECTS, "write-tree")
        self.sha, committed = self._text("rev-parse", "HEAD", "HEAD^{tree}").split()
        if tree != committed:
            message = "Uncommitted changes"
            self.sha = self._text(
                "commit-tree", "--no-gpg-sign", "-p", self.sha, "-m", message, tree
            )

    def among(self, commits: Sequence[str]) -> list[str]:
        """Return those of the commits that this clone has."""
        return list(self._list("--ignore-missing", "--no-walk=unsorted", _NO_FETCH, of=commits))

    def objects(self, held: Sequence[str] = ()) -> Objects:
        """Return the objects of an upload, less those that came with the `held` commits."""
        commits = list(filter(None, (self.sha, self.default_sha)))
        files = self._list("--objects", "--no-walk", of=commits)
        # The history goes without its files. It tells the server what a branch descends from.
        history = self._list(f"--max-count={HISTORY}", of=[*commits, *(f"^{sha}" for sha in held)])
        skipped = self._list("--objects", "--no-walk", _NO_FETCH, of=held)
        return {id: line for id, line in (files | history).items() if id not in skipped}

    def pack(self, objects: Objects, held: Sequence[str], output: IO[bytes]) -> None:
        """Write the objects to `output` as a git pack.

        A file may go as its difference from the same path in the first `held` commit.
        """
        # Each further commit could put another version of a large file in memory.
        lines = [*(f"-{sha}".encode() for sha in held[:1]), *objects.values()]
        self._git(
            *(("-c", f"core.bigFileThreshold={MAX_DELTA_FILE}") if held else ()),
            *("pack-objects", "--quiet", "--stdout"),
            stdin=b"".join(line + b"\n" for line in lines),
            stdout=output,
        )
        output.seek(0)

    def _env_files(self) -> set[str]:
        """Return the index's files that are named like .env, by their paths from the root."""
        patterns = (":(top,icase)*env*", ":(top,icase)*.dev.vars*")
        paths = self._text("ls-files", "-z", "--full-name", "--", *patterns).split("\0")
        return {each for each in paths if _ENV_FILE.fullmatch(each.rpartition("/")[2])}

    def _leave_out(self, paths: Sequence[str]) -> None:
        self.omission = None
        if paths:
            remove = ("update-index", "--force-remove", "--", *paths)
            self._git("-C", str(self.root), *_NO_SIDE_EFFECTS, *remove)
            self.omission = (
                f"Left out, as untracked and likely to hold keys: {', '.join(paths)}. "
                "Use `previewer secret set --env-file`, or `git add` a file to send it."
            )

    def _list(self, *options: str, of: Sequence[str]) -> Objects:
        if not of:
            return {}
        listing = self._git("rev-list", *options, *of, "--")
        return {line.partition(b" ")[0].decode(): line for line in listing.split(b"\n") if line}

    def _text(self, *arguments: str) -> str:
        return os.fsdecode(self._git(*arguments)).removesuffix("\n")

    def _git(self, *arguments: str, stdin: bytes = b"", stdout: IO[bytes] | None = None) -> bytes:
        git = subprocess.run(
            ["git", "-C", self._folder, *_LOW_MEMORY, *arguments],
            input=stdin,
            env=os.environ | self._environment,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            check=False,
        )
        if git.returncode:
            raise Invalid(git.stderr.decode(errors="replace").strip())
        return git.stdout
