"""Routes for the programs around the server: health checks, Prometheus and Caddy."""

import asyncio
import hmac
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, NewType

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from previewer.common.config.settings import Settings
from previewer.common.errors import NotFound, PreviewerError
from previewer.common.names import SEPARATOR
from previewer.server.auth.identities import Identities, digest_of
from previewer.server.machines.backend import Backend
from previewer.server.model import Certificate, now
from previewer.server.previews.hooks import Hooks
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.summary import State, summarize
from previewer.server.store import Store
from previewer.server.store.keyfile import read_key
from previewer.server.store.last_backup import last_backup
from previewer.server.web.access import Access, bearer_token
from previewer.server.web.routing import Routes
from previewer.server.web.slow_work import SlowWork

routes = Routes()


class Gauge(NamedTuple):
    """A feature's metric. It is read only while the node answers."""

    name: str
    meaning: str
    read: Callable[[], float]


Gauges = NewType("Gauges", Sequence[Gauge])

PREVIEWS = "Previews by state."
_MEANINGS = {
    "bases": "Warm bases.",
    "checkpoints": "Checkpoints.",
    "closed_previews": "Closed previews whose data waits.",
    "unhandled_deliveries": "Webhooks that wait to be handled.",
    "stale_reports": "Pull requests whose comment or check is behind.",
    "previews_without_certificate": "Previews whose links do not open.",
    "backup_age_seconds": "The age of the last backup.",
    "backup_whole": "Whether the last backup lacks nothing.",
    "node_up": "Whether the node answers.",
    "node_free_disk_bytes": "Free disk for machines.",
    "node_free_memory_bytes": "The node's available memory.",
    "damaged_records": "Records of machines and snapshots that the node cannot read.",
}


def gauge_meanings(extra: Sequence[Gauge]) -> dict[str, str]:
    """Return what each gauge without labels means, by its name after `previewer_`."""
    return _MEANINGS | {each.name: each.meaning for each in extra}


class MetricsToken:
    """The token that opens the metrics and nothing else."""

    def __init__(self, settings: Settings) -> None:
        token = read_key(settings.state_dir / "metrics-token", secrets.token_urlsafe)
        self._digest = digest_of(token)

    def matches(self, token: str) -> bool:
        return hmac.compare_digest(digest_of(token), self._digest)


@routes.get("/healthz")
async def health() -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/metrics")
async def metrics(
    request: web.Request,
    settings: Settings,
    own_token: MetricsToken,
    identities: Identities,
    store: Store,
    lookup: PreviewLookup,
    backend: Backend,
    extra: Gauges,
    slow: SlowWork,
) -> web.Response:
    if not own_token.matches(token := bearer_token(request)):
        await Access(await identities.identify(token), identities, store, settings).require("admin")
    gauges = CollectorRegistry()
    gauges.register(_Collector(settings, store, lookup, backend, extra))
    body = await slow.node.run("(metrics)", lambda: generate_latest() + generate_latest(gauges))
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


@routes.get("/internal/certificate")
async def may_have_certificate(
    request: web.Request, settings: Settings, store: Store, hooks: Hooks
) -> web.Response:
    """Tell Caddy whether a host name is a preview's or a view's, and so may get a certificate.

    Otherwise anyone could use up the domain's rate limit by asking for made-up names.
    """
    # Caddy adds this header to what it passes on for a visitor, but not to its own question.
    if "X-Forwarded-For" in request.headers:
        raise NotFound("There is no such page.")
    hostname = request.query.get("domain", "").lower()
    label, _, domain = hostname.partition(".")
    preview = store.previews.last(name=label.partition(SEPARATOR)[0], removed_at=None)
    is_own = preview and domain == settings.domain(preview.isolated) and label in preview.labels

    def allow() -> None:
        with store.transaction():
            if not (is_own or any(check(label, domain) for check in hooks.certificate_checks)):
                raise NotFound("No preview has that host name.")
            allowed = Certificate(id=hostname, domain=domain, for_view=not is_own, asked_at=now())
            store.certificates.put(allowed)

    await asyncio.to_thread(allow)
    return web.Response(text="ok\n")


@dataclass(eq=False)
class _Collector(Collector):
    settings: Settings
    store: Store
    lookup: PreviewLookup
    backend: Backend
    extra: Gauges

    def collect(self) -> Iterator[GaugeMetricFamily]:
        store, listed = self.store, self.lookup.listed()
        counts = Counter(summarize(each).state for each in listed)
        previews = GaugeMetricFamily("previewer_previews", PREVIEWS, labels=["state"])
        for state in State:
            previews.add_metric([state], counts[state])
        yield previews
        values: dict[str, float] = {
            "bases": store.bases.count(),
            "checkpoints": store.checkpoints.count(),
            "closed_previews": len(self.lookup.closed()),
            "unhandled_deliveries": store.deliveries.count(handled=False),
            "stale_reports": store.reports.count(stale=True),
        }
        lacking = sum(bool(p.status.release and p.status.certificate_error) for p in listed)
        values["previews_without_certificate"] = lacking
        if backup := last_backup(self.settings.state_dir):
            values["backup_age_seconds"] = (now() - backup.at).total_seconds()
            values["backup_whole"] = backup.whole
        node = None
        with suppress(PreviewerError):
            node = self.backend.info()
            values["node_free_disk_bytes"] = node.free_disk
            values["node_free_memory_bytes"] = node.free_memory
            values["damaged_records"] = len(node.damaged)
            values |= {each.name: each.read() for each in self.extra}
        values["node_up"] = node is not None
        meanings = gauge_meanings(self.extra)
        for name, value in values.items():
            yield GaugeMetricFamily(f"previewer_{name}", meanings[name], value)
