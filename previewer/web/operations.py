"""Routes for the programs around the server: health checks, Prometheus and Caddy."""

import asyncio
import hmac
import secrets
from collections.abc import Iterator
from contextlib import suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from previewer.auth.identities import digest_of
from previewer.errors import NotFound, PreviewerError
from previewer.lifecycle.context import Context
from previewer.model import State
from previewer.names import SEPARATOR
from previewer.store.keyfile import read_key
from previewer.web.auth import CALLER, IDENTITIES, bearer_token, require


class Operations:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._token = read_key(context.settings.state_dir / "metrics-token", secrets.token_urlsafe)
        self._gauges = CollectorRegistry()
        self._gauges.register(_Gauges(context))

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/healthz", self._health),
            web.get("/metrics", self._metrics),
            web.get("/internal/certificate", self._may_have_certificate),
        ]

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        token = bearer_token(request)
        if not hmac.compare_digest(digest_of(token), digest_of(self._token)):
            request[CALLER] = await asyncio.to_thread(request.app[IDENTITIES].identify, token)
            await require(request, "admin")
        body = await asyncio.to_thread(lambda: generate_latest() + generate_latest(self._gauges))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _may_have_certificate(self, request: web.Request) -> web.Response:
        """Otherwise anyone could use up the domain's rate limit by asking for made-up names."""
        settings, store = self._context.settings, self._context.store
        label, _, domain = request.query.get("domain", "").lower().partition(".")
        preview = store.previews.last(name=label.partition(SEPARATOR)[0], removed_at=None)
        if not (
            preview and domain == settings.domain(preview.isolated) and label in preview.labels
        ):
            raise NotFound("No preview has that host name.")
        return web.Response(text="ok\n")


class _Gauges(Collector):
    def __init__(self, context: Context) -> None:
        self._context = context

    def collect(self) -> Iterator[GaugeMetricFamily]:
        store, listed = self._context.store, self._context.previews.listed()
        previews = GaugeMetricFamily("previewer_previews", "Previews by state.", labels=["state"])
        for state in State:
            previews.add_metric([state], sum(each.state is state for each in listed))
        yield previews
        values = {
            "bases": (store.bases.count(), "Warm bases."),
            "checkpoints": (store.checkpoints.count(), "Checkpoints."),
            "unhandled_deliveries": (store.deliveries.count(handled=False), "Webhooks that wait."),
            "stale_reports": (store.reports.count(stale=True), "Comments that are behind."),
        }
        node = None
        with suppress(PreviewerError):
            node = self._context.node.info()
            values["node_free_disk_bytes"] = (node.free_disk, "Free disk for machines.")
            values["node_free_memory_bytes"] = (node.free_memory, "The node's available memory.")
        values["node_up"] = (node is not None, "Whether the node answers.")
        for name, (value, meaning) in values.items():
            yield GaugeMetricFamily(f"previewer_{name}", meaning, value)
