"""What a deploy is given: its commit with submodules, its variables and secrets, and the dump."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from previewer.common.config.project import MIGRATE, SEED, Project
from previewer.common.config.settings import Settings
from previewer.common.masking import placeholder
from previewer.server import policy
from previewer.server.deploy.bucket import bucket_keys
from previewer.server.deploy.dump import DUMP_VARIABLE, Dump, find_dump
from previewer.server.deploy.logs import Log
from previewer.server.deploy.plan import preview_variables
from previewer.server.deploy.redaction import Redactor
from previewer.server.deploy.service_secrets import (
    Addresses,
    outside_databases,
    unlisted_databases,
    unused_secrets,
)
from previewer.server.model import (
    Builder,
    Holdings,
    Repository,
    Secret,
    Workload,
    own_origin,
    source_of,
)
from previewer.server.source.commit import Commit, read_commit
from previewer.server.source.mirror import GitMirrors
from previewer.server.source.submodules import Credentials, Fetcher
from previewer.server.store import Store
from previewer.server.store.privacy import due_to
from previewer.server.store.rules import rules_of, secrets_of
from previewer.server.store.vault import Vault


@dataclass(frozen=True)
class Variables:
    values: dict[str, str]
    # For each secret among the values, the version that stands for it where it must not be kept.
    versions: dict[str, str]
    # The dump whose path is among the values.
    dump: Dump | None
    # What a machine holds once it has these variables.
    holdings: Holdings
    addresses: Addresses


@dataclass(frozen=True, kw_only=True)
class DeployInputs:
    settings: Settings
    store: Store
    vault: Vault
    mirrors: GitMirrors
    # The second argument says whether the credentials may open other repositories. None without
    # a code host.
    git_credentials: Callable[[Repository, bool], Credentials] | None

    def commit(self, owner: Workload, sha: str, log: Log | None = None) -> Commit:
        """Read a commit, and fetch its submodules and large files."""
        limits, mirror = self.settings.limits, self.mirrors[owner.origin]
        commit = read_commit(mirror, sha, limits, isolated=owner.isolated)
        say = log.say if log else lambda line: None
        fetcher = Fetcher(self.mirrors, self._credentials(owner), limits.source, say)
        return fetcher.complete(commit, mirror)

    def project(self, owner: Workload, sha: str) -> Project:
        """Read a commit's previewer.toml, and fetch nothing."""
        limits, mirror = self.settings.limits, self.mirrors[owner.origin]
        return read_commit(mirror, sha, limits, isolated=owner.isolated).project

    def grant_variables(self, owner: Workload, sha: str, project: Project) -> Variables:
        """Return the variables for a machine, and record that its owner holds them from now on."""
        variables = self.variables(owner, sha, project)
        self.record(owner, variables.holdings)
        return variables

    def record(self, owner: Workload, holdings: Holdings) -> None:
        """Add to the holdings that an owner has on record for life.

        No removal, rollback or reset can show that a secret is gone from every disk, checkpoint and
        log.
        """
        if holdings <= owner.holds:
            return
        table = self.store.builders if isinstance(owner, Builder) else self.store.previews
        with self.store.transaction():
            table.update(owner.id, holds=table.get(owner.id).holds | holdings)

    def due(self, owner: Workload) -> Holdings:
        """Return the holdings that the owner's next deploy or restart would be given."""
        return due_to(self.settings, self.store, owner)

    def variables(self, owner: Workload, sha: str, project: Project) -> Variables:
        """Return the variables without recording holdings, for a plan that is only looked at."""
        due, rules = secrets_of(self.store, owner), rules_of(self.store, owner.origin)
        secrets, addresses = self._read_secrets(owner, project, due, rules)
        given = [each for each in due if each.name not in addresses.withheld]
        secrets |= {each.name: placeholder(each.name) for each in given if each.target}
        versions = {each.name: each.id for each in given if each.name not in owner.env}
        if dump := self.dump(owner):
            secrets[DUMP_VARIABLE] = dump.guest_path
        trusted = policy.is_trusted(owner, rules)
        values = preview_variables(self.settings, owner, sha, project, secrets, trusted=trusted)
        holdings = policy.holdings_in(owner, due, dump=dump is not None)
        return Variables(values, versions, dump, holdings, addresses)

    def outside_databases(self, owner: Workload, project: Project) -> list[str]:
        """Return the names of the variables that lead the app to a database outside its machine."""
        due, rules = secrets_of(self.store, owner), rules_of(self.store, owner.origin)
        _, addresses = self._read_secrets(owner, project, due, rules)
        return addresses.outside_databases

    def _read_secrets(
        self, owner: Workload, project: Project, due: Sequence[Secret], rules: policy.Rules
    ) -> tuple[dict[str, str], Addresses]:
        """Return the values that the app may read, and where its variables lead."""
        readable = self.vault.values(each for each in due if not each.target)
        unused = unused_secrets(owner.id, project, due, readable)
        given = {name: value for name, value in readable.items() if name not in unused}
        # The default branch's list counts too, so that open pull requests need no rebase.
        projects = filter(None, (project, rules.project))
        lists = [owner.egress_override, *(each.egress.allow for each in projects)]
        unlisted = unlisted_databases(owner.id, chain(*filter(None, lists)), due, given)
        given = {name: value for name, value in given.items() if name not in unlisted}
        outside = outside_databases({**project.env, **given, **owner.env})
        return given, Addresses(unused, unlisted, outside)

    def offline_steps(self, owner: Workload, commit: Commit) -> tuple[str, ...]:
        """Return the steps that get no network in a scratch machine.

        A database outside the machine is no throwaway copy. A secret may name one, and so may any
        value that was set for this owner alone.
        """
        own = own_origin(owner.id)
        has_own = owner.env or any(each.origin == own for each in secrets_of(self.store, owner))
        return (MIGRATE, SEED) if has_own or self.outside_databases(owner, commit.project) else ()

    def dump(self, owner: Workload) -> Dump | None:
        repository = self.store.repository_of(owner.origin) if self.gets_secrets(owner) else None
        return find_dump(self.settings, repository.full_name) if repository else None

    def masking_progress(self, owner: Workload) -> str | None:
        """Return how far the masking of the owner's dump is, while that is under way."""
        dump = self.dump(owner) if self.settings.dumps else None
        return dump.masked.progress() if dump and dump.masked else None

    def _credentials(self, owner: Workload) -> Credentials | None:
        if self.git_credentials and (repository := self.store.repository_of(owner.origin)):
            rules = rules_of(self.store, owner.origin)
            return self.git_credentials(repository, policy.gets_private_submodules(owner, rules))
        return None

    def redactor(self, owner: Workload) -> Redactor:
        """Return a redactor of the secrets that the owner's guest can hold.

        Masking any other value would confirm the guest's guesses at it.
        """
        origins = [] if owner.isolated else [own_origin(owner.id)]
        if origins and (policy.asks_for_secrets(owner) or owner.holds & {"secrets", "unknown"}):
            origins.append(source_of(owner.origin))
        stored = [value for each in origins for value in self.vault.readable_values(each)]
        # With these, a reader of a public log could forge the app's sessions or use its bucket.
        # `init` gives Laravel half of the random value as its key.
        random = owner.keys.random
        return Redactor([*stored, random, random[:32], bucket_keys(owner.keys)[1]])

    def unsaved_log(self, owner: Workload) -> Log:
        """Return a log that keeps only the last lines, to explain a failure."""
        return Log(lambda data: None, self.settings.limits.log, self.redactor(owner))

    def gets_secrets(self, owner: Workload) -> bool:
        return policy.gets_secrets(owner, rules_of(self.store, owner.origin))
