"""Keeping a repository's record and mirror up to date with the code host."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, partial

from previewer.common.config.forge import ForgeSettings
from previewer.common.config.project import FILE_NAME
from previewer.common.errors import NotFound
from previewer.server.bases.catalog import Bases
from previewer.server.forges.reader import Reader
from previewer.server.model import (
    ADMIN_UPLOADER,
    Preview,
    Repository,
    now,
    pull_request_id,
    repository_id_of,
    uploader_of,
)
from previewer.server.previews import spec
from previewer.server.previews.default_branches import DefaultBranches
from previewer.server.previews.records import PreviewRecords
from previewer.server.pulls.eligibility import fingerprint
from previewer.server.source.git import Remote
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store

log = logging.getLogger(__name__)

# Without this, a new installation would comment on every pull request that was ever left open.
UNSEEN_RECENT = timedelta(days=7)


@dataclass(frozen=True, kw_only=True)
class RepositorySync:
    settings: ForgeSettings
    store: Store
    reader: Reader
    mirrors: GitMirrors
    default_branches: DefaultBranches
    bases: Bases
    previews: PreviewRecords
    call_intake: Callable[[str], None]
    on_synced: Callable[[str], None]
    # By id, how private each repository was when its comments were last brought up to date.
    _reported: dict[str, tuple[bool, bool]] = field(default_factory=dict)

    def sync(self, id: str) -> None:
        """Bring a repository's record, mirror and bases up to date. This can be repeated."""
        store = self.store
        deliveries = self._unhandled(id)
        repository = store.repositories.get(id)
        previews = partial(store.previews.count, origin=repository.origin, removed_at=None)
        # A repository that is quiet and has no previews is not worth a mirror.
        active = bool(deliveries or previews())
        uploads = self._uploads_of(repository)
        found = False
        try:
            repository = self._read(repository) if active or uploads else repository
            found = True
            self._report_visibility(repository)
            self._check_owners(repository, uploads)
            if previews() and not self.mirrors[repository.origin].exists():
                self._forget_pulls(repository)
            self._mark_changed_pulls(repository)
            # An App is often installed on every repository, most of which want no previews.
            wanted = self.serves(repository) and (
                uploads or (active and self.has_asked(repository))
            )
            if wanted:
                self.fetch(repository)
            if wanted and (deliveries or previews(closed=False)):
                self.bases.follow_default(repository.origin, isolated=False)
                if previews(isolated=True, closed=False):
                    self.bases.follow_default(repository.origin, isolated=True)
        except NotFound as error:
            # The repository is empty, deleted or withdrawn. Asking again would not change that.
            log.warning("a repository cannot be read", extra={"repository": id, "why": str(error)})
        store.deliveries.update_each(deliveries, handled=True)
        # A repository can have its pull requests switched off, and still have branches.
        if found or store.branches.count(repository_id=id, open=True):
            self.on_synced(id)

    def give_up(self, id: str, _: Exception) -> None:
        """Mark the repository's deliveries as handled. The next sweep looks again."""
        self.store.deliveries.update_each(self._unhandled(id), handled=True)
        self.on_synced(id)

    def discover(self) -> list[str]:
        """Store the repositories that the settings name, and return the ids of the new ones."""
        known = set(self.store.repositories.ids())
        named = [self.store.remember(each, live=True) for each in self.reader.named_repositories()]
        return [each.id for each in named if each.id not in known]

    def serves(self, repository: Repository) -> bool:
        return any(map(self.settings.allows, (repository.full_name, repository.first_name)))

    def has_asked(self, repository: Repository) -> bool:
        """Whether a repository ever needed a mirror, or its default branch has a previewer.toml."""
        known = (
            self.store.previews.count(origin=repository.origin)
            or self.mirrors[repository.origin].exists()
        )
        return bool(known) or self.reader.has_file(repository, repository.default_branch, FILE_NAME)

    def fetch(self, repository: Repository, pull: int | None = None) -> None:
        self.mirrors[repository.origin].fetch(
            self.remote(repository), repository.default_branch, pull
        )
        self.default_branches.read(repository.origin)

    def remote(self, repository: Repository) -> Remote:
        return Remote(repository.clone_url, self.reader.git_token(repository))

    def _unhandled(self, id: str) -> list[str]:
        return self.store.deliveries.ids(handled=False, repository_id=id, number=None)

    def _read(self, repository: Repository) -> Repository:
        try:
            return self.store.remember(self.reader.reread(repository), live=True)
        except NotFound:
            # The repository may have turned private, and we can no longer ask.
            self.store.repositories.update(repository.id, private=True, private_as_of=now())
            raise

    def _report_visibility(self, repository: Repository) -> None:
        """Have the comments rewritten if the repository's visibility has changed.

        What a comment may say depends on who can read it.
        """
        visibility = repository.private, repository.surely_private
        if self._reported.get(repository.id) != visibility:
            self.previews.report_all(repository.origin)
            self._reported[repository.id] = visibility

    def _uploads_of(self, repository: Repository) -> list[Preview]:
        return [
            each
            for each in self.store.previews.all(pull_request_id=None, removed_at=None)
            if uploader_of(each.origin) and repository_id_of(each.origin) == repository.id
        ]

    def _check_owners(self, repository: Repository, uploads: list[Preview]) -> None:
        """Mark each upload as disowned or not. It runs only while its sender may write."""
        may_write = cache(partial(self.reader.can_write, repository))
        for each in uploads:
            if (login := uploader_of(each.origin)) and login != ADMIN_UPLOADER:
                self.previews.want(each.id, spec.disowned, not may_write(login))

    def _forget_pulls(self, repository: Repository) -> None:
        """Have each open pull request read and fetched again, since the mirror was lost."""
        pulls = self.store.pull_requests
        pulls.update_each(pulls.ids(repository_id=repository.id, open=True), fingerprint=None)

    def _mark_changed_pulls(self, repository: Repository) -> None:
        """Queue the new, changed and closed pull requests for intake, which reads each itself."""
        known = {
            each.id: each for each in self.store.pull_requests.all(repository_id=repository.id)
        }
        pulls = self.reader.open_pull_requests(repository)
        live = {pull_request_id(repository.id, pull.number): pull for pull in pulls}
        for id, pull in live.items():
            if id not in known and pull.updated_at < now() - UNSEEN_RECENT:
                continue
            if id not in known or known[id].fingerprint != fingerprint(pull):
                self.call_intake(id)
        for id, record in known.items():
            if record.open and id not in live:
                self.call_intake(id)
