"""All that can happen in a history. Each event draws its details from its own `Random`.

To add an operation, write a function in the file of its subject, and give it a weight.
"""

from tests.simulation.events import (
    branches,
    failures,
    github,
    migrations,
    previews,
    secrets,
    uploads,
)
from tests.simulation.events.drawing import WEIGHTS

__all__ = [
    "WEIGHTS",
    "branches",
    "failures",
    "github",
    "migrations",
    "previews",
    "secrets",
    "uploads",
]
