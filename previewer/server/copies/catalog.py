"""The test copies that exist. They are known in memory alone, and none outlasts the server."""

import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from previewer.common.errors import PreviewerError
from previewer.common.names import COPY_TOKEN_PREFIX
from previewer.server.auth.callers import Caller
from previewer.server.gateway.view_hosts import ViewHosts, view_name_in
from previewer.server.machines.launch import Scratch
from previewer.server.machines.machines import Machines
from previewer.server.model import SCRATCH_PREFIX, Release, new_id, now

# A copy ends this long after its lease was last renewed, and in any case after LONGEST.
LEASE = timedelta(seconds=60)
LONGEST = timedelta(hours=2)
# For this long, an ended copy can still be asked why it ended.
ENDED_KEPT = timedelta(minutes=10)

State = Literal["starting", "ready", "ending", "ended"]


@dataclass(eq=False, kw_only=True)
class Batch:
    """The copies of one request, which all begin from one snapshot."""

    preview_id: str
    # Each request to a copy is checked against this caller's present rights.
    maker: Caller
    source: Literal["preview", "checkpoint", "fresh"]
    # The checkpoint's id, or that of the command or the first copy which is to take the snapshot.
    snapshot_id: str
    # What the snapshot holds. Until it exists, this is what the preview held at the request.
    release: Release
    has_snapshot: bool = False
    copies: list["Copy"] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Copy:
    """A scratch machine for one shard of a test run. Its id is also its gate's."""

    batch: Batch
    hosts: ViewHosts
    id: str = field(default_factory=lambda: SCRATCH_PREFIX + new_id())
    token: str = field(
        default_factory=lambda: COPY_TOKEN_PREFIX + secrets.token_urlsafe(), repr=False
    )
    state: State = "starting"
    created_at: datetime = field(default_factory=now)
    renewed_at: datetime = field(default_factory=now)
    ended_at: datetime | None = None
    # Whether its machine is to become a checkpoint as it ends, and that checkpoint's name.
    keeps: bool = False
    checkpoint: str | None = None
    # Why it ended before it was asked to, or why it was not kept.
    error: PreviewerError | None = None
    # Whether a guest may have written part of that error.
    error_is_private: bool = False

    @property
    def is_live(self) -> bool:
        return self.state in ("starting", "ready")

    @property
    def expires_at(self) -> datetime:
        return min(self.renewed_at + LEASE, self.created_at + LONGEST)


class Copies:
    """The copies. No method blocks, so the event loop and the workers may both call them."""

    def __init__(self, *, machines: Machines, call_worker: Callable[[str], None]) -> None:
        self._machines = machines
        self._call_worker = call_worker
        self._lock = threading.Lock()
        self._copies: dict[str, Copy] = {}

    def add(self, copies: Sequence[Copy]) -> None:
        """Claim the copies' machines. They start once their workers are called."""
        for copy in copies:
            self._machines.add_scratch(self._scratch_for(copy))
        with self._lock:
            self._copies |= {each.id: each for each in copies}

    def get(self, id: str) -> Copy | None:
        return self._copies.get(id)

    def with_machines(self) -> list[Copy]:
        with self._lock:
            return [each for each in self._copies.values() if each.state != "ended"]

    def on_host(self, label: str, domain: str) -> Copy | None:
        """Return the newest copy that has had the name in this label."""
        wanted = view_name_in(label), domain
        with self._lock:
            newest_first = reversed(self._copies.values())
            return next((e for e in newest_first if (e.hosts.name, e.hosts.domain) == wanted), None)

    def recheck(self, preview_id: str) -> None:
        """Queue a preview's copies, since a change to it can end them or change their rules."""
        self.call_workers([e for e in self.with_machines() if e.batch.preview_id == preview_id])

    def call_workers(self, copies: Sequence[Copy]) -> None:
        for each in copies:
            self._call_worker(each.id)

    def renew(self, copy: Copy) -> None:
        with self._lock:
            if copy.is_live and copy.expires_at > now():
                copy.renewed_at = now()

    def mark_ready(self, copy: Copy) -> None:
        with self._lock:
            if copy.state == "starting":
                copy.state = "ready"

    def end(
        self,
        copy: Copy,
        error: PreviewerError | None = None,
        *,
        keep: bool = False,
        is_private: bool = False,
    ) -> None:
        """Have the copy's worker remove it. Only the first call for a copy counts."""
        with self._lock:
            if copy.is_live:
                # Readers take no lock, and must see neither an end without its error nor an
                # error without its privacy.
                copy.error_is_private, copy.error = is_private, error
                copy.keeps, copy.state = keep and copy.state == "ready", "ending"
        self._call_worker(copy.id)

    def mark_ended(self, copy: Copy) -> None:
        with self._lock:
            copy.state, copy.ended_at = "ended", now()

    def forget(self, copy: Copy) -> None:
        with self._lock:
            del self._copies[copy.id]

    def _scratch_for(self, copy: Copy) -> Scratch:
        return Scratch(
            id=copy.id,
            owner_id=copy.batch.preview_id,
            purpose="a test copy",
            call_worker=partial(self._call_worker, copy.id),
            may_evict=True,
            steps_have_network=True,
            has_network=True,
            gives_way_last=True,
            token_id=copy.batch.maker.limited_id,
        )
