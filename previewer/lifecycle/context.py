"""What the parts of a preview's worker all work with."""

import threading
from dataclasses import dataclass, field
from functools import partial

from previewer.config.settings import Settings
from previewer.deploy.dump import Dump, find_dump
from previewer.deploy.logs import DeployLogs
from previewer.deploy.redaction import Redactor
from previewer.github.client import GitHub
from previewer.lifecycle.memory import Memory
from previewer.lifecycle.previews import Previews
from previewer.lifecycle.slots import BuildSlots
from previewer.machines.fleet.fleet import Nodes
from previewer.model import Preview
from previewer.previews.gates import Gates
from previewer.source.mirror import Mirrors
from previewer.source.submodules import Credentials
from previewer.store import Store
from previewer.store.vault import Vault


@dataclass(frozen=True)
class Context:
    settings: Settings
    store: Store
    previews: Previews
    node: Nodes
    traffic: Gates
    mirrors: Mirrors
    logs: DeployLogs
    slots: BuildSlots
    memory: Memory
    vault: Vault
    # None without [github].
    github: GitHub | None
    stopping: threading.Event = field(default_factory=threading.Event)

    def secrets(self, preview: Preview) -> dict[str, str]:
        return {} if preview.isolated else self.vault.current(preview.origin)

    def dump(self, preview: Preview) -> Dump | None:
        repository = None if preview.isolated else self.store.repository_of(preview.origin)
        return find_dump(self.settings, repository.full_name) if repository else None

    def home(self, preview: Preview) -> Credentials | None:
        if not (self.github and (repository := self.store.repository_of(preview.origin))):
            return None
        token_for = (lambda _: None) if preview.isolated else self.github.submodule_token
        return Credentials(
            repository.clone_url, partial(self.github.git_token, repository), token_for
        )

    def redactor(self, preview: Preview) -> Redactor:
        """An isolated guest has none to leak, and masking its guesses would confirm them."""
        return Redactor(() if preview.isolated else self.vault.every_value(preview.origin))
