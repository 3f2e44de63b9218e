"""Noticing a process that keeps exiting after its deploy. The guest notes exits on its console."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

from previewer.errors import NotFound, Unavailable
from previewer.lifecycle.context import Context
from previewer.model import State, now

EXITS = 3
WINDOW = timedelta(minutes=5)

_EXIT = re.compile(r"previewer: ([a-z0-9_-]{1,20}) exited at ([0-9]{1,12})")


def looping(console: str, since: datetime) -> list[str]:
    exits = Counter(name for name, at in _EXIT.findall(console) if int(at) > since.timestamp())
    return [name for name, count in exits.items() if count >= EXITS]


def watch_crashes(context: Context) -> None:
    """The notice stays until the next deploy, so a flapping process costs one write to GitHub."""
    store = context.store
    for preview in store.previews.all(state=State.RUNNING, notice=None, removed_at=None):
        deploy = store.deploys.last(preview_id=preview.id)
        if not (preview.release and deploy and deploy.finished_at):
            continue
        with suppress(NotFound, Unavailable):
            since = max(deploy.finished_at, now() - WINDOW)
            found = looping(context.node.console(preview.id), since)
            if name := next((n for n in found if n in preview.release.project.processes), None):
                notice = (
                    f"The process {name} keeps exiting and being restarted. "
                    f"To see why, run `previewer logs {preview.name} --process {name}`."
                )
                context.previews.record(preview.id, notice=notice)
