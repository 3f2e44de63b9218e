"""POST /webhook: verify a delivery, store it and answer. The work happens elsewhere."""

import asyncio
import logging
import re
from functools import partial

from aiohttp import web

from previewer.common.errors import (
    Invalid,
    NotFound,
    PreviewerError,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from previewer.common.protocol import MIB
from previewer.server import metrics
from previewer.server.forges import events
from previewer.server.forges.forge import Forge
from previewer.server.pulls.group_commit import GroupCommit
from previewer.server.pulls.inbox import Inbox
from previewer.server.runloop.threads import Threads
from previewer.server.store import Store
from previewer.server.web.routing import Routes

log = logging.getLogger(__name__)

# Code hosts send nothing larger, and wait no longer.
MAX_BODY = 25 * MIB
USUAL_BODY = 128 * 1024
READ_SECONDS = 30.0
# The most bytes held for all requests together. A body must be held before its signature can be
# checked.
MAX_HELD = 4 * MAX_BODY
MAX_UNPARSED = 1000

_IDENTIFIER = re.compile(r"[\w.-]{1,100}", re.ASCII)
_REDELIVER = "Redeliver it, or wait for the next sweep."

routes = Routes()


class Webhook:
    def __init__(self, forge: Forge, store: Store, inbox: Inbox) -> None:
        self._settings = forge.settings
        self._format = forge.webhooks
        self._inbox = inbox
        # Bodies whose signature is not checked yet, oldest first, and their size together.
        self._arriving: dict[asyncio.Timeout, bytearray] = {}
        self._held = 0
        # The threads are shared out by event, since anyone can write comments.
        self._parsers = Threads("webhooks", 4, each=2, waiting=MAX_UNPARSED)
        self._writes = GroupCommit[str | None](store)

    async def handle(self, request: web.Request) -> web.Response:
        id = request.headers.get(self._format.delivery_header, "")
        name = request.headers.get(self._format.event_header, "")
        # Anyone can send these, so they are logged only once the body has shown who did.
        fields: dict[str, str] = {}
        try:
            body = await self._signed_body(request)
            fields = {"delivery": id[:100], "event": name[:100]}
            if not (_IDENTIFIER.fullmatch(id) and _IDENTIFIER.fullmatch(name)):
                raise Invalid(
                    f"The webhook lacks a valid {self._format.delivery_header} or "
                    f"{self._format.event_header} header.",
                    "Have any proxy in front of previewer pass them on.",
                )
            parse = partial(self._format.parse, name, request.content_type, body)
            # A thread costs more than reading a usual payload, but Markdown is slow to parse.
            quick = len(body) < USUAL_BODY and name != "issue_comment"
            event = parse() if quick else await self._parsers.run(name, parse)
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

    async def _signed_body(self, request: web.Request) -> bytes:
        """Read the body, and check its signature.

        The body is hashed as it arrives, so one that is not signed never waits for a thread.
        """
        key = f"{self._settings.table}.webhook_secret"
        hint = f"Give the webhook the same secret as {key}."
        if (secret := self._settings.webhook_secret) is None:
            raise NotFound(
                f"This server polls {self._settings.title}.", f"For webhooks, set {key}."
            )
        if not (claimed := request.headers.get(events.SIGNATURE_HEADER)):
            raise Unauthorized("The webhook is not signed.", hint)
        _check_size(request.content_length or 0)
        signature = events.Signature(secret.get_secret_value(), claimed)
        deadline, body = asyncio.timeout(READ_SECONDS), bytearray()
        self._arriving[deadline] = body
        try:
            async with deadline:
                async for chunk in request.content.iter_any():
                    if deadline not in self._arriving:
                        break
                    body += chunk
                    self._held += len(chunk)
                    _check_size(len(body))
                    signature.feed(chunk)
                    self._make_room()
        except (TimeoutError, ConnectionError, web.RequestPayloadError) as error:
            if deadline in self._arriving:
                raise Invalid(
                    f"The webhook did not arrive whole within {READ_SECONDS:g} seconds.", _REDELIVER
                ) from error
        finally:
            dropped = self._arriving.pop(deadline, None) is None
            self._held -= len(body)
        if dropped:
            raise Unavailable("Too many large webhooks are arriving.", _REDELIVER)
        if not signature.matches():
            raise Unauthorized("The webhook's signature is wrong.", hint)
        return bytes(body)

    def _make_room(self) -> None:
        """Drop the bodies that began first. Refusing the newest would let stalls block all."""
        while self._held > MAX_HELD:
            deadline = next(iter(self._arriving))
            body = self._arriving.pop(deadline)
            self._held -= len(body)
            body.clear()
            if not deadline.expired():
                deadline.reschedule(0)


@routes.post("/webhook")
async def receive(request: web.Request, webhook: Webhook | None) -> web.Response:
    if webhook is None:
        raise NotFound("This server has no code host.", "Connect one with `previewer setup`.")
    return await webhook.handle(request)


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise TooLarge(
            f"A webhook can have at most {MAX_BODY // MIB} MiB.", "A code host sends none so large."
        )
