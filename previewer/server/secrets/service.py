"""Setting and removing secrets. For those that stay outside, a change holds once this returns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from previewer.common.errors import Invalid, PreviewerError, Unfinished
from previewer.common.protocol import Machine
from previewer.server import policy
from previewer.server.machines.claims import live_workloads
from previewer.server.machines.firewall import Firewall
from previewer.server.model import Preview, SecretTarget, SecretUse, own_origin, source_of
from previewer.server.previews import ownership
from previewer.server.previews.consent import withdraw_consent
from previewer.server.previews.records import PreviewRecords
from previewer.server.store import Store
from previewer.server.store.rules import rules_of
from previewer.server.store.vault import Vault


@dataclass(frozen=True, kw_only=True)
class Secrets:
    store: Store
    vault: Vault
    firewall: Firewall
    previews: PreviewRecords

    def set(self, origin: str, values: Mapping[str, str], target: SecretTarget | None) -> None:
        with self._telling_nodes(origin), self.store.transaction():
            self._put(origin, values, target)

    def set_own(
        self, preview: Preview, values: Mapping[str, str], target: SecretTarget | None
    ) -> None:
        origin = own_origin(preview.id)
        trusted = policy.is_trusted(preview, rules_of(self.store, preview.origin))
        if not (trusted or target or values.keys() <= self._outside(origin).keys()):
            raise Invalid(
                f"{preview.name} is isolated, so it never gets a secret's value.",
                "Name the secret's host with --host, and it stays outside the machine.",
            )
        with self._telling_nodes(origin), self.store.transaction():
            self._put(origin, values, target)
            # A secret that is set again keeps its hosts.
            for each in self.store.secrets.all(origin=origin, current=True):
                if each.name in values:
                    ownership.note_secrets(self.store, preview.id, each.target)

    def remove(self, origin: str, name: str) -> None:
        with self._telling_nodes(origin):
            self.vault.remove(origin, name)

    def _put(self, origin: str, values: Mapping[str, str], target: SecretTarget | None) -> None:
        self.vault.put(origin, values, target)
        if values.keys() - self._outside(origin).keys():
            withdraw_consent(self.previews, origin)

    @contextmanager
    def _telling_nodes(self, origin: str) -> Iterator[None]:
        before, untold = self._outside(origin), []
        yield
        # A readable secret makes a preview private, which its comment says.
        self.previews.report_all(origin)
        if self._outside(origin) == before:
            return
        for owner in map(self.store.workload, live_workloads(self.store)):
            if origin in (source_of(owner.origin), own_origin(owner.id)):
                try:
                    self.firewall.apply(owner.id)
                except PreviewerError:
                    untold.append(owner.name)
        try:
            self.firewall.apply_to_scratch()
        except PreviewerError:
            untold.append("a view or a test copy")
        if untold:
            raise Unfinished(
                f"The change is stored, but has not reached the machine of {untold[0]}"
                f"{f' and {len(untold) - 1} more' if untold[1:] else ''}.",
                "It holds there as soon as the node answers.",
            )

    def _outside(self, origin: str) -> dict[str, str]:
        current = self.store.secrets.all(origin=origin, current=True)
        return {each.name: each.id for each in current if each.target}


def record_uses(store: Store, machines: Iterable[Machine]) -> None:
    """Store the nodes' counts of the requests that previews have made with secrets."""
    for machine in machines:
        for each in machine.tallies:
            if store.previews.count(id=machine.id):
                store.secret_uses.put(SecretUse(preview_id=machine.id, **each.model_dump()))


def uses_of(store: Store, preview: Preview) -> Counter[str]:
    """Count, by secret's name, the requests that a preview has made with it."""
    uses = Counter[str]()
    for each in store.secret_uses.all(preview_id=preview.id):
        uses[each.name] += each.requests
    return uses
