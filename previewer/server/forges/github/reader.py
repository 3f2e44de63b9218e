"""What previewer reads from GitHub."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TypeVar
from urllib.parse import quote

from previewer.common.config.github import GitHubSettings
from previewer.common.errors import NotFound, Unavailable
from previewer.server.forges.fields import ChangedFile
from previewer.server.forges.github import schemas
from previewer.server.forges.github.credentials import (
    AppCredentials,
    TokenCredentials,
    credentials_from,
)
from previewer.server.forges.github.transport import BadCredentials, Request, Transport
from previewer.server.forges.reader import (
    Comment,
    LivePullRequest,
    Permission,
    Reader,
    provenance_of,
)
from previewer.server.model import Repository, now

T = TypeVar("T")

PAGE_SIZE = 100
MAX_PAGES = 100
# GitHub lists no more of a pull request's files, and does not say when it left some out.
MAX_CHANGED_FILES = 3000
_METADATA = "metadata: read"
_READ_PULLS = "pull_requests: read"


class GitHubReader(Reader):
    def __init__(self, settings: GitHubSettings, transport: Transport | None = None) -> None:
        super().__init__(settings)
        self._settings = settings
        self._transport = transport or Transport(
            settings.api_url,
            conditional=settings.polls,
            pause_between_writes=settings.pause_between_writes,
        )
        self._credentials = credentials_from(settings, self._transport)

    @property
    def is_app(self) -> bool:
        return isinstance(self._credentials, AppCredentials)

    def identity(self) -> str:
        return self._credentials.login

    def git_token(self, repository: Repository) -> str:
        return self._credentials.token(repository.full_name, repository.installation_id)

    def submodule_token(self, full_name: str) -> str | None:
        with suppress(NotFound):
            if self._settings.allows_submodule(full_name):
                return self._credentials.token(full_name, None)
        return None

    def repository(self, full_name: str) -> Repository:
        request, asked_at = Request("GET", f"/repos/{full_name}", _METADATA), now()
        repo, _ = self._send(request, self._credentials.token(full_name, None), schemas.Repo)
        return repo.record(self._credentials.installation(full_name), asked_at)

    def reread(self, repository: Repository) -> Repository:
        request, asked_at = Request("GET", "", _METADATA), now()
        return self._same(repository, self.call(repository, request, schemas.Repo), asked_at)

    def has_file(self, repository: Repository, sha: str, path: str) -> bool:
        request = Request("GET", f"/contents/{quote(path)}", "contents: read", {"ref": sha})
        try:
            # A folder of that name is answered with a list.
            return isinstance(self.call(repository, request, object), dict)
        except NotFound:
            return False

    def pull_request(self, repository: Repository, number: int) -> LivePullRequest:
        request, asked_at = Request("GET", f"/pulls/{number}", _READ_PULLS), now()
        return self._live(repository, self.call(repository, request, schemas.Pull), asked_at)

    def open_pull_requests(
        self, repository: Repository, head: str | None = None
    ) -> list[LivePullRequest]:
        # Oldest first, so that one opened meanwhile does not shift the pages.
        query = {"state": "open", "sort": "created", "direction": "asc"}
        query |= {"head": head} if head else {}
        request, asked_at = Request("GET", "/pulls", _READ_PULLS, query), now()
        pulls = self.all_pages(repository, request, list[schemas.Pull])
        return [self._live(repository, pull, asked_at) for pull in pulls]

    def comments(self, repository: Repository, number: int) -> list[Comment]:
        # Whoever reads these goes on to write one, so an error names all that is needed.
        request = Request("GET", f"/issues/{number}/comments", "pull_requests: write")
        found = self.all_pages(repository, request, list[schemas.Comment])
        return [each.as_comment() for each in found]

    def changed_files(self, repository: Repository, number: int) -> list[str] | None:
        request = Request("GET", f"/pulls/{number}/files", _READ_PULLS)
        files = self.all_pages(repository, request, list[ChangedFile])
        if len(files) >= MAX_CHANGED_FILES:
            return None
        return [path for file in files for path in file.paths]

    def _stated_permission(self, repository: Repository, login: str) -> Permission:
        request = Request("GET", f"/collaborators/{quote(login, safe='')}/permission", _METADATA)
        try:
            found = self.call(repository, request, schemas.Permission).permission
        except NotFound:
            return "none"
        return "write" if found in ("write", "admin") else "read" if found == "read" else "none"

    def call(self, repository: Repository, request: Request, shape: type[T]) -> T:
        """Send a request whose path is relative to the repository."""
        return self._send_under(repository, request, shape)[0]

    def all_pages(self, repository: Repository, request: Request, shape: type[list[T]]) -> list[T]:
        items: list[T] = []
        for page in range(1, MAX_PAGES + 1):
            paged = replace(request, query={**request.query, "per_page": PAGE_SIZE, "page": page})
            some, more = self._send_under(repository, paged, shape)
            items += some
            # A full page that has not changed still has the links from before the next one began.
            if not (more or (self._settings.polls and len(some) == PAGE_SIZE)):
                return items
        raise Unavailable(
            f"GitHub's answer to {request} in {repository.full_name} has over {MAX_PAGES} pages.",
            "Close or delete what is no longer needed there.",
        )

    def _send_under(
        self, repository: Repository, request: Request, shape: type[T]
    ) -> tuple[T, bool]:
        request = replace(request, path=f"/repos/{repository.full_name}{request.path}")
        return self._send(request, self.git_token(repository), shape)

    def _send(self, request: Request, token: str, shape: type[T]) -> tuple[T, bool]:
        try:
            return self._transport.send(request, token, shape)
        except BadCredentials as error:
            if isinstance(self._credentials, TokenCredentials):
                raise
            self._credentials.discard(token)
            raise Unavailable(error.message, "The next try will use a new token.") from error

    def _same(self, repository: Repository, repo: schemas.Repo, asked_at: datetime) -> Repository:
        if str(repo.id) != repository.id:
            # Our repository was renamed or deleted, and its name was then given to another.
            raise NotFound(
                f"{repository.full_name} is now the name of a different repository.",
                "If the old one was renamed, its next webhook will bring its new name.",
            )
        return repo.record(self._credentials.installation(repository.full_name), asked_at)

    def _live(
        self, repository: Repository, pull: schemas.Pull, asked_at: datetime
    ) -> LivePullRequest:
        foreign = pull.head.repo is None or pull.head.repo.id != pull.base.repo.id
        bot = pull.user is not None and pull.user.type == "Bot"
        return LivePullRequest(
            repository=self._same(repository, pull.base.repo, asked_at),
            number=pull.number,
            open=pull.state == "open",
            head_sha=pull.head.sha,
            base_branch=pull.base.ref,
            provenance=provenance_of(foreign=foreign, bot=bot),
            draft=pull.draft,
            labels=frozenset(label.name for label in pull.labels),
            author=pull.user.login if pull.user else "ghost",
            updated_at=pull.updated_at,
            bot=bot,
            title=pull.title,
            branch=pull.head.ref,
        )
