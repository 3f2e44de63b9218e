"""Exports: the dump of a preview's database, as it is now or as it was at a checkpoint."""

from previewer.server.core import Core
from previewer.server.exports import api
from previewer.server.exports.exporter import Exporter
from previewer.server.feature import Feature


def install(core: Core) -> Feature:
    exporter = Exporter(
        machines=core.machines,
        memory=core.memory,
        guests=core.guests,
        deploy_inputs=core.deploy_inputs,
        stopping=core.stopping,
    )
    return Feature(api=api.routes, parts={Exporter: exporter})
