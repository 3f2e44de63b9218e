"""The known causes of a failed deploy, as tools word them, and what mends each. Pure.

A remedy is None where the same words can have another cause, or where the project already does
what it would advise. It is empty where the words are worth quoting, but their cause is uncertain.
"""

from previewer.server.deploy.remedies import (
    builds,
    checkout,
    databases,
    network,
    packages,
    processes,
    resources,
    variables,
    versions,
)
from previewer.server.deploy.remedies.causes import Circumstances

__all__ = ["CAUSES", "Circumstances"]

# Causes are tried in this order, so a root cause comes before its effects.
CAUSES = [
    *resources.causes,
    *network.causes,
    *versions.causes,
    *packages.causes,
    *builds.causes,
    *variables.causes,
    *databases.causes,
    *checkout.causes,
    *processes.causes,
]
