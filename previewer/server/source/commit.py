"""A commit as a deploy sees it: its project, its files and its migrations."""

from contextlib import suppress
from dataclasses import dataclass

from previewer.common.config.project import FILE_NAME, Project
from previewer.common.config.settings import Limits
from previewer.common.config.units import format_size
from previewer.common.errors import Invalid, PreviewerError
from previewer.server.model import Release, Risk
from previewer.server.policy import confine
from previewer.server.source.migrations import risks
from previewer.server.source.migrations.layouts import Migrations, find_migrations
from previewer.server.source.mirror import Files, GitMirror

MAX_INSPECTED = 50
MAX_RISKS = 100
MIN_SHA = 7


@dataclass(frozen=True)
class Checkout:
    """A commit at a path of the checkout: the project's own at "", or a submodule's."""

    path: str
    sha: str
    url: str | None
    # None if the guest has to fetch the commit itself.
    mirror: GitMirror | None
    large_files: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Commit:
    sha: str
    project: Project
    files: Files
    migrations: Migrations
    ignored: tuple[str, ...] = ()
    checkouts: tuple[Checkout, ...] = ()

    @classmethod
    def of(
        cls, sha: str, project: Project, files: Files, ignored: tuple[str, ...] = ()
    ) -> "Commit":
        return cls(sha, project, files, find_migrations(files, project.preview.migrations), ignored)

    def lacks(self, release: Release) -> tuple[str, ...]:
        """Return the paths of the release's migrations that this commit edits, renames or removes.

        Data *fits* a commit that lacks none of the migrations that it has had.
        """
        return tuple(path for path, id in release.migrations.items() if self.files.get(path) != id)


def abbreviates(prefix: str, sha: str) -> bool:
    return len(prefix) >= MIN_SHA and sha.startswith(prefix.lower())


def read_commit(mirror: GitMirror, sha: str, limits: Limits, *, isolated: bool) -> Commit:
    if (project := mirror.project(sha)) is None:
        raise Invalid(
            f"The commit {sha[:7]} has no {FILE_NAME} at its root.",
            "Write one and commit it: only what is committed is previewed.",
        )
    project, ignored = confine(project, mirror.default_project()) if isolated else (project, ())
    for key, show in (("cpus", str), ("memory", format_size), ("disk", format_size)):
        if (asked := getattr(project.machine, key)) > (allowed := getattr(limits, key)):
            raise Invalid(
                f"machine.{key} is {show(asked)}, and this server allows {show(allowed)}.",
                f"Lower it, or ask the operator to raise limits.{key}.",
            )
    return Commit.of(sha, project, mirror.files(sha, limits.source), ignored)


def read_risks(
    mirror: GitMirror, commit: Commit, serving: Release | None, limits: Limits
) -> tuple[Risk, ...]:
    """Return the risks of the migrations that are new to the default branch or to the preview.

    If some files were not read, the first entry counts them.
    """
    own = commit.migrations.versioned | commit.migrations.repeatable
    known = [serving.migrations | serving.repeatable] if serving else []
    with suppress(PreviewerError):
        if own and (default := mirror.default_sha()):
            known.append(dict(mirror.files(default, limits.source)))
    new = [path for path, id in own.items() if any(each.get(path) != id for each in known)]
    found: list[Risk] = []
    unread = set(new)
    for path in sorted(new)[-MAX_INSPECTED:]:
        with suppress(PreviewerError):
            reading = risks.read_migration(path, mirror.read(own[path], risks.MAX_BYTES))
            found += reading.risks
            if reading.whole and len(found) <= MAX_RISKS:
                unread.remove(path)
    return (*_count_of(unread), *found[:MAX_RISKS])


def _count_of(unread: set[str]) -> list[Risk]:
    files = "1 migration file was" if len(unread) == 1 else f"{len(unread):,} migration files were"
    detail = f"{files} not read"
    return [Risk(path=min(unread), line=1, kind="unread", detail=detail)] if unread else []
