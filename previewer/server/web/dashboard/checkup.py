"""The findings of `doctor` for the admin's page. They take seconds, so no page waits for them."""

import asyncio
import logging
from datetime import datetime, timedelta

from previewer.common.errors import explain
from previewer.common.findings import Finding, RunChecks
from previewer.server.model import now

log = logging.getLogger(__name__)

# Each run asks the code host, and the page may stay open all day.
FRESH = timedelta(minutes=15)


class Checkup:
    def __init__(self, examine: RunChecks) -> None:
        self.findings: list[Finding] = []
        self.at: datetime | None = None
        self._examine = examine
        self._task: asyncio.Task[None] | None = None

    @property
    def running(self) -> bool:
        return self._task is not None and not self._task.done()

    def keep_fresh(self) -> None:
        if self.at is None or self.at < now() - FRESH:
            self.start()

    def start(self) -> None:
        if not self.running:
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            self.findings = await asyncio.to_thread(self._examine)
        except Exception as error:
            log.exception("doctor's checks could not run")
            self.findings = [Finding("doctor", "fail", explain(error))]
        self.at = now()
