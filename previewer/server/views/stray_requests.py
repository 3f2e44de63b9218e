"""Keeping a view's pages from reaching the preview by a URL that the translation has missed."""

from aiohttp import web

from previewer.common.names import VIEW_SEPARATOR
from previewer.common.proxy.exchange import target_of
from previewer.common.proxy.routes import Hosts
from previewer.server.gateway import pages, sources
from previewer.server.gateway.visit import Visit, only_reads
from previewer.server.views import refusals
from previewer.server.views.catalog import Views
from previewer.server.views.leases import Leases


async def stop_stray_request(hosts: Hosts, leases: Leases, visit: Visit) -> web.Response | Visit:
    """Lead a link back into its view, and refuse any other request that a view has started.

    Reads are refused too, since the view would show the preview's data as its own.
    """
    request, address, preview, *_ = visit
    origin = request.headers.get("Origin", "")
    if origin == "null" and not only_reads(request) and _may_be_from_view(leases.views, visit):
        return pages.respond(request, refusals.STRAY)
    if VIEW_SEPARATOR not in origin + request.headers.get("Referer", ""):
        return visit
    if not ((source := sources.source_of(request, hosts)) and source.is_view):
        return visit
    if not sources.is_top_level(request):
        return pages.respond(request, refusals.STRAY)
    lease = leases.on_host(source.label, source.domain)
    if not (lease and lease.preview_id == preview.id):
        return visit
    label = leases.hosts_of(lease, preview).for_view(address.label)
    return pages.redirect(address.with_label(label).origin + target_of(request))


def _may_be_from_view(views: Views, visit: Visit) -> bool:
    """Whether a form that hides its origin may be a view's.

    The app's own forms hide it too if they lead to another of its hosts, so a view must be running.
    """
    request, address, preview, *_ = visit
    between_siblings = "same-site" if "." in address.domain else "cross-site"
    if request.headers.get("Sec-Fetch-Site") != between_siblings:
        return False
    return any(each.holder for each in views.of(preview.id))
