"""Listing, adopting and deleting the machines and snapshots that no record claims."""

from previewer.server.core import Core
from previewer.server.feature import (
    Feature,
)
from previewer.server.orphans import api, section
from previewer.server.orphans.service import Orphans
from previewer.server.web.operations import Gauge


def install(core: Core) -> Feature:
    orphans = Orphans(
        store=core.store,
        previews=core.previews,
        backend=core.backend,
        boundary=core.boundary,
        machines=core.machines,
    )
    count = Gauge("orphans", "Machines and snapshots with no record.", lambda: len(orphans.all()))
    return Feature(
        api=api.routes, sections=[section.SECTION], gauges=[count], parts={Orphans: orphans}
    )
