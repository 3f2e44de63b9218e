"""Keeping the egress rules on the node equal to what policy gives each machine now."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace

from previewer.common.config.project import Project
from previewer.common.config.settings import Settings
from previewer.common.errors import NotFound, PreviewerError
from previewer.common.protocol import EgressRules, Machine, NewEgress, SecretRule
from previewer.server import policy
from previewer.server.machines.backend import Backend
from previewer.server.machines.launch import Instance, Scratch
from previewer.server.machines.package_hosts import package_hosts
from previewer.server.machines.sites import site_of
from previewer.server.model import Preview, Secret, Workload
from previewer.server.runloop.locks import Locks
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store
from previewer.server.store.keyfile import guest_authority
from previewer.server.store.privacy import has_dump
from previewer.server.store.rules import rules_of, secrets_of
from previewer.server.store.vault import Vault

# Opens the network that the named step gets, for the length of a block.
StepNetwork = Callable[[str], AbstractContextManager[None]]


@dataclass(frozen=True)
class _Incoming:
    """The commit that a deploy or a restore is putting on a machine."""

    project: Project
    # The step that is running.
    step: str | None = None


def _is_online(scratch: Scratch, step: str | None) -> bool:
    return scratch.steps_have_network if step else scratch.has_network


class Firewall:
    def __init__(
        self, settings: Settings, store: Store, backend: Backend, mirrors: GitMirrors, vault: Vault
    ) -> None:
        self._settings = settings
        self._authority = guest_authority(settings.state_dir)
        self._store = store
        self._backend = backend
        self._mirrors = mirrors
        self._vault = vault
        self._incoming: dict[str, _Incoming] = {}
        self._scratch: dict[str, Scratch] = {}
        # Rules may change during a deploy. This lock makes the last rules sent the last that were
        # read.
        self._sending = Locks()

    def allowed(self, owner: Workload) -> tuple[str, ...]:
        """Return the hosts that the workload's machine may reach between steps."""
        project, rules = self._project(owner), self._rules(owner)
        return policy.allowed_hosts(owner, project, rules, dump=self._has_dump(owner))

    def allowed_in_steps(self, owner: Workload, *, ask: bool = False) -> tuple[str, ...]:
        """Return the most that any of the workload's steps may reach. See `package_hosts`."""
        return self._allowed_in(None, owner, self._project(owner), ask=ask)

    def allowed_for_secrets(self, owner: Workload) -> tuple[str, ...]:
        return policy.hosts_for_secrets(owner, self._secrets(owner), dump=self._has_dump(owner))

    def reach(self, owner: Workload) -> tuple[str, ...]:
        """Return the hosts that the workload may reach between steps, with those of its secrets."""
        return (*self.allowed(owner), *self.allowed_for_secrets(owner))

    def differs(self, owner: Workload, machine: Machine) -> bool:
        """Whether the node has other rules for this machine of the owner's than it should."""
        # A node forgets the authority, and secrets' values, when it restarts.
        knows_authority = machine.authority == self._authority.fingerprint
        return not knows_authority or machine.egress != self._wanted(machine.id, owner)[0]

    def apply(self, id: str, *, cut: bool = False, forget: bool = False) -> None:
        """Send the node a machine's rules.

        `cut` ends every connection, and `forget` empties the lists of hosts asked for.
        """
        with self._sending[id], suppress(NotFound):
            scratch = self._scratch.get(id)
            unrecorded = scratch.unrecorded_owner if scratch else None
            owner = unrecorded or self._store.workload(scratch.owner_id if scratch else id)
            new = self._message(*self._wanted(id, owner))
            self._backend.set_egress(id, new.model_copy(update={"cut": cut, "forget": forget}))

    def apply_to_scratch(self, owner_id: str | None = None) -> None:
        """Send the rules of each scratch machine that has a network now, or of one owner's."""
        for id, incoming in list(self._incoming.items()):
            scratch = self._scratch.get(id)
            if (
                scratch
                and owner_id in (None, scratch.owner_id)
                and _is_online(scratch, incoming.step)
            ):
                self.apply(id)

    @contextmanager
    def receiving(self, id: str, project: Project, step: str | None = None) -> Iterator[None]:
        """Have a machine's rules follow this project, and not the one on record, in the block."""
        before, self._incoming[id] = self._incoming.get(id), _Incoming(project, step)
        try:
            yield
        finally:
            if before:
                self._incoming[id] = before
            else:
                del self._incoming[id]

    @contextmanager
    def during_step(self, machine: Instance, step: str) -> Iterator[None]:
        """Open the network that the step gets, for the length of the block."""
        # This may use the network, so it comes before the lock. The step may need no such host.
        with suppress(PreviewerError):
            self._allowed_in(step, machine.owner, self._incoming[machine.id].project, ask=True)
        try:
            with self.receiving(machine.id, self._incoming[machine.id].project, step):
                self.apply(machine.id)
                yield
        finally:
            self.apply(machine.id, cut=machine.owner.isolated or machine.id in self._scratch)

    @contextmanager
    def offline(self, id: str) -> Iterator[None]:
        """Take a scratch machine's network away, for the length of the block."""
        usual = self._scratch[id]
        self._scratch[id] = replace(usual, has_network=False)
        try:
            self.apply(id, cut=True)
            yield
        finally:
            self._scratch[id] = usual
            self.apply(id)

    def isolate(self, scratch: Scratch, project: Project) -> None:
        """From now on, give a scratch machine its own URLs, and no more network than it asks."""
        self._scratch[scratch.id] = scratch
        self._incoming[scratch.id] = _Incoming(project)

    def forget(self, scratch_id: str) -> None:
        with self._sending[scratch_id]:
            self._scratch.pop(scratch_id, None)
            self._incoming.pop(scratch_id, None)

    def _wanted(self, id: str, owner: Workload) -> tuple[EgressRules, list[Secret]]:
        """Return a machine's rules, and the secrets whose values the node needs for them."""
        incoming, scratch = self._incoming.get(id), self._scratch.get(id)
        project = incoming.project if incoming else self._project(owner)
        step = incoming.step if incoming else None
        if scratch and scratch.is_browser:
            return EgressRules(allow=self.allowed(owner)), []
        if scratch and not _is_online(scratch, step):
            return self._with(owner, None if scratch.unrecorded_owner else project, (), []), []
        secrets = self._secrets(owner)
        hosts = self._allowed_in(step, owner, project) if step else self.allowed(owner)
        return self._with(owner, project, hosts, secrets), secrets

    def _allowed_in(
        self, step: str | None, owner: Workload, project: Project | None, *, ask: bool = False
    ) -> tuple[str, ...]:
        rules, dump = self._rules(owner), self._has_dump(owner)
        hosts = package_hosts(self._settings, ask=ask)
        return policy.allowed_in_step(owner, project, rules, hosts, step=step, dump=dump)

    def _with(
        self,
        owner: Workload,
        project: Project | None,
        hosts: tuple[str, ...],
        secrets: list[Secret],
    ) -> EgressRules:
        dump = self._has_dump(owner)
        return EgressRules(
            allow=(*hosts, *policy.hosts_for_secrets(owner, secrets, dump=dump)),
            site=site_of(self._settings, owner, project) if project else None,
            captures_mail=project is not None and project.captures_mail,
            mail_hosts=policy.mail_hosts(
                policy.allowed_hosts(owner, project, self._rules(owner), dump=dump) if hosts else ()
            ),
            secrets=tuple(
                SecretRule(
                    name=each.name,
                    version=each.id,
                    hosts=each.target.hosts,
                    header=each.target.header,
                    per_minute=self._settings.limits.secret_requests,
                )
                for each in secrets
                if each.target
            ),
        )

    def _message(self, rules: EgressRules, secrets: list[Secret]) -> NewEgress:
        values = self._vault.values(secrets)
        return NewEgress(rules=rules, authority=self._authority.pem, values=values)

    def _secrets(self, owner: Workload) -> list[Secret]:
        """Return the owner's secrets that stay outside the machine. No node is sent any other."""
        return [each for each in secrets_of(self._store, owner) if each.target]

    def _has_dump(self, owner: Workload) -> bool:
        return has_dump(self._settings, self._store, owner)

    def _rules(self, owner: Workload) -> policy.Rules:
        return rules_of(self._store, owner.origin)

    def _project(self, owner: Workload) -> Project | None:
        if incoming := self._incoming.get(owner.id):
            return incoming.project
        if isinstance(owner, Preview) and owner.status.release:
            return owner.status.release.project
        tried = self._store.deploys.last(owner_id=owner.id)
        wanted = owner.wanted_sha
        with suppress(PreviewerError):
            if sha := tried.sha if tried else wanted:
                return self._mirrors[owner.origin].project(sha)
        return None
