"""The spares that are on offer: running clones of bases, each of which can become one preview.

A spare has its keys already, so a new preview takes those as its own. No keys are given out twice.
"""

import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime

from previewer.common.errors import PreviewerError
from previewer.server.deploy.ssh import Session
from previewer.server.machines.keys import new_keys
from previewer.server.model import SCRATCH_PREFIX, Base, Keys, now

SPARE_PREFIX = f"{SCRATCH_PREFIX}spare-"


@dataclass(kw_only=True)
class Spare:
    id: str
    base: Base
    keys: Keys
    session: Session
    # Closing it closes the session and removes the machine, unless that has become a preview.
    resources: ExitStack
    # When a preview took its keys.
    promised_at: datetime | None = None

    def close(self) -> None:
        with suppress(PreviewerError):  # the sweep then removes the machine as a leftover
            self.resources.close()


class Spares:
    """The spares on offer. Whoever withdraws one must close it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._offered: dict[str, Spare] = {}

    def all(self) -> list[Spare]:
        with self._lock:
            return list(self._offered.values())

    def offer(self, spare: Spare) -> None:
        with self._lock:
            self._offered[spare.id] = spare

    def withdraw(self, id: str) -> Spare | None:
        with self._lock:
            return self._offered.pop(id, None)

    def keys_for(self, origin: str, isolated: bool) -> Keys:
        """Return the keys for a new preview: those of a spare that it may get, or else new ones."""
        with self._lock:
            for spare in self._offered.values():
                fits = (spare.base.origin, spare.base.isolated) == (origin, isolated)
                if fits and not spare.promised_at:
                    spare.promised_at = now()
                    return spare.keys
        return new_keys()

    def find(self, base_id: str | None, keys: Keys) -> Spare | None:
        """Return the spare of this base that has these keys, if there is one."""
        wanted = (each for each in self.all() if (each.base.id, each.keys) == (base_id, keys))
        return next(wanted, None)
