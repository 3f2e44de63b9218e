"""Noticing a process that keeps exiting after its deploy. The guest notes exits on its console."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

from previewer.errors import PreviewerError
from previewer.machines.backend import Backend
from previewer.model import Phase, now
from previewer.previews import transitions
from previewer.previews.records import Previews
from previewer.store import Store

EXITS = 3
WINDOW = timedelta(minutes=5)

_EXIT = re.compile(r"previewer: ([a-z0-9_-]{1,20}) exited at ([0-9]{1,12})")


def looping(console: str, since: datetime) -> list[str]:
    exits = Counter(name for name, at in _EXIT.findall(console) if int(at) > since.timestamp())
    return [name for name, count in exits.items() if count >= EXITS]


def watch_crashes(store: Store, previews: Previews, backend: Backend) -> None:
    """The notice stays until the next deploy, so a flapping process costs one write to GitHub."""
    for preview in store.previews.all(phase=Phase.RUNNING, removed_at=None):
        release, deploy = preview.status.release, store.deploys.last(owner_id=preview.id)
        if preview.status.notice or not (release and deploy and deploy.finished_at):
            continue
        with suppress(PreviewerError):
            found = looping(backend.console(preview.id), max(deploy.finished_at, now() - WINDOW))
            if name := next((each for each in found if each in release.project.processes), None):
                notice = (
                    f"The process {name} keeps exiting and being restarted. "
                    f"To see why, run `previewer logs {preview.name} --process {name}`."
                )
                previews.record(preview.id, transitions.noticed, notice)
