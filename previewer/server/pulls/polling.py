"""Asking the code host for what its webhooks would have said."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from previewer.common.errors import NotFound
from previewer.server.forges import events
from previewer.server.forges.reader import Reader
from previewer.server.model import Repository, now
from previewer.server.pulls.inbox import Inbox
from previewer.server.store import Store

# The code host's times are in whole seconds, and its clock is not ours.
SLACK = timedelta(minutes=1)


class Polling:
    def __init__(
        self, store: Store, reader: Reader, inbox: Inbox, call_repository: Callable[[str], None]
    ) -> None:
        self._store = store
        self._reader = reader
        self._inbox = inbox
        self._call_repository = call_repository
        # A command from before the start may be long out of date, and is left alone.
        self._began = now() - SLACK
        self._read_up_to: dict[str, datetime] = {}
        self._last_comment: dict[tuple[str, int], int] = {}

    def poll(self, repository_id: str) -> None:
        """Read a repository's new comments, and queue the repository.

        The repository's own worker finds new, changed and closed pull requests, and pushes.
        """
        self._call_repository(repository_id)
        repository = self._store.repositories.get(repository_id)
        since = self._read_up_to.get(repository_id, self._began)
        pulls = self._reader.open_pull_requests(repository)
        for pull in pulls:
            if pull.updated_at >= since:
                self._read_comments(pull.repository, pull.number)
        # A closed preview's comment offers `/preview destroy`, and no list of open pull requests
        # has it.
        for each in self._store.previews.all(
            origin=repository.origin, closed=True, removed_at=None
        ):
            with suppress(NotFound):
                if each.number:
                    self._read_comments(repository, each.number)
        times = (each.updated_at - SLACK for each in pulls)
        self._read_up_to[repository_id] = max([since, *times])

    def _read_comments(self, repository: Repository, number: int) -> None:
        key = (repository.id, number)
        for comment in self._reader.comments(repository, number):
            if comment.id > self._last_comment.get(key, 0):
                # Someone else may have edited it, and a webhook tells only of new comments.
                made = comment.created_at
                if made and made >= self._began and not comment.edited:
                    event = events.commands_in(repository, number, comment)
                    self._inbox.receive(str(comment.id), "issue_comment", event)
                self._last_comment[key] = comment.id
