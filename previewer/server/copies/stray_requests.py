"""Keeping a test run from reaching the preview by a URL that was not translated."""

from aiohttp import web

from previewer.common.names import COPY_TOKEN_PREFIX, VIEW_SEPARATOR
from previewer.common.proxy.exchange import target_of
from previewer.common.proxy.headers import TOKEN_HEADER
from previewer.common.proxy.routes import Hosts
from previewer.server.copies import refusals
from previewer.server.copies.catalog import Copies
from previewer.server.gateway import pages, sources
from previewer.server.gateway.visit import Visit


async def stop_stray_request(hosts: Hosts, copies: Copies, visit: Visit) -> web.Response | Visit:
    """Lead a link back into its copy, and refuse all else with a copy's token or from its pages."""
    request, address, preview, _, view = visit
    headers, copy = request.headers, None
    if VIEW_SEPARATOR in headers.get("Origin", "") + headers.get("Referer", ""):
        source = sources.source_of(request, hosts)
        copy = copies.on_host(source.label, source.domain) if source else None
    if not (copy or headers.get(TOKEN_HEADER, "").strip().startswith(COPY_TOKEN_PREFIX)):
        return visit
    if copy and copy.batch.preview_id == preview.id and sources.is_top_level(request) and not view:
        own = address.with_label(copy.hosts.for_view(address.label))
        return pages.redirect(own.origin + target_of(request))
    return pages.respond(request, refusals.STRAY)
