"""What the parts of a preview's worker all work with."""

import threading
from dataclasses import dataclass, field

from previewer.config.settings import Settings
from previewer.deploy.logs import DeployLogs
from previewer.deploy.source import Mirrors
from previewer.fleet.client import NodeClient
from previewer.lifecycle.memory import Memory
from previewer.lifecycle.previews import Previews
from previewer.lifecycle.slots import BuildSlots
from previewer.lifecycle.traffic import Traffic
from previewer.store import Store


@dataclass(frozen=True)
class Context:
    settings: Settings
    store: Store
    previews: Previews
    node: NodeClient
    traffic: Traffic
    mirrors: Mirrors
    logs: DeployLogs
    slots: BuildSlots
    memory: Memory
    stopping: threading.Event = field(default_factory=threading.Event)
