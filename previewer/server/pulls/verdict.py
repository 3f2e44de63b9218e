"""Judging a pull request as it is now: whether it gets a preview, and of which commit."""

from dataclasses import dataclass

from previewer.common.config.project import FILE_NAME, PreviewOptions
from previewer.common.config.settings import Limits
from previewer.common.errors import Invalid, NoRoom, TooLarge, Unavailable
from previewer.server import policy
from previewer.server.forges.reader import LivePullRequest, Reader
from previewer.server.machines.boundary import Boundary
from previewer.server.model import Repository
from previewer.server.pulls import eligibility
from previewer.server.pulls.repositories import RepositorySync
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store
from previewer.server.store.rules import rules_of


@dataclass(frozen=True)
class Verdict:
    """Whether a pull request gets a preview, and on what terms."""

    refusal: str | None = None
    # A pull request that did not ask for a preview hears nothing, unless it has one already.
    asked: bool = True
    # A fault leaves the preview serving, where a filter puts it to sleep.
    fault: bool = False
    # The verdict may change although the pull request does not, so every sweep asks again.
    transient: bool = False
    isolated: bool = False
    # For a fork: the commit that may be built.
    approved_sha: str | None = None
    # The default branch's options on which an acceptance rests.
    basis: PreviewOptions | None = None


@dataclass(frozen=True, kw_only=True)
class EligibilityCheck:
    limits: Limits
    store: Store
    reader: Reader
    mirrors: GitMirrors
    repositories: RepositorySync
    boundary: Boundary

    def verdict(
        self, repository: Repository, pull: LivePullRequest, approved: str | None
    ) -> Verdict:
        if not pull.open:
            return Verdict()
        if not self.repositories.serves(repository):
            return Verdict(eligibility.SWITCHED_OFF, asked=False)
        try:
            return self._judge_open(repository, pull, approved)
        except TooLarge as error:
            return Verdict(str(error), fault=True)
        except NoRoom as error:
            asked = bool(self.store.previews.count(origin=repository.origin))
            return Verdict(str(error), asked=asked, fault=True, transient=True)

    def _judge_open(
        self, repository: Repository, pull: LivePullRequest, approved: str | None
    ) -> Verdict:
        mirror, stranger = self.mirrors[repository.origin], policy.is_stranger(pull.provenance)
        asked = self.repositories.has_asked(repository)
        if not (asked or self.reader.has_file(repository, pull.head_sha, FILE_NAME)):
            return Verdict(eligibility.NO_FILE, asked=False, fault=True)
        unread = not self.store.default_branches.count(id=repository.origin)
        if stranger or unread or not mirror.has(pull.head_sha):
            self.repositories.fetch(repository, None if stranger else pull.number)
        rules = rules_of(self.store, repository.origin)
        default, isolated = rules.options, policy.is_isolated(pull.provenance, rules.options)

        options, broken = default, None
        if stranger:
            # Nothing of a stranger's is fetched until it may be built.
            has_file = bool(rules.project) or self.reader.has_file(
                repository, pull.head_sha, FILE_NAME
            )
        else:
            self._require(repository, pull)
            try:
                has_file = (project := mirror.project(pull.head_sha)) is not None
                options = project.preview if project and not isolated else default
            except Invalid as error:
                has_file, broken = True, error
        if not has_file:
            return Verdict(eligibility.NO_FILE, asked=False, fault=True)
        if reason := eligibility.missing_label(options, pull):
            return Verdict(reason, asked=False)
        if reason := policy.unwelcome(pull.provenance, default, by_bot=pull.bot):
            return Verdict(reason)
        if reason := self.boundary.obstacle_to_new(pull.provenance, isolated):
            return Verdict(reason, transient=True)
        if broken:
            return Verdict(str(broken), fault=True)
        changed = self.reader.changed_files(repository, pull.number) if options.paths else None
        if reason := eligibility.filtered_out(options, pull, changed):
            return Verdict(reason)

        may_build = approved == pull.head_sha or not policy.needs_approval(pull.provenance, default)
        if stranger and may_build:
            self._require(repository, pull)
            approved = pull.head_sha
        usable = approved if approved and mirror.has(approved) else None
        return Verdict(isolated=isolated, approved_sha=usable, basis=default)

    def _require(self, repository: Repository, pull: LivePullRequest) -> None:
        mirror = self.mirrors[repository.origin]
        if policy.is_stranger(pull.provenance) and not mirror.has(pull.head_sha):
            mirror.fetch_fork(self.repositories.remote(repository), pull.number, self.limits.source)
        if not mirror.has(pull.head_sha):
            raise Unavailable("The pull request's head moved while it was being fetched.")
