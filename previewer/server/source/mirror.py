"""Commits on the host, in bare repositories. Nothing is ever checked out or run here."""

import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, NamedTuple

from previewer.common.config.project import FILE_NAME, MAX_BYTES, Project, parse_project
from previewer.common.config.units import format_size
from previewer.common.errors import Invalid, NoRoom, NotFound, TooLarge, Unavailable
from previewer.common.protocol import DISK_RESERVE, MIB
from previewer.server.source import packs
from previewer.server.source.git import (
    FETCH_SECONDS,
    GIT_SECONDS,
    GitFailed,
    GitTimedOut,
    Remote,
    git,
)

DEFAULT_REF = "refs/previewer/default"
FETCHED_REF = "refs/previewer/fetched"
BRANCH_REFS = "refs/previewer/branches"
KEPT_REFS = "refs/previewer/kept"
UNUSED_SECONDS = 24 * 3600
# What has just been fetched may not be on record yet.
FRESH_SECONDS = 3600
TOO_SLOW_SECONDS = 86400
MERGE_SECONDS = 60
_UNFINISHED_PACKS = "objects/pack/tmp_*"

# Maps each path to the id of its content.
Files = Mapping[str, str]


class Entry(NamedTuple):
    path: str
    # A `blob`, or the `commit` of a submodule.
    kind: str
    id: str
    size: int


class Merged(NamedTuple):
    # None if there are conflicts.
    sha: str | None
    conflicts: tuple[str, ...] = ()


def _too_slow() -> TooLarge:
    return TooLarge(
        f"The repository could not be fetched within {FETCH_SECONDS // 3600} hours.",
        "It is tried again in a day, or when the server restarts.",
    )


