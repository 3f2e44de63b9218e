"""Turning a pull request's live state on GitHub into what is wanted of its preview."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from previewer.config.project import PreviewOptions, Project
from previewer.config.settings import GitHubSettings
from previewer.deploy.source import Mirrors
from previewer.errors import Conflict, Invalid, NoRoom, NotFound, Unavailable
from previewer.github.client import GitHub, LivePullRequest
from previewer.lifecycle import eligibility
from previewer.lifecycle.previews import Previews
from previewer.model import Preview, PullRequest, Repository
from previewer.store import Store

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


class Intake:
    def __init__(
        self,
        settings: GitHubSettings,
        store: Store,
        github: GitHub,
        mirrors: Mirrors,
        previews: Previews,
    ) -> None:
        self._settings = settings
        self._store = store
        self._github = github
        self._mirrors = mirrors
        self._previews = previews

    def sync(self, id: str) -> None:
        repository_id, _, number = id.partition("#")
        deliveries = self._store.deliveries.all(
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
            try:
                verdict = self._judge(repository, pull)
            except NoRoom as full:
                known = bool(self._store.previews.count(origin=repository.origin))
                verdict = Verdict(str(full), asked=known, fault=True, passing=True)
            self._apply(id, repository, pull, verdict)
        with self._store.transaction():
            for delivery in deliveries:
                self._store.deliveries.update(delivery.id, handled=True)

    def fetch_default(self, repository: Repository) -> None:
        if self._serves(repository):
            self._fetch(repository)

    def _serves(self, repository: Repository) -> bool:
        return any(map(self._settings.allows, (repository.full_name, repository.first_name)))

    def _judge(self, repository: Repository, pull: LivePullRequest) -> Verdict:
        if not pull.open:
            return Verdict()
        if not self._serves(repository):
            return Verdict(eligibility.SWITCHED_OFF, asked=False)
        broken = None
        try:
            project = self._default_project(repository) if pull.fork else self._head_project(pull)
        except Invalid as error:
            broken, project = error, self._default_project(repository)
        if project is None and broken is None:
            return Verdict(eligibility.NO_FILE, asked=False, fault=True)
        options = project.preview if project else PreviewOptions()
        if reason := eligibility.missing_label(options, pull):
            return Verdict(reason, asked=False)
        if broken:
            return Verdict(str(broken), fault=True)
        changed = self._github.changed_files(repository, pull.number) if options.paths else None
        return Verdict(eligibility.filtered_out(options, pull, changed))

    def _head_project(self, pull: LivePullRequest) -> Project | None:
        mirror = self._mirrors[pull.repository.origin]
        if not mirror.has(pull.head_sha):
            self._fetch(pull.repository, pull.number)
        if not mirror.has(pull.head_sha):
            raise Unavailable("The pull request's head moved while it was being fetched.")
        return mirror.project(pull.head_sha)

    def _default_project(self, repository: Repository) -> Project | None:
        mirror = self._mirrors[repository.origin]
        self._fetch(repository)
        with suppress(Invalid):
            return mirror.project(sha) if (sha := mirror.default_sha()) else None
        return None

    def _fetch(self, repository: Repository, pull: int | None = None) -> None:
        token = self._github.git_token(repository)
        mirror = self._mirrors[repository.origin]
        mirror.fetch(repository.clone_url, token, repository.default_branch, pull)

    def _apply(
        self, id: str, repository: Repository, pull: LivePullRequest, verdict: Verdict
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
                )
            )
            self._previews.report(id)
            if not pull.open:
                self._store.pull_requests.update(id, dismissed_sha=None)
                if preview:
                    self._previews.remove(preview)
            elif verdict.refusal is None:
                self._provide(record, preview)
            elif preview and not verdict.fault and not preview.parked:
                self._previews.want(preview.id, parked=True)
                self._previews.command(preview, "sleep")

    def _provide(self, pull: PullRequest, preview: Preview | None) -> None:
        try:
            if preview:
                self._previews.push(self._previews.want(preview.id, parked=False), pull.head_sha)
            elif pull.dismissed_sha != pull.head_sha:
                self._previews.create_for(pull)
        except Conflict as full:
            self._store.pull_requests.update(pull.id, refusal=str(full), fingerprint=None)
