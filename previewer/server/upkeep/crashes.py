"""Noticing a process that keeps exiting after its deploy. The guest notes exits on its console."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

from previewer.common.errors import PreviewerError
from previewer.server.machines.backend import Backend
from previewer.server.model import Phase, now
from previewer.server.previews import transitions
from previewer.server.previews.records import PreviewRecords
from previewer.server.store import Store

EXITS = 3
WINDOW = timedelta(minutes=5)
# A process that has stayed up for this long has recovered.
CALM = timedelta(seconds=30)

_EXIT = re.compile(r"previewer: ([a-z0-9_-]{1,20}) exited at ([0-9]{1,12})")


def looping(console: str, since: datetime) -> list[str]:
    """Return the processes that have exited often since `since`, and once more just now."""
    exits = [(name, int(at)) for name, at in _EXIT.findall(console) if int(at) > since.timestamp()]
    lately = {name for name, at in exits if at > (now() - CALM).timestamp()}
    counts = Counter(name for name, _ in exits)
    return [name for name, count in counts.items() if count >= EXITS and name in lately]


def watch_crashes(store: Store, previews: PreviewRecords, backend: Backend) -> None:
    for preview in store.previews.all(phase=Phase.RUNNING, removed_at=None):
        release, deploy = preview.status.release, store.deploys.last(owner_id=preview.id)
        if not (release and deploy and deploy.finished_at):
            continue
        # Exits are counted afresh after a recovery, as each change is a write to the code host.
        recovered = store.events.last(preview_id=preview.id, kind="recovered")
        since = max(deploy.finished_at, now() - WINDOW, (recovered or deploy).created_at)
        with suppress(PreviewerError):
            found = looping(backend.console(preview.id), since)
            name = next((each for each in found if each in release.project.processes), None)
            if name != preview.status.looping:
                with store.transaction():
                    previews.record(preview.id, transitions.loops, name)
                    if name is None:
                        previews.add_event(preview.id, "recovered")
