"""Listing a repository's branches with git, and fetching those that get a preview."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field

from previewer.common.config.branches import matching_branches
from previewer.common.config.project import FILE_NAME
from previewer.common.errors import Invalid, NoRoom, NotFound, TooLarge, Unavailable, explain
from previewer.server.bases.catalog import Bases
from previewer.server.branches.intake import BranchIntake
from previewer.server.forges.forge import Forge
from previewer.server.model import Repository
from previewer.server.previews.default_branches import DefaultBranches
from previewer.server.source.git import GitFailed, Remote
from previewer.server.source.mirror import GitMirror, GitMirrors
from previewer.server.store import Store
from previewer.server.store.rules import rules_of

log = logging.getLogger(__name__)

NO_FILE = f"This commit has no {FILE_NAME}."
NOT_UTF8 = "The name of this branch is not UTF-8."


@dataclass(frozen=True, kw_only=True)
class BranchSync:
    store: Store
    forge: Forge
    mirrors: GitMirrors
    default_branches: DefaultBranches
    bases: Bases
    intake: BranchIntake
    # By repository, the default branch's commit whose patterns this process last looked for.
    _examined: dict[str, str] = field(default_factory=dict)
    # By repository, the heads that its last pass listed and did not get through.
    _unfinished: dict[str, dict[str, str]] = field(default_factory=dict)

    def sync(self, id: str) -> None:
        """Bring the previews of a repository's branches up to date. This can be repeated."""
        repository = self.store.repositories.get(id)
        self._unfinished.pop(id, None)
        if not any(map(self.forge.settings.allows, (repository.full_name, repository.first_name))):
            self.intake.close_all_but(repository, ())
            return
        try:
            if self._is_quiet(repository):
                return
            # Its last known address may be another repository's by now.
            repository = self.store.remember(self.forge.reader.reread(repository), live=True)
            remote = self._remote(repository)
            heads = self.mirrors[repository.origin].branches(remote)
            # A list without the default branch is an empty repository's, or is not the host's.
            if repository.default_branch in heads:
                self._unfinished[id] = heads
                self._read_patterns(repository, remote, heads[repository.default_branch])
                self._follow_all(repository, remote, heads)
        except NotFound as error:
            # Lost access looks the same as deletion. Only a list that lacks a branch closes it.
            log.warning("branches cannot be listed", extra={"repository": id, "why": str(error)})
            self.give_up(id, error)

    def give_up(self, id: str, error: Exception) -> None:
        """Report why the branches could not be listed or fetched. The next sweep tries again."""
        repository, intake = self.store.repositories.get(id), self.intake
        if (heads := self._unfinished.pop(id, None)) is None:
            why = "The server could not list the repository's branches, and may miss pushes."
            intake.lose_sight(repository, f"{why} {explain(error)}")
            return
        mirror = self.mirrors[repository.origin]
        why = f"The server could not fetch from the repository. {explain(error)}"
        for name in self._wanted(repository, heads):
            if not intake.has_room(repository, name):
                intake.turn_away(repository, name, heads[name])
            elif not (intake.knows(repository, name, heads[name]) and mirror.has(heads[name])):
                intake.refuse(repository, name, heads[name], why)

    def _is_quiet(self, repository: Repository) -> bool:
        """Whether no branch is previewed, and the default branch has not moved. Git alone is asked.

        Most repositories are quiet, and so cost none of the code host's rate limit.
        """
        store, origin = self.store, repository.origin
        followed = store.branches.count(repository_id=repository.id, open=True)
        if followed or rules_of(store, origin).options.branches:
            return False
        with suppress(Unavailable):
            heads = self.mirrors[origin].branches(self._remote(repository))
            examined = (repository.default_branch, self._examined.get(repository.id))
            return not heads or examined in heads.items()
        return False

    def _remote(self, repository: Repository) -> Remote:
        return Remote(repository.clone_url, self.forge.reader.git_token(repository))

    def _read_patterns(self, repository: Repository, remote: Remote, sha: str) -> None:
        """Record the default branch's rules, even of a repository that has no preview yet."""
        if self._examined.get(repository.id) == sha:
            return
        origin, mirror = repository.origin, self.mirrors[repository.origin]
        known = mirror.exists() or rules_of(self.store, origin).project
        # An App is often installed on every repository, most of which want no previews.
        if known or self.forge.reader.has_file(repository, sha, FILE_NAME):
            if mirror.default_sha() != sha:
                mirror.fetch(remote, repository.default_branch)
            self.default_branches.read(origin)
        else:
            # The 404 for the file may have meant that access was lost, and then this raises.
            self.forge.reader.reread(repository)
        self._examined[repository.id] = sha

    def _follow_all(self, repository: Repository, remote: Remote, heads: dict[str, str]) -> None:
        names = self._wanted(repository, heads)
        self.intake.close_all_but(repository, names)
        turned_away, failure = 0, None
        unfetched = self._unfinished[repository.id] = {name: heads[name] for name in names}
        for name in names:
            if not self.intake.has_room(repository, name):
                turned_away += 1
                self.intake.turn_away(repository, name, heads[name])
                continue
            try:
                self._follow(repository, remote, name, heads[name])
                del unfetched[name]
            except (Unavailable, GitFailed) as error:
                failure = error
        if turned_away:
            extra = {"repository": repository.full_name, "branches": turned_away}
            log.warning("branches get no preview, because of limits.branch_previews", extra=extra)
        if failure:
            raise failure
        del self._unfinished[repository.id]

    def _wanted(self, repository: Repository, heads: dict[str, str]) -> list[str]:
        rules = rules_of(self.store, repository.origin)
        if rules.project:
            return matching_branches(rules.options.branches, heads)
        # A file that has gone from the default branch is a fault, and closes nothing.
        store = self.store
        return [
            each.name
            for each in store.branches.all(repository_id=repository.id, open=True)
            if each.name in heads
            and (each.dismissed_sha or store.previews.count(branch_id=each.id, removed_at=None))
        ]

    def _follow(self, repository: Repository, remote: Remote, name: str, sha: str) -> None:
        mirror = self.mirrors[repository.origin]
        if self.intake.is_dismissed(repository, name, sha):
            return
        try:
            if "\\" in name:
                raise Invalid(NOT_UTF8)
            if not mirror.has(sha):
                sha = mirror.fetch_branch(remote, name)
            _require_project(mirror, sha)
        except (Invalid, NoRoom, TooLarge) as fault:
            self.intake.refuse(repository, name, sha, str(fault))
        else:
            if self.intake.accept(repository, name, sha):
                self.bases.follow_default(repository.origin, isolated=False)


def _require_project(mirror: GitMirror, sha: str) -> None:
    if mirror.project(sha) is None:
        raise Invalid(NO_FILE)
