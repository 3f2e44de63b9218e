"""Repositories by name, and people's permissions on them, as the code host tells."""

import asyncio
import re
from contextlib import suppress

from cachetools import TTLCache

from previewer.common.errors import NotFound
from previewer.server.forges.forge import Forge
from previewer.server.model import Repository
from previewer.server.runloop.threads import Threads
from previewer.server.store import Store

PERMISSION_SECONDS = 60
# Names that one asker may try in vain, each within a minute of the last. Any login can make them
# up, and each costs a request of the code host's rate limit.
MAX_MISSES = 20
_REMEMBERED = 10_000


def no_repository(full_name: str) -> NotFound:
    return NotFound(
        f"This server does not serve a repository {full_name.strip()[:200]} that you may see.",
        "Write it as OWNER/REPO. The operator lists them in `repositories`.",
    )


class Repositories:
    """Cached lookups of repositories and permissions, for the event loop only.

    The code host is asked on threads that nothing else waits for.
    """

    def __init__(self, store: Store, forge: Forge | None) -> None:
        self._store = store
        self._forge = forge
        self._threads = Threads("permission checks", 32, each=4)
        # The cache holds tasks, so that requests which arrive together share one question.
        self._permissions: TTLCache[tuple[str, str], asyncio.Task[str]] = TTLCache(
            _REMEMBERED, PERMISSION_SECONDS
        )
        self._misses: TTLCache[str, int] = TTLCache(_REMEMBERED, 60)

    def of(self, origin: str) -> Repository | None:
        return self._store.repository_of(origin)

    async def named(self, full_name: str, asker: str) -> Repository:
        """Return the repository of that name, even if it has sent no webhook. Nothing is stored."""
        full_name = full_name.strip()
        if known := self._store.repositories.last(full_name=full_name):
            return known
        forge = self._forge
        well_formed = re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", full_name, re.ASCII)
        served = forge and well_formed and forge.settings.allows(full_name)
        if forge and served and self._misses.get(asker, 0) < MAX_MISSES:
            with suppress(NotFound):
                return await self._threads.run(asker, forge.reader.repository, full_name)
            self._misses[asker] = self._misses.get(asker, 0) + 1
        raise no_repository(full_name)

    async def remember(self, repository: Repository) -> None:
        """Store a repository that `named` found, once its asker has been authorised."""
        if not self._store.repositories.count(id=repository.id, full_name=repository.full_name):
            await asyncio.to_thread(self._store.remember, repository, live=True)

    async def permission(self, repository: Repository, login: str) -> str:
        key = (repository.id, login)

        def forget_failure(task: asyncio.Task[str]) -> None:
            if task.cancelled() or task.exception():
                self._permissions.pop(key, None)

        if (asking := self._permissions.get(key)) is None:
            asking = self._permissions[key] = asyncio.create_task(self._ask(repository, login))
            asking.add_done_callback(forget_failure)
        return await asyncio.shield(asking)

    async def _ask(self, repository: Repository, login: str) -> str:
        if forge := self._forge:
            with suppress(NotFound):
                return await self._threads.run(login, forge.reader.permission, repository, login)
        return "none"
