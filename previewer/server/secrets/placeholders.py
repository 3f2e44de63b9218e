"""Giving a running machine the placeholders of secrets that are newer than its last deploy."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from cachetools import LRUCache

from previewer.common.errors import PreviewerError
from previewer.common.masking import placeholder
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.service_secrets import unused_secrets
from previewer.server.machines.launch import Instance
from previewer.server.model import Phase, Preview
from previewer.server.runloop.deadline import Deadline
from previewer.server.store import Store
from previewer.server.store.rules import secrets_of

PATIENCE = timedelta(seconds=20)
REMEMBERED = 10_000


class Placeholders:
    def __init__(self, store: Store, guests: Guests) -> None:
        self._store = store
        self._guests = guests
        # By preview: its revision, and the placeholders that it was given. A restore may put back a
        # machine that lacks them, and raises the revision.
        self._given = LRUCache[str, tuple[int, dict[str, str]]](REMEMBERED)
        self._lock = threading.Lock()

    def give(self, id: str) -> None:
        """Give a preview's machine the placeholders that it lacks.

        This never fails, since a guest that takes none must still be open to a shell.
        """
        preview = self._store.previews.get(id)
        if variables := self._missing(preview):
            with suppress(PreviewerError):
                self._guests.add_variables(
                    Instance.of(preview), variables, Deadline().within(PATIENCE, "", "")
                )
                with self._lock:
                    self._given[id] = preview.status.revision, variables

    def find_missing(self, call: Callable[[str], None]) -> None:
        """Call `call` with the id of each running preview that lacks placeholders.

        Processes that start by themselves, on a schedule or after a crash, need them.
        """
        for preview in self._store.previews.all(phase=Phase.RUNNING, removed_at=None):
            if self._missing(preview):
                call(preview.id)

    def _missing(self, preview: Preview) -> dict[str, str]:
        outside = [each for each in secrets_of(self._store, preview) if each.target]
        taken = set(preview.env)
        if outside and preview.held:
            taken.update(unused_secrets(preview.id, preview.held.project, outside, {}))
        wanted = {each.name: placeholder(each.name) for each in outside if each.name not in taken}
        with self._lock:
            return (
                {} if self._given.get(preview.id) == (preview.status.revision, wanted) else wanted
            )
