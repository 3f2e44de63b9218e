"""What previewer reads from Gitea."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from urllib.parse import quote

from previewer.common.config.gitea import GiteaSettings
from previewer.common.errors import NotFound
from previewer.server.forges.fields import ChangedFile
from previewer.server.forges.gitea import schemas
from previewer.server.forges.gitea.api import Api, TooManyPages
from previewer.server.forges.gitea.permissions import permission_of
from previewer.server.forges.reader import (
    Comment,
    LivePullRequest,
    Permission,
    Reader,
    provenance_of,
)
from previewer.server.model import Repository, now


class GiteaReader(Reader):
    def __init__(self, settings: GiteaSettings, api: Api) -> None:
        super().__init__(settings)
        self._settings = settings
        self._api = api

    def identity(self) -> str:
        return self._login

    def git_token(self, repository: Repository) -> str:
        return self._token

    def submodule_token(self, full_name: str) -> str | None:
        return self._token if self._settings.allows_submodule(full_name) else None

    def repository(self, full_name: str) -> Repository:
        asked_at = now()
        return self._record(self._api.get(f"/repos/{full_name}", schemas.Repo), asked_at)

    def reread(self, repository: Repository) -> Repository:
        asked_at = now()
        return self._record(self.locate(repository), asked_at)

    def has_file(self, repository: Repository, sha: str, path: str) -> bool:
        url = f"{self.locate(repository).path}/contents/{quote(path)}"
        try:
            # A folder of that name is answered with a list.
            return isinstance(self._api.get(url, object, ref=sha), dict)
        except NotFound:
            return False

    def pull_request(self, repository: Repository, number: int) -> LivePullRequest:
        asked_at, repo = now(), self.locate(repository)
        pull = self._api.get(f"{repo.path}/pulls/{number}", schemas.Pull)
        live = self._live(repo, self._record(repo, asked_at), pull)
        # Gitea gives the branch's commit as the head some time before the pull request has it.
        with suppress(NotFound):
            for each in self._api.get(
                f"{repo.path}/git/refs/pull/{number}/head", list[schemas.Ref]
            ):
                return replace(live, head_sha=each.object.sha)
        if live.open:
            raise NotFound(f"Gitea has no commit for {repo.full_name}#{number}.", "Push to it.")
        return live

    def open_pull_requests(
        self, repository: Repository, head: str | None = None
    ) -> list[LivePullRequest]:
        asked_at, repo = now(), self.locate(repository)
        try:
            # Oldest first, so that one opened meanwhile does not shift the pages.
            pulls = self._api.all_pages(
                f"{repo.path}/pulls", list[schemas.Pull], state="open", sort="oldest"
            )
        except NotFound:
            # It is empty, is a mirror, or has pull requests turned off.
            return []
        record = self._record(repo, asked_at) if pulls else repository
        return [self._live(repo, record, pull) for pull in pulls]

    def comments(self, repository: Repository, number: int) -> list[Comment]:
        # This list has no pages.
        url = f"{self.locate(repository).path}/issues/{number}/comments"
        found = self._api.get(url, list[schemas.Comment])
        return [each.as_comment(self._settings) for each in found]

    def changed_files(self, repository: Repository, number: int) -> list[str] | None:
        url = f"{self.locate(repository).path}/pulls/{number}/files"
        with suppress(TooManyPages):
            files = self._api.all_pages(url, list[ChangedFile])
            return [path for file in files for path in file.paths]
        return None

    def _stated_permission(self, repository: Repository, login: str) -> Permission:
        return permission_of(self._api, self.locate(repository), login)

    def locate(self, repository: Repository) -> schemas.Repo:
        """Find a repository by its id.

        No webhook tells of a rename or a transfer, and another repository can take the old name.
        """
        repo = self._api.get(f"/repositories/{repository.id.partition('.')[0]}", schemas.Repo)
        if repo.lasting_id != repository.id:
            raise NotFound(
                f"Gitea has given the id of {repository.full_name} to a different repository.",
                "If Gitea was installed anew, remove that repository's previews.",
            )
        return repo

    @cached_property
    def _login(self) -> str:
        return self._api.get("/user", schemas.User).login

    @property
    def _token(self) -> str:
        assert self._settings.token, "the settings require it"
        return self._settings.token.get_secret_value()

    def _record(self, repo: schemas.Repo, asked_at: datetime) -> Repository:
        """Return the repository with its visibility as a stranger finds it.

        One that is not marked private may still need a login, for its owner's or the site's sake,
        and then anyone who can register may read it. A private one can show its pull requests.
        """
        if repo.private:
            seen = {"surely_private": not self._api.is_public(f"{repo.path}/pulls")}
        else:
            seen = {"private": not self._api.is_public(repo.path), "surely_private": False}
        return repo.record(self._settings, asked_at).model_copy(update=seen)

    def _live(self, repo: schemas.Repo, record: Repository, pull: schemas.Pull) -> LivePullRequest:
        head = pull.head
        on_own_branch = bool(head.label) and head.repo is not None and head.repo.id == repo.id
        bot = pull.user is not None and pull.user.is_bot(self._settings)
        return LivePullRequest(
            repository=record,
            number=pull.number,
            open=pull.state == "open",
            head_sha=head.sha,
            base_branch=pull.base.ref,
            provenance=provenance_of(foreign=not on_own_branch, bot=bot),
            draft=pull.draft,
            labels=frozenset(label.name for label in pull.labels or ()),
            author=pull.user.login if pull.user else "Ghost",
            updated_at=pull.updated_at,
            bot=bot,
            title=pull.title,
            branch=head.label,
        )
