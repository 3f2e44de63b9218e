"""What a checkout holds besides its commit's own files: submodules, and files in Git LFS."""

import hashlib
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from previewer.common.errors import Unavailable
from previewer.server.runloop.deadline import DeployFailed
from previewer.server.source.commit import Checkout, Commit
from previewer.server.source.git import GitFailed, Remote
from previewer.server.source.mirror import Files, GitMirror, GitMirrors, check_size

MAX_SUBMODULES = 50
MAX_ATTRIBUTES = 1024**2

_ADDRESS = re.compile(
    r"(?:(?P<scheme>https?|ssh|git)://)?(?:[^@/]+@)?(?P<host>[\w.-]+)(?(scheme)(?P<port>:\d+)?/|:/?)"
    r"(?P<path>(?!/)[\w.~/%+-]+)",
    re.ASCII,
)
_REPOSITORY = re.compile(r"(\w[\w.-]*/(?!\.+(?:/|$))[\w.-]+?)(?:\.git)?/?", re.ASCII)


@dataclass(frozen=True)
class Credentials:
    """The commit's repository on the code host, and the token, if any, for another one there."""

    url: str
    token: Callable[[], str]
    token_for: Callable[[str], str | None]


def locate(url: str, parent: str | None) -> str | None:
    """Return a submodule's HTTP address, or None if it has none. No SSH key is ever used."""
    url = url.strip()
    if url.startswith(("./", "../")) and parent:
        base = urlsplit(parent)
        url = base._replace(path=posixpath.normpath(f"{base.path}/{url}")).geturl()
    if not (match := _ADDRESS.fullmatch(url)):
        return None
    if match["scheme"] in ("http", "https"):
        return f"{match['scheme']}://{match['host']}{match['port'] or ''}/{match['path']}"
    return f"https://{match['host']}/{match['path']}"


class Fetcher:
    """A fetcher of one commit's submodules and large files.

    The host fetches only from its own code host. The guest fetches the rest, anonymously.
    """

    def __init__(
        self,
        mirrors: GitMirrors,
        credentials: Credentials | None,
        max_bytes: int,
        say: Callable[[str], None],
    ) -> None:
        self._mirrors = mirrors
        self._credentials = credentials
        self._max_bytes = max_bytes
        self._say = say
        self._bytes = 0
        self._checkouts: list[Checkout] = []

    def complete(self, commit: Commit, mirror: GitMirror) -> Commit:
        """Return the commit, with its submodules and large files fetched.

        Submodules' files join the commit's, so that `watch` and migrations see them.
        """
        self._wanted, credentials = commit.project.source, self._credentials
        root = Checkout("", commit.sha, credentials.url if credentials else None, mirror)
        files = self._add(
            root, mirror, commit.files, credentials.token if credentials else lambda: None
        )
        whole = Commit.of(commit.sha, commit.project, files, commit.ignored)
        return replace(whole, checkouts=tuple(self._checkouts))

    def _add(
        self, checkout: Checkout, mirror: GitMirror, files: Files, token: Callable[[], str | None]
    ) -> Files:
        if self._wanted.lfs and _uses_lfs(mirror, files):
            checkout = replace(
                checkout, large_files=self._fetch_large_files(checkout, mirror, token())
            )
        self._checkouts.append(checkout)
        found = {posixpath.join(checkout.path, path): id for path, id in files.items()}
        if self._wanted.submodules and ".gitmodules" in files:
            urls = mirror.submodule_urls(checkout.sha)
            for entry in mirror.entries(checkout.sha):
                if entry.kind == "commit" and entry.path in urls:
                    path = posixpath.join(checkout.path, entry.path)
                    found |= self._add_submodule(
                        path, entry.id, locate(urls[entry.path], checkout.url)
                    )
        return found

    def _add_submodule(self, path: str, sha: str, url: str | None) -> Files:
        off = "To go without, set source.submodules = false."
        if len(self._checkouts) > MAX_SUBMODULES:
            raise DeployFailed(f"A commit can have {MAX_SUBMODULES} submodules.", off)
        if url is None:
            raise DeployFailed(f"The submodule {path} needs an absolute https or ssh URL.", off)
        if not (self._credentials and (full_name := _name_at(self._credentials.url, url))):
            self._checkouts.append(Checkout(path, sha, url, None))
            return {}
        url = f"{self._credentials.url.rsplit('/', 2)[0]}/{full_name}.git"
        token = self._credentials.token_for(full_name)
        # What a token fetched is never handed to a preview that may not use it.
        key = hashlib.sha256(f"{url} {token is None}".encode()).hexdigest()[:20]
        mirror = self._mirrors[f"submodule-{key}"]
        try:
            mirror.fetch_commit(Remote(url, token), sha, self._max_bytes)
        except Unavailable as error:
            raise DeployFailed(
                f"The submodule {path} cannot be fetched from {full_name}. {error.message}",
                "A private one is only for trusted previews, and must be among `submodules` in "
                "the server's configuration, and readable by the App or token. A public "
                'repository also needs `access = "collaborators"` under [preview] on its default '
                f"branch. {off}",
            ) from error
        entries = list(mirror.entries(sha))
        self._count(sum(each.size for each in entries))
        files = {each.path: each.id for each in entries}
        return self._add(Checkout(path, sha, url, mirror), mirror, files, lambda: token)

    def _fetch_large_files(
        self, checkout: Checkout, mirror: GitMirror, token: str | None
    ) -> frozenset[str]:
        if checkout.url is None:
            self._say("Files in Git LFS stay pointers, as an upload has no LFS server.")
            return frozenset()
        sizes = mirror.large_files(checkout.sha)
        self._count(sum(sizes.values()))
        try:
            if not all(mirror.large_file(oid).exists() for oid in sizes):
                mirror.fetch_large_files(Remote(checkout.url, token), checkout.sha, self._max_bytes)
        except GitFailed as error:
            raise DeployFailed(
                f"Files in Git LFS cannot be fetched. {error.message}",
                "Push them with `git lfs push --all`, or set source.lfs = false.",
            ) from error
        return frozenset(sizes)

    def _count(self, size: int) -> None:
        self._bytes += size
        check_size(self._bytes, self._max_bytes)


def _name_at(parent: str, url: str) -> str | None:
    address = urlsplit(url)
    # A code host can be served under a path, which its SSH addresses lack.
    root = urlsplit(parent).path.rsplit("/", 2)[0]
    paths = (address.path.removeprefix(f"{root}/"), address.path)
    name = next(filter(None, (_REPOSITORY.fullmatch(each.lstrip("/")) for each in paths)), None)
    return name[1] if name and address.hostname == urlsplit(parent).hostname else None


def _uses_lfs(mirror: GitMirror, files: Files) -> bool:
    ids = {id for path, id in files.items() if posixpath.basename(path) == ".gitattributes"}
    return any(
        b"filter=lfs" in (mirror.read(id, MAX_ATTRIBUTES) or b"") for id in sorted(ids)[:100]
    )
