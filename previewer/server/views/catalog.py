"""The views that exist. They are known in memory alone, and none outlasts the server.

Each visitor has a machine and a name of their own, since even a GET can write, and a script's call
to a second host has no cookie by which to find the machine.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError, Unavailable
from previewer.server.machines.gates import Gates
from previewer.server.machines.launch import Scratch
from previewer.server.machines.machines import Machines
from previewer.server.model import SCRATCH_PREFIX, Lease, Preview, Release, new_id, now
from previewer.server.store import Store
from previewer.server.store.privacy import viewable_base

# A view that was used this recently does not give its place to another.
IN_USE = timedelta(seconds=10)
# The same, for a view that holds someone else's changes.
IN_USE_WITH_CHANGES = timedelta(minutes=5)
# For this long, whoever asks for a view that has failed gets its error, and no new try.
FAILURE_KEPT = timedelta(seconds=15)


class TooManyViews(Unavailable):
    """All the views that a preview may have are in use."""


@dataclass(frozen=True)
class Subject:
    """What a view shows: a running deploy's rollback snapshot, a checkpoint, or a base."""

    kind: Literal["deploy", "checkpoint", "base"]
    # The id of the subject's record, and of its snapshot.
    id: str
    # The value of the header X-Previewer-View.
    name: str
    release: Release = field(compare=False)

    @property
    def title(self) -> str:
        return "the default branch" if self.kind == "base" else f"the checkpoint {self.name}"


@dataclass(frozen=True)
class Holder:
    """The one visitor whose view it is."""

    lease_id: str
    browser: str
    # The id of a credential by which they may open a private preview or view a checkpoint. None
    # for a stranger.
    credential: str | None


@dataclass(eq=False)
class View:
    """A scratch machine that shows a subject. Its id is also its machine's and its gate's."""

    preview_id: str
    subject: Subject
    # A deploy's view has none, and is shared by all who read.
    holder: Holder | None
    id: str = field(default_factory=lambda: SCRATCH_PREFIX + new_id())
    # A request that gives up at the closed gate shows that the view is still wanted.
    asked_at: datetime = field(default_factory=now)
    changed: bool = False
    has_met_holder: bool = False
    # Whether its machine had to boot for want of saved memory that it should have had.
    booted: bool = False


class Views:
    """The open views. No method blocks, so the event loop and the workers may both call them."""

    def __init__(
        self,
        *,
        settings: Settings,
        store: Store,
        gates: Gates,
        machines: Machines,
        call_worker: Callable[[str], None],
    ) -> None:
        self._machines = machines
        self._settings = settings
        self._store = store
        self._gates = gates
        self._call_worker = call_worker
        self._lock = threading.RLock()
        self._views: dict[str, View] = {}
        self._failures: dict[tuple[str, Subject], tuple[datetime, PreviewerError]] = {}

    def of_deploy(self, preview: Preview) -> Subject | None:
        """Return the running deploy's snapshot as a subject, or None if there is none now."""
        deploy = self._store.deploys.last(owner_id=preview.id, status="running")
        if not (deploy and deploy.rollback_id and preview.status.release):
            return None
        return Subject("deploy", deploy.rollback_id, "deploy", preview.status.release)

    def of_checkpoint(self, preview: Preview, id: str) -> Subject | None:
        found = self._store.checkpoints.last(id=id, preview_id=preview.id)
        return Subject("checkpoint", found.id, found.name, found.release) if found else None

    def of_base(self, preview: Preview) -> Subject | None:
        base = viewable_base(self._settings, self._store, preview)
        return Subject("base", base.id, "base", base.release) if base else None

    def open(self, preview_id: str, subject: Subject, holder: Holder | None = None) -> View:
        """Return the subject's view, starting one if need be. Its gate opens once it runs."""
        with self._lock:
            if error := self.failure(preview_id, subject):
                raise error.with_traceback(None)
            alike = [each for each in self.of(preview_id) if each.subject.kind == subject.kind]
            for each in alike:
                if (each.subject, each.holder) == (subject, holder):
                    each.asked_at = now()
                    return each
            if len(alike) >= self._settings.limits.views:
                self._make_room(alike, holder)
            view = View(preview_id, subject, holder)
            self._machines.add_scratch(self._scratch_for(view))
            self._views[view.id] = view
        self._call_worker(view.id)
        return view

    def get(self, id: str) -> View | None:
        return self._views.get(id)

    def of(self, preview_id: str) -> list[View]:
        with self._lock:
            return [each for each in self._views.values() if each.preview_id == preview_id]

    def of_lease(self, lease: Lease) -> View | None:
        views = self.of(lease.preview_id)
        return next((e for e in views if e.holder and e.holder.lease_id == lease.id), None)

    def recheck(self, preview_id: str) -> None:
        """Queue a preview's views, since a change to it can end them."""
        for each in self.of(preview_id):
            self._call_worker(each.id)

    def last_used(self, view: View) -> datetime:
        if self._gates.waiting(view.id):
            return now()
        return max(view.asked_at, self._gates.last_used(view.id) or view.asked_at)

    def close(self, view: View, error: PreviewerError | None = None) -> None:
        with self._lock:
            self._views.pop(view.id, None)
            if error:
                self._failures[view.preview_id, view.subject] = now() + FAILURE_KEPT, error
        self._call_worker(view.id)

    def failure(self, preview_id: str, subject: Subject) -> PreviewerError | None:
        with self._lock:
            self._failures = {key: each for key, each in self._failures.items() if each[0] > now()}
            found = self._failures.get((preview_id, subject))
            return found[1] if found else None

    def _scratch_for(self, view: View) -> Scratch:
        return Scratch(
            id=view.id,
            owner_id=view.preview_id,
            purpose="a view",
            call_worker=partial(self._call_worker, view.id),
            # Nobody has asked for a deploy's view, so it is not worth another preview's memory.
            may_evict=view.subject.kind != "deploy",
            steps_have_network=True,
        )

    def _make_room(self, views: list[View], newcomer: Holder | None) -> None:
        """Close the least recently used view that gives way. Those with no changes go first."""
        able = [each for each in views if _gives_way(each, now(), self.last_used(each), newcomer)]
        if not able:
            raise TooManyViews("This preview has too many views in use.")
        self.close(min(able, key=lambda each: (each.changed, self.last_used(each))))


def _gives_way(view: View, at: datetime, last_used: datetime, newcomer: Holder | None) -> bool:
    """Whether a view gives up its place. A stranger never ends what a reviewer has."""
    holder, idle = view.holder, at - last_used
    if holder is None or newcomer is None:
        return idle > IN_USE
    if newcomer.credential is None:
        is_free = not (holder.credential or view.changed)
        return (is_free or holder.browser == newcomer.browser) and idle > IN_USE
    if holder.credential is None:
        return True
    if view.changed:
        return idle > (IN_USE if holder.browser == newcomer.browser else IN_USE_WITH_CHANGES)
    # A script that keeps no cookies gets a new view each time, and must not wait for its last.
    return idle > (timedelta(0) if holder.credential == newcomer.credential else IN_USE)
