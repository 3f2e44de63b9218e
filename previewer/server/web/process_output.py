"""What a preview's processes print. It passes through the server to be redacted."""

import asyncio
import shlex
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache, partial
from typing import Literal

from aiohttp import web

from previewer.common.errors import Forbidden, PreviewerError
from previewer.common.guest import GUEST_HELPER
from previewer.common.proxy.exchange import ENDLESS
from previewer.common.terminal import plain
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.redaction import Redactor, Stream
from previewer.server.deploy.ssh import connect
from previewer.server.machines.backend import Backend
from previewer.server.machines.gates import Gates, StillClosed
from previewer.server.machines.launch import Instance
from previewer.server.model import Preview, Secret
from previewer.server.previews.validation import check_process
from previewer.server.runloop.deadline import Deadline, Unwanted
from previewer.server.web.access import Access, as_long_as
from previewer.server.web.routing import PLAIN_TEXT
from previewer.server.web.slow_work import SlowWork

ADMIT_SECONDS = 60
LONGEST = timedelta(hours=1)

Extent = Literal["recent", "follow", "whole"]
_ARGUMENTS = {"recent": [""], "follow": ["follow"], "whole": ["", "whole"]}


@dataclass(frozen=True)
class ProcessOutput:
    request: web.Request
    access: Access
    gates: Gates
    backend: Backend
    slow: SlowWork
    deploy_inputs: DeployInputs

    async def send(
        self,
        preview: Preview,
        process: str | None,
        extent: Extent,
        shape: Callable[[str], str] = plain,
        headers: Mapping[str, str] = PLAIN_TEXT,
        wake: bool = True,
    ) -> web.StreamResponse:
        """Stream the processes' redacted output as the response.

        `shape` turns each piece, with its colours, into the text that is sent.
        """
        request, response = self.request, web.StreamResponse(headers=headers)
        ended, loop = threading.Event(), asyncio.get_running_loop()
        allowed = partial(self.access.require_visit, preview)
        command = shlex.join(["exec", GUEST_HELPER, "logs", process or "", *_ARGUMENTS[extent]])

        async def write(text: str) -> None:
            self.access.require_kept(preview)
            if not ended.is_set():
                await response.prepare(request)
                await response.write(text.encode())

        def send(text: str) -> None:
            asyncio.run_coroutine_threadsafe(write(shape(text)), loop).result(ADMIT_SECONDS)

        @lru_cache(1)
        def redactor(newest: Secret | None) -> Redactor:
            return self.deploy_inputs.redactor(preview)

        def read() -> None:
            stream = Stream(Redactor())

            def hear(data: bytes) -> None:
                # A restart can give the processes a secret that is newer than this stream.
                stream.redact = redactor(self.deploy_inputs.store.secrets.last())
                send(stream.feed(data))

            deadline = Deadline(lambda: ended.is_set() or request.transport is None)
            deadline = deadline.within(LONGEST, "", "")
            with suppress(Unwanted, PreviewerError, OSError):
                # The headers go first, so that a client knows that it has a quiet stream.
                send("")
                with connect(self.backend, Instance.of(preview), deadline) as guest:
                    guest.run(command, hear, deadline)
                    send(stream.flush())

        try:
            async with as_long_as(allowed):
                if not (preview.status.release or await self.access.caller.may_open(preview)):
                    # The machine of a failed first deploy has nothing for visitors.
                    raise Forbidden(
                        f"{preview.name} serves nothing, so its output is for collaborators.",
                        "Its deploy's log says why.",
                    )
                if process:
                    check_process(preview, process)
                if not (wake or self.gates.is_open(preview.id)):
                    raise StillClosed("The preview is asleep or changing.", "Open it to wake it.")
                async with self.gates.admit(preview.id, timeout=ADMIT_SECONDS) as ticket:
                    ticket.mark_endless()
                    if extent == "follow":
                        request[ENDLESS] = True
                    await allowed()
                    await self.slow.output.run(self.access.caller.name, read)
        except (PreviewerError, ConnectionError):
            if not response.prepared:
                raise
        finally:
            ended.set()
        return response
