"""Repositories by name, and people's permissions on them, as GitHub tells."""

import re
import time
from functools import lru_cache

from previewer.config.settings import GitHubSettings
from previewer.errors import NotFound
from previewer.github.client import GitHub
from previewer.model import Repository
from previewer.store import Store

PERMISSION_SECONDS = 60


class Repositories:
    def __init__(
        self, settings: GitHubSettings | None, store: Store, github: GitHub | None
    ) -> None:
        self._settings = settings
        self._store = store
        self._github = github
        self._remembered = lru_cache(10_000)(self._ask)

    def named(self, full_name: str) -> Repository:
        """Whether or not it has sent a webhook yet."""
        full_name = full_name.strip()
        if known := self._store.repositories.last(full_name=full_name):
            return known
        settings, github = self._settings, self._github
        well_formed = re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", full_name, re.ASCII)
        if not (settings and github and well_formed and settings.allows(full_name)):
            raise NotFound(
                f"This server does not serve a repository {full_name[:200]}.",
                "Write it as OWNER/REPO. The operator lists them in github.repositories.",
            )
        return self._store.repositories.put(github.repository(full_name))

    def is_private(self, origin: str) -> bool:
        repository = self._store.repository_of(origin)
        return repository is not None and repository.private

    def permission(self, origin: str, login: str) -> str:
        return self._remembered(origin, login, time.monotonic() // PERMISSION_SECONDS)

    def _ask(self, origin: str, login: str, _minute: float) -> str:
        if not (self._github and (repository := self._store.repository_of(origin))):
            return "none"
        try:
            return self._github.permission(repository, login)
        except NotFound:
            return "none"