class GitMirror:
    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._git = partial(git, path)
        self._too_slow_until = 0.0
        self._changing = threading.Lock()
        self._project = lru_cache(16)(self._read_project)

    def fetch(self, remote: Remote, default_branch: str, pull: int | None = None) -> None:
        """Bring the default branch and a pull request up to date, even after a force-push."""
        if pull:
            # The default branch alone is always fetched, as a full mirror must not hide new rules.
            self._check_room(self._max_bytes)
        refs = [f"+refs/heads/{default_branch}:{FETCHED_REF}"]
        try:
            self._fetch(remote, [*refs, _pull_ref(pull)] if pull else refs)
        except Unavailable:
            if self._lacks_branch(remote, default_branch):
                raise NotFound(
                    f"The repository has no branch {default_branch}.", "Push a commit to it."
                ) from None
            raise
        self.set_default(self._resolve(FETCHED_REF))

    def branches(self, remote: Remote) -> dict[str, str]:
        """Return the remote's branches, each with its commit. This needs no mirror on the disk.

        A name that is not UTF-8 gets backslashes, which no other name has.
        """
        try:
            listing = self._git("ls-remote", "--heads", "--", remote.url, config=remote.config)
        except GitFailed as error:
            raise Unavailable(error.message, "It will be tried again.") from error
        lines = listing.decode(errors="backslashreplace").split("\n")
        refs = (each.partition("\trefs/heads/") for each in lines)
        return {name: sha for sha, _, name in refs if name}

    def fetch_branch(self, remote: Remote, branch: str) -> str:
        """Bring a branch up to date, even after a force-push, and return its commit."""
        self._check_room(self._max_bytes)
        # Under their own names, a deleted `a` would stand in the way of a new `a/b`.
        ref = f"{BRANCH_REFS}/{hashlib.sha256(branch.encode()).hexdigest()}"
        self._fetch(remote, [f"+refs/heads/{branch}:{ref}"])
        if not (sha := self._resolve(ref)):
            raise Unavailable("The mirror was pruned while the branch was being fetched.")
        return sha

    def fetch_fork(self, remote: Remote, pull: int, max_bytes: int) -> None:
        """Fetch a fork's pull request, with a size limit that acts before the disk fills."""
        self._check_room(self._max_bytes // 2)
        self._fetch(remote, [_pull_ref(pull)], max_bytes)

    def fetch_commit(self, remote: Remote, sha: str, max_bytes: int) -> None:
        if self.has(sha):
            # `GitMirrors.collect` judges by this time whether the mirror is unused.
            os.utime(self._path)
        else:
            self._check_room(self._max_bytes)
            self._fetch(remote, [f"{sha}:refs/previewer/commits/{sha}"], max_bytes, "--depth=1")

    def large_files(self, sha: str) -> dict[str, int]:
        """Return the size of each Git LFS object that the commit points to, by its id."""
        listed = json.loads(self._git("lfs", "ls-files", "--json", sha))["files"] or []
        return {each["oid"]: each["size"] for each in listed}

    def large_file(self, oid: str) -> Path:
        return self._path / "lfs" / "objects" / oid[:2] / oid[2:4] / oid

    def fetch_large_files(self, remote: Remote, sha: str, max_bytes: int) -> None:
        # The address is ours to choose, whatever the repository's .lfsconfig says.
        config = remote.config | {
            "lfs.url": f"{remote.url}/info/lfs",
            "lfs.transfer.maxretries": "2",
        }
        with self._changing:
            self._create()
            self._check_room(self._max_bytes)
            self._git("lfs", "fetch", remote.url, sha, config=config, max_file=max_bytes)

    def submodule_urls(self, sha: str) -> dict[str, str]:
        """Return each submodule's URL by its path, as .gitmodules has them."""
        listing = self._git(
            "config", "--no-includes", "--blob", f"{sha}:.gitmodules", "-z", "--list"
        )
        pairs = (each.partition("\n") for each in listing.decode(errors="replace").split("\0"))
        values = {key: value for key, _, value in pairs}
        return {
            path.strip("/"): values.get(f"{key.removesuffix('.path')}.url", "")
            for key, path in values.items()
            if key.endswith(".path")
        }

    def add_empty(self, project: str) -> str:
        """Add a commit with nothing but this previewer.toml, and return its constant id."""
        stream = (
            "commit refs/previewer/empty\ncommitter previewer <> 0 +0000\ndata 0\n"
            f"M 644 inline {FILE_NAME}\ndata {len(project.encode())}\n{project}\n"
        )
        with self._changing:
            self._create()
            self._git("fast-import", "--quiet", "--force", stdin=stream.encode())
        return self._resolve("refs/previewer/empty")

    def receive(self, pack: IO[bytes], commits: Sequence[str]) -> None:
        """Take a pack that makes these commits whole. It may leave out what is here already."""
        with self._changing:
            self._create()
            self._check_room(self._max_bytes)
            packs.take_pack(self._path, pack, commits)

    def uploaded(self) -> list[str]:
        return packs.uploaded(self._path)

    def missing(self, ids: Sequence[str]) -> list[str]:
        """Return the ids of the missing objects.

        An object that is here may name some that are not.
        """
        return packs.missing(self._path, ids) if self.exists() else list(ids)

    def project(self, sha: str) -> Project | None:
        """Return the commit's previewer.toml, or None if it has none."""
        with suppress(NotFound):
            return self._project(sha)
        return None

    def default_sha(self) -> str | None:
        """Return the default branch's last commit whose previewer.toml is sound or absent."""
        return (self._resolve(DEFAULT_REF) or None) if self.exists() else None

    def default_project(self) -> Project | None:
        return self.project(sha) if (sha := self.default_sha()) else None

    def set_default(self, sha: str) -> None:
        """Record the commit as the default branch's, unless its previewer.toml is broken.

        A broken file is passed over, so that a typo never loosens the repository's policy.
        """
        with self._changing, suppress(Invalid):
            self.project(sha)
            self._git("update-ref", DEFAULT_REF, sha)

    def exists(self) -> bool:
        return (self._path / "objects").exists()

    def has(self, sha: str) -> bool:
        return self.exists() and self._describe(sha)[1] == "commit"

    def is_whole(self, sha: str) -> bool:
        return self.exists() and packs.is_whole(self._path, sha)

    def is_ancestor(self, sha: str, of: str) -> bool:
        try:
            self._git("merge-base", "--is-ancestor", sha, of)
        except GitFailed:
            return False
        return True

    def merge_base(self, sha: str, other: str) -> str | None:
        """Return the commit at which two histories parted, or None if they share none."""
        return self._git("merge-base", sha, other, statuses=(0, 1)).decode().strip() or None

    def merge(self, sha: str, onto: str, max_bytes: int) -> Merged:
        """Merge a commit into another. The same two always give the same commit, which no ref has.

        A mirror has no work tree and its HEAD names no commit, so git reads no .gitattributes, and
        the repository can choose no merge driver. `--write-tree` needs git 2.38.
        """
        self._check_room(self._max_bytes)
        arguments = ("merge-tree", "--write-tree", "-z", "--name-only", onto, sha)
        answer = self._git(*arguments, statuses=(0, 1), max_file=max_bytes, seconds=MERGE_SECONDS)
        # Only a conflict has messages, which follow an empty field. Some conflicts list no path.
        listing, _, messages = answer.decode(errors="backslashreplace").partition("\0\0")
        tree, *paths = listing.removesuffix("\0").split("\0")
        if not tree:
            raise GitFailed("git merge-tree failed: a commit is missing.")
        if paths or messages:
            return Merged(None, tuple(paths or messages.split("\0")[1:2]))
        people = "".join(f"{role} previewer <> 0 +0000\n" for role in ("author", "committer"))
        commit = f"tree {tree}\nparent {onto}\nparent {sha}\n{people}\nMerge check\n"
        written = self._git("hash-object", "-t", "commit", "-w", "--stdin", stdin=commit.encode())
        return Merged(written.decode().strip())

    def read(self, name: str, max_bytes: int) -> bytes | None:
        """Return a file's content by its id or COMMIT:PATH, or None.

        A symbolic link is followed.
        """
        id, kind, size = self._describe(name)
        path = name.rpartition(":")[2]
        if kind in ("symlink", "dangling", "loop", "notdir"):
            raise Invalid(
                f"{path} is a symbolic link that leads to no file of the commit.",
                "Commit the file itself, or link to one inside the repository.",
            )
        if size > max_bytes:
            raise Invalid(f"{path} is larger than {max_bytes} bytes.", "Shorten it.")
        return self._git("cat-file", "blob", id) if kind == "blob" else None

    def entries(self, sha: str) -> Iterator[Entry]:
        listing = self._git("ls-tree", "-r", "-l", "-z", sha).decode(errors="backslashreplace")
        for line in listing.split("\0")[:-1]:
            details, _, path = line.partition("\t")
            _mode, kind, id, size = details.split()
            yield Entry(path, kind, id, int(size) if kind == "blob" else 0)

    def files(self, sha: str, max_bytes: int) -> Files:
        entries = list(self.entries(sha))
        check_size(sum(each.size for each in entries), max_bytes)
        return {each.path: each.id for each in entries}

    def pack(self, sha: str, known: str | None, output: IO[bytes]) -> None:
        """Write the commit, without history, less what a holder of `known` has already."""
        skipped: set[bytes] = set()
        # After a mirror was lost, an upload brings `known` back as history, without its files.
        if known and packs.is_whole(self._path, known):
            skipped = set(self._objects(known))
        wanted = b"".join(each + b"\n" for each in self._objects(sha) if each not in skipped)
        # Deltas cost more to resolve in a guest than they save on the way there.
        self._git("pack-objects", "--quiet", "--stdout", "--window=0", stdin=wanted, stdout=output)

    def prune(self, keep: Collection[str]) -> None:
        """Once the mirror is a quarter full, drop all but the default branch and `keep`."""
        if self._size() < self._max_bytes // 4:
            return
        with self._changing:
            prunable = ("refs/pull", BRANCH_REFS, KEPT_REFS)
            old = self._git("for-each-ref", "--format=%(refname)", *prunable).split()
            new = {f"{KEPT_REFS}/{sha}": sha for sha in keep if self.has(sha)}
            changes = [f"delete {ref}" for ref in map(bytes.decode, old) if ref not in new]
            changes += [f"update {ref} {sha}" for ref, sha in new.items()]
            self._git("update-ref", "--stdin", stdin="".join(f"{c}\n" for c in changes).encode())
            self._git("gc", "--quiet", f"--prune={FRESH_SECONDS}.seconds.ago")
            if stored := list(self._path.glob("lfs/objects/*/*/*")):
                commits = filter(None, (*new.values(), self.default_sha()))
                named = {oid for sha in commits for oid in self.large_files(sha)}
                for path in stored:
                    if path.name not in named and _age(path) > FRESH_SECONDS:
                        path.unlink()

    def _read_project(self, sha: str) -> Project:
        if (content := self.read(f"{sha}:{FILE_NAME}", MAX_BYTES)) is None:
            # An exception is not cached, as None would be, and a missing commit may be fetched
            # later.
            raise NotFound(f"The commit {sha[:7]} has no {FILE_NAME}.")
        return parse_project(content)

    def _fetch(
        self, remote: Remote, refs: list[str], max_bytes: int | None = None, *extra: str
    ) -> None:
        config = remote.config
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--keep", *extra)
        with self._changing:
            if time.monotonic() < self._too_slow_until:
                raise _too_slow()
            self._create()
            try:
                seconds = GIT_SECONDS if max_bytes else FETCH_SECONDS
                arguments = ("fetch", *options, "--", remote.url, *refs)
                self._git(*arguments, config=config, max_file=max_bytes, seconds=seconds)
            except GitFailed as error:
                sizes = [each.stat().st_size for each in self._path.glob(_UNFINISHED_PACKS)]
                self._tidy()
                if max_bytes in sizes:
                    raise TooLarge(
                        f"The commits are over the limit of {format_size(max_bytes or 0)}.",
                        "Remove large files from its history.",
                    ) from error
                if isinstance(error, GitTimedOut) and not max_bytes:
                    self._too_slow_until = time.monotonic() + TOO_SLOW_SECONDS
                    raise _too_slow() from error
                raise Unavailable(error.message, "It will be tried again.") from error

    def _lacks_branch(self, remote: Remote, branch: str) -> bool:
        with suppress(GitFailed):
            listing = ("ls-remote", "--", remote.url, f"refs/heads/{branch}")
            return not self._git(*listing, config=remote.config)
        return False

    def _size(self) -> int:
        total = 0
        for path in self._path.rglob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size if path.is_file() else 0
        return total

    def _check_room(self, max_bytes: int) -> None:
        if self._size() >= max_bytes:
            raise NoRoom(
                f"The server's copy of this repository has reached {format_size(max_bytes)}.",
                "Close some pull requests and wait an hour, or ask the operator to raise "
                "limits.mirror.",
            )

    def _resolve(self, ref: str) -> str:
        return self._git("for-each-ref", "--format=%(objectname)", ref).decode().strip()

    def _objects(self, sha: str) -> list[bytes]:
        return self._git("rev-list", "--objects", "--no-object-names", "--no-walk", sha).split()

    def _describe(self, name: str) -> tuple[str, str, int]:
        """Return an object's id, kind and size.

        For a link that git cannot follow, the kind says why.
        """
        answer = self._git(
            "cat-file", "--batch-check", "--follow-symlinks", stdin=f"{name}\n".encode()
        )
        words = answer.partition(b"\n")[0].decode().split()
        return (words[0], words[1], int(words[2])) if len(words) == 3 else ("", words[0], 0)

    def _create(self) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self._path).free < DISK_RESERVE:
            raise NoRoom(
                "The server is low on disk, so it takes no new commits.",
                "Ask the operator to free some. Previews that exist are unharmed.",
            )
        os.utime(self._path)
        if not self.exists():
            self._git("init", "--quiet", "--bare", "--template=")
        self._tidy()

    def _tidy(self) -> None:
        """Delete stale locks and unfinished packs.

        Only a git that was killed leaves these, since changes to a mirror take turns.
        """
        for path in (*self._path.glob("refs/**/*.lock"), *self._path.glob(_UNFINISHED_PACKS)):
            path.unlink()


def check_size(total: int, max_bytes: int) -> None:
    if total > max_bytes:
        raise TooLarge(
            f"The commit's files take {total // MIB} MiB, and may take {format_size(max_bytes)}.",
            "Remove large files, or ask the operator to raise limits.source.",
        )


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _pull_ref(number: int) -> str:
    return f"+refs/pull/{number}/head:refs/pull/{number}/head"


class GitMirrors:
    """One mirror for each origin: a hosted repository, or a project that people upload."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._mirrors: dict[str, GitMirror] = {}

    def __getitem__(self, origin: str) -> GitMirror:
        path = self._folder / f"{origin}.git"
        return self._mirrors.setdefault(origin, GitMirror(path, self._max_bytes))

    def collect(self, is_needed: Callable[[str], bool]) -> None:
        for path in self._folder.glob("*.git"):
            if _age(path) > UNUSED_SECONDS and not is_needed(path.stem):
                shutil.rmtree(path)
