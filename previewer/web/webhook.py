"""POST /webhook: verify a delivery, store it and answer. The work happens elsewhere."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from previewer import metrics
from previewer.config.settings import GitHubSettings
from previewer.errors import Invalid, PreviewerError, TooLarge, Unauthorized, Unavailable
from previewer.github import events
from previewer.model import Delivery, Summons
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
# Comments in one repository whose writer's permission is not known yet. Anyone can write them.
MAX_UNJUDGED = 500
MAX_UNJUDGED_EACH = 20

_IDENTIFIER = re.compile(r"[\w.-]{1,100}", re.ASCII)
_REDELIVER = "Redeliver it, or wait for the next sweep."


class Webhook:
    def __init__(
        self,
        settings: GitHubSettings,
        store: Store,
        on_delivery: Callable[[Delivery | Summons], None],
    ) -> None:
        """`on_delivery` is called off the event loop, once the delivery is durable."""
        self._settings = settings
        self._store = store
        self._on_delivery = on_delivery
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
            ignored = await self._writes.run(partial(self._receive, id, name, event))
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

    def _receive(self, id: str, name: str, event: events.Event | None) -> str | None:
        """Store the delivery, or say why it is of no use."""
        if event is None:
            return f"this {name} event affects no preview"
        if isinstance(event, events.InstallationEvent):
            return self._receive_installation(id, name, event)
        repository = event.repository
        # One that was renamed or switched off must still lose its previews when they close.
        if not (self._settings.allows(repository.full_name) or self._knows(repository.id)):
            return f"{repository.full_name} is not among github.repositories"
        with self._store.transaction():
            self._store.repositories.put(repository)
            if isinstance(event, events.CommentEvent):
                self._keep_summons(event.summons)
            else:
                self._keep(id, name, repository.id, event.number)
        return None

    def _receive_installation(
        self, id: str, name: str, event: events.InstallationEvent
    ) -> str | None:
        if not (known := list(filter(self._knows, event.repository_ids))):
            return "it names no repository that previewer has seen"
        with self._store.transaction():
            for each in known:
                self._store.repositories.update(each, installation_id=event.installation_id)
                self._keep(f"{id}/{each}", name, each, None)
        return None

    def _knows(self, repository_id: str) -> bool:
        return bool(self._store.repositories.count(id=repository_id))

    def _keep(self, id: str, name: str, repository_id: str, number: int | None) -> None:
        # A redelivery makes its row unhandled again, so it too survives a crash.
        delivery = self._store.deliveries.put(
            Delivery(id=id, event=name, repository_id=repository_id, number=number, handled=False)
        )
        self._store.after_commit(lambda: self._on_delivery(delivery))

    def _keep_summons(self, summons: Summons) -> None:
        summonses = self._store.summonses
        if not summonses.count(id=summons.id):
            unjudged = partial(summonses.count, stage="new", repository_id=summons.repository_id)
            if unjudged() >= MAX_UNJUDGED or unjudged(author=summons.author) >= MAX_UNJUDGED_EACH:
                raise Unavailable("Too many commands are waiting.", "Redeliver it later.")
            summonses.add(summons)
        self._store.after_commit(lambda: self._on_delivery(summons))


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise TooLarge(
            f"A webhook can have at most {MAX_BODY // MIB} MiB.", "GitHub sends none so large."
        )
