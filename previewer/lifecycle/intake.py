"""Turning a pull request's live state on GitHub into what is wanted of its preview."""

import logging
from dataclasses import dataclass

from previewer.config.project import PreviewOptions
from previewer.config.settings import GitHubSettings
from previewer.errors import Conflict, Invalid, NoRoom, NotFound, TooLarge, Unavailable
from previewer.github.client import GitHub, LivePullRequest
from previewer.lifecycle import eligibility
from previewer.lifecycle.approval import fork_obstacle
from previewer.lifecycle.context import Context
from previewer.model import Preview, PullRequest, Repository
from previewer.protocol import RuntimeName
from previewer.source.git import Remote

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    refusal: str | None = None
    # A pull request that did not ask for a preview hears nothing, unless it has one already.
    asked: bool = True
    # A fault leaves the preview serving, where a filter puts it to sleep.
    fault: bool = False
    # It may change although the pull request does not, so every sweep asks again.
    passing: bool = False
    isolated: bool = False
    # For a fork: the commit that may be built.
    approved_sha: str | None = None


class Intake:
    def __init__(self, context: Context, settings: GitHubSettings, github: GitHub) -> None:
        self._context = context
        self._settings = settings
        self._github = github
        self._store = context.store
        self._mirrors = context.mirrors
        self._previews = context.previews

    def sync(self, id: str) -> None:
        repository_id, _, number = id.partition("#")
        deliveries = self._store.deliveries.ids(
            handled=False, repository_id=repository_id, number=int(number)
        )
        repository = self._store.repositories.get(repository_id)
        try:
            pull = self._github.pull_request(repository, int(number))
        except NotFound:
            # Lost access looks the same as deletion. Only "closed" removes a preview.
            log.warning("GitHub does not show a pull request", extra={"pull_request": id})
        else:
            repository = self._store.repositories.put(pull.repository)
            known = self._store.pull_requests.last(id=id)
            approved_sha = known.approved_sha if known else None
            try:
                verdict = self._judge(repository, pull, approved_sha)
            except TooLarge as error:
                verdict = Verdict(str(error), fault=True)
            except NoRoom as error:
                asked = bool(self._store.previews.count(origin=repository.origin))
                verdict = Verdict(str(error), asked=asked, fault=True, passing=True)
            self._apply(id, repository, pull, verdict, approved_sha)
        self._store.deliveries.update_each(deliveries, handled=True)

    def fetch_default(self, repository: Repository) -> None:
        if self._serves(repository):
            self._fetch(repository)

    def _serves(self, repository: Repository) -> bool:
        return any(map(self._settings.allows, (repository.full_name, repository.first_name)))

    def _judge(
        self, repository: Repository, pull: LivePullRequest, approved_sha: str | None
    ) -> Verdict:
        if not pull.open:
            return Verdict()
        if not self._serves(repository):
            return Verdict(eligibility.SWITCHED_OFF, asked=False)
        mirror = self._mirrors[repository.origin]
        if pull.fork or not mirror.has(pull.head_sha):
            self._fetch(repository, None if pull.fork else pull.number)
        default = mirror.default_project()
        policy = default.preview if default else PreviewOptions()
        isolated = eligibility.is_isolated(policy, pull)

        project, broken = default, None
        # Where the default branch has asked on its behalf, a fork is not fetched until approved.
        if not (pull.fork and default):
            self._require(repository, pull, pull.head_sha)
            try:
                project = mirror.project(pull.head_sha)
            except Invalid as error:
                broken = error
        if project is None and broken is None:
            return Verdict(eligibility.NO_FILE, asked=False, fault=True)
        options = project.preview if project and not isolated else policy
        if reason := eligibility.missing_label(options, pull):
            return Verdict(reason, asked=False)
        if reason := eligibility.unwelcome(policy, pull):
            return Verdict(reason)
        if pull.fork and (reason := fork_obstacle(self._context.settings, self._runtime)):
            return Verdict(reason, passing=True)
        if broken:
            return Verdict(str(broken), fault=True)
        changed = self._github.changed_files(repository, pull.number) if options.paths else None
        if reason := eligibility.filtered_out(options, pull, changed):
            return Verdict(reason)

        if pull.fork and (policy.forks == "auto" or approved_sha == pull.head_sha):
            self._require(repository, pull, approved_sha := pull.head_sha)
        usable = approved_sha and mirror.has(approved_sha)
        return Verdict(isolated=isolated, approved_sha=approved_sha if usable else None)

    def _runtime(self) -> RuntimeName:
        return self._context.node.info().runtime

    def _require(self, repository: Repository, pull: LivePullRequest, sha: str) -> None:
        mirror = self._mirrors[repository.origin]
        if pull.fork and not mirror.has(sha):
            limit = self._context.settings.limits.source
            mirror.fetch_fork(self._remote(repository), pull.number, limit)
        if not mirror.has(sha):
            raise Unavailable("The pull request's head moved while it was being fetched.")

    def _fetch(self, repository: Repository, pull: int | None = None) -> None:
        mirror = self._mirrors[repository.origin]
        before = mirror.default_project()
        mirror.fetch(self._remote(repository), repository.default_branch, pull)
        after = mirror.default_project()
        policy = after.preview if after else PreviewOptions()
        access = {"access": policy.access, "public_paths": policy.public_paths}
        self._store.repositories.update(repository.id, **access)
        if (before and before.preview) != (after and after.preview):
            for each in self._store.pull_requests.all(repository_id=repository.id, open=True):
                self._previews.reread(repository.id, each.number)

    def _remote(self, repository: Repository) -> Remote:
        return Remote(repository.clone_url, self._github.git_token(repository))

    def _apply(
        self,
        id: str,
        repository: Repository,
        pull: LivePullRequest,
        verdict: Verdict,
        approved_before: str | None,
    ) -> None:
        with self._store.transaction():
            preview = self._previews.of_pull_request(id)
            told = verdict.refusal if verdict.asked or preview else None
            record = self._store.pull_requests.put(
                PullRequest(
                    id=id,
                    repository_id=repository.id,
                    number=pull.number,
                    open=pull.open,
                    head_sha=pull.head_sha,
                    fingerprint=None if verdict.passing else eligibility.fingerprint(pull),
                    refusal=told,
                    refusal_is_fault=verdict.fault,
                    fork=pull.fork,
                )
            )
            self._previews.report(id)
            if not pull.open:
                self._store.pull_requests.update(id, dismissed_sha=None)
                if preview:
                    self._previews.remove(preview)
            elif verdict.refusal is None:
                # An approval that came during this pass stands, and has asked for another pass.
                if record.approved_sha == approved_before:
                    changes = {"isolated": verdict.isolated, "approved_sha": verdict.approved_sha}
                    self._provide(self._store.pull_requests.update(id, **changes), preview)
            elif preview and not verdict.fault and not preview.parked:
                self._previews.want(preview.id, parked=True)
                if preview.wanted_sha:
                    self._previews.command(preview, "sleep")

    def _provide(self, pull: PullRequest, preview: Preview | None) -> None:
        if preview and preview.isolated != pull.isolated:
            # The policy for bots has changed, and no data crosses between trust classes.
            self._previews.remove(preview)
            preview = None
        try:
            if preview:
                preview = self._previews.want(preview.id, parked=False)
                if sha := pull.approved_sha if pull.fork else pull.head_sha:
                    self._previews.push(preview, sha)
            elif pull.dismissed_sha != pull.head_sha:
                self._previews.create_for(pull)
        except Conflict as full:
            self._store.pull_requests.update(pull.id, refusal=str(full), fingerprint=None)
