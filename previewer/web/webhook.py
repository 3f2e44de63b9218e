"""POST /webhook: verify a delivery, store it and answer. The work happens elsewhere."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from previewer import metrics
from previewer.config.settings import GitHubSettings
from previewer.errors import Invalid, PreviewerError, TooLarge, Unauthorized, Unavailable
from previewer.github import events
from previewer.lifecycle.inbox import Inbox
from previewer.protocol import MIB
from previewer.store import Store
from previewer.web.group_commit import GroupCommit

log = logging.getLogger(__name__)

# GitHub sends nothing larger, and Enterprise Server waits no longer.
MAX_BODY = 25 * MIB
USUAL_BODY = 128 * 1024
READ_SECONDS = 30.0
# For all requests together. A body must be held before its signature can be checked.
MAX_HELD = 4 * MAX_BODY

_IDENTIFIER = re.compile(r"[\w.-]{1,100}", re.ASCII)
_REDELIVER = "Redeliver it, or wait for the next sweep."


class Webhook:
    def __init__(self, settings: GitHubSettings, store: Store, inbox: Inbox) -> None:
        self._settings = settings
        self._inbox = inbox
        self._held = 0
        self._writes = GroupCommit[str | None](store)

    async def handle(self, request: web.Request) -> web.Response:
        id = request.headers.get("X-GitHub-Delivery", "")
        name = request.headers.get("X-GitHub-Event", "")
        fields = {"delivery": id[:100], "event": name[:100]}
        try:
            if not (signature := request.headers.get("X-Hub-Signature-256")):
                raise Unauthorized("The webhook is not signed.", events.SECRET_HINT)
            async with self._body(request) as body:
                read = partial(self._read, id, name, signature, request.content_type, body)
                # A thread costs more than reading a usual payload, but Markdown is slow to parse.
                quick = len(body) < USUAL_BODY and name != "issue_comment"
                event = read() if quick else await asyncio.to_thread(read)
            ignored = await self._writes.run(partial(self._inbox.receive, id, name, event))
        except PreviewerError as error:
            metrics.WEBHOOKS.labels("refused").inc()
            log.warning("a webhook was refused", extra={**fields, "reason": error.message})
            return web.json_response(error.to_json(), status=error.status)
        metrics.WEBHOOKS.labels("ignored" if ignored else "accepted").inc()
        if ignored:
            log.info("a webhook was ignored", extra={**fields, "reason": ignored})
            return web.Response(text=f"Ignored: {ignored}.\n")
        return web.Response(status=202, text="Accepted.\n")

    @asynccontextmanager
    async def _body(self, request: web.Request) -> AsyncIterator[bytes]:
        body = bytearray()
        try:
            _check_size(request.content_length or 0)
            async with asyncio.timeout(READ_SECONDS):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._held += len(chunk)
                    _check_size(len(body))
                    if self._held > MAX_HELD:
                        raise Unavailable("Too many large webhooks are arriving.", _REDELIVER)
            yield bytes(body)
        except (TimeoutError, ConnectionError, web.RequestPayloadError) as error:
            raise Invalid(
                f"The webhook did not arrive whole within {READ_SECONDS:g} seconds.", _REDELIVER
            ) from error
        finally:
            self._held -= len(body)

    def _read(
        self, id: str, name: str, signature: str, content_type: str, body: bytes
    ) -> events.Event | None:
        events.check_signature(self._settings.webhook_secret.get_secret_value(), body, signature)
        if not (_IDENTIFIER.fullmatch(id) and _IDENTIFIER.fullmatch(name)):
            raise Invalid(
                "The webhook lacks a valid X-GitHub-Delivery or X-GitHub-Event header.",
                "Have any proxy in front of previewer pass them on.",
            )
        return events.parse_event(name, content_type, body)


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise TooLarge(
            f"A webhook can have at most {MAX_BODY // MIB} MiB.", "GitHub sends none so large."
        )
