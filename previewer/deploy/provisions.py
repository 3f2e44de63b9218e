"""What a deploy is lent besides its commit: secrets, seed data, and a way to fetch submodules."""

from collections.abc import Callable
from dataclasses import dataclass

from previewer import policy
from previewer.config.settings import Settings
from previewer.deploy.dump import Dump, find_dump
from previewer.deploy.redaction import Redactor
from previewer.model import Owner, Repository
from previewer.source.submodules import Credentials
from previewer.store import Store
from previewer.store.rules import rules_of
from previewer.store.vault import Vault


@dataclass(frozen=True)
class Provisions:
    settings: Settings
    store: Store
    vault: Vault
    # Its second argument says whether they may open other repositories. None without [github].
    git_credentials: Callable[[Repository, bool], Credentials] | None

    def secrets(self, owner: Owner) -> dict[str, str]:
        return self.vault.current(owner.origin) if self.is_trusted(owner) else {}

    def dump(self, owner: Owner) -> Dump | None:
        repository = self.store.repository_of(owner.origin) if self.is_trusted(owner) else None
        return find_dump(self.settings, repository.full_name) if repository else None

    def credentials(self, owner: Owner) -> Credentials | None:
        if self.git_credentials and (repository := self.store.repository_of(owner.origin)):
            return self.git_credentials(repository, self.is_trusted(owner))
        return None

    def redactor(self, owner: Owner) -> Redactor:
        """An isolated guest has none to leak, and masking its guesses would confirm them."""
        return Redactor(() if owner.isolated else self.vault.every_value(owner.origin))

    def is_trusted(self, owner: Owner) -> bool:
        return policy.gets_secrets(owner, rules_of(self.store, owner.origin))
