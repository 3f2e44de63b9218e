"""A local git checkout, as `up` sends it."""

import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from previewer.errors import Invalid
from previewer.names import slug

HISTORY = 1000


class Checkout:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self.root = Path(self._git("rev-parse", "--show-toplevel").decode().rstrip("\n"))
            self.sha = self._git("rev-parse", "--verify", "HEAD").decode().strip()
        except Invalid as error:
            raise Invalid(
                f"{folder} is not a git checkout with a commit: {error.message}",
                "Run `git init`, then add and commit your files with previewer.toml.",
            ) from None

    @property
    def default_name(self) -> str:
        return slug(self.root.name)

    @property
    def project(self) -> str:
        """Its first commit, which every clone has in common."""
        return self._git("rev-list", "--max-parents=0", self.sha).decode().split()[-1]

    @cached_property
    def default_sha(self) -> str | None:
        """The local branch that origin calls its default, or else main or master."""
        remote = self._git(
            "for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/origin/HEAD"
        )
        for branch in filter(None, (remote.decode().strip(), "main", "master")):
            with suppress(Invalid):
                return self._git("rev-parse", "--verify", f"refs/heads/{branch}").decode().strip()
        return None

    @property
    def dirty(self) -> bool:
        return bool(self._git("status", "--porcelain"))

    def pack(self, output: IO[bytes]) -> None:
        commits = list(filter(None, (self.sha, self.default_sha)))
        objects = self._git("rev-list", "--objects", "--no-walk", *commits)
        # Commits without their files, from which the server can tell what a branch descends from.
        objects += self._git("rev-list", f"--max-count={HISTORY}", *commits)
        self._git("pack-objects", "--quiet", "--stdout", stdin=objects, stdout=output)
        output.seek(0)

    def _git(self, *arguments: str, stdin: bytes = b"", stdout: IO[bytes] | None = None) -> bytes:
        git = subprocess.run(
            ["git", "-C", self._folder, *arguments],
            input=stdin,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            check=False,
        )
        if git.returncode:
            raise Invalid(git.stderr.decode(errors="replace").strip())
        return git.stdout
