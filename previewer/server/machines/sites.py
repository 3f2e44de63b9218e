"""The host names and ports on which a workload's machine answers."""

from previewer.common.config.project import Project
from previewer.common.config.services import BUCKET_PATH
from previewer.common.config.settings import Settings
from previewer.common.guest import S3_PORT
from previewer.common.names import process_label
from previewer.common.protocol import Route, Site
from previewer.common.proxy.routes import scheme_and_port
from previewer.server.model import Workload


def site_of(settings: Settings, owner: Workload, project: Project) -> Site:
    """Return the site with a route for each port that the project declares, and for its bucket."""
    routes = [
        Route(
            label=process_label(owner.name, project, key),
            prefix=process.path or "",
            port=process.port,
            host_header=process.host_header,
        )
        for key, process in project.endpoints.items()
        if process.port
    ]
    if project.has_bucket:
        routes.append(Route(label=owner.name, prefix=BUCKET_PATH, port=S3_PORT, host_header=None))
    scheme, port = scheme_and_port(settings)
    return Site(
        name=owner.name,
        scheme=scheme,
        domain=settings.domain(owner.isolated),
        port=port,
        routes=tuple(sorted(routes, key=lambda route: -len(route.prefix))),
        subdomains=project.preview.subdomains,
    )
