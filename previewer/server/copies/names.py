"""The host names of copies, which have the form of views' names.

A name is new each time, unless each name costs a certificate. The first free one of a fixed series
is then taken, so that every run after the first needs no more certificates.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from previewer.common.config.settings import Settings
from previewer.common.errors import Conflict
from previewer.server.auth.preview_sessions import PreviewSessions
from previewer.server.copies.catalog import Copies
from previewer.server.gateway.view_certificates import (
    certificates_left,
    lacking_certificates,
    name_pool,
)
from previewer.server.gateway.view_hosts import ViewHosts, new_view_name, view_name
from previewer.server.model import Preview, Release
from previewer.server.store import Store


@dataclass(frozen=True, kw_only=True)
class CopyNames:
    settings: Settings
    store: Store
    sessions: PreviewSessions
    copies: Copies

    def choose(self, preview: Preview, release: Release, count: int) -> list[ViewHosts]:
        """Return hosts for so many new copies, or refuse if they could get no certificates."""
        if (pool := name_pool(self.settings, self.store, preview)) is None:
            return [self._hosts(new_view_name(preview.name), preview) for _ in range(count)]
        names = itertools.islice(self._free_names(pool), count)
        chosen = [self._hosts(name, preview) for name in names]
        labels = [label for hosts in chosen for label in hosts.labels(release)]
        if not self._can_certify(labels, preview):
            raise Conflict(
                "Each host of a copy needs a certificate, and too few are left this week.",
                "Ask for fewer copies, wait for another run to end, or ask the operator for a "
                "wildcard certificate.",
            )
        return chosen

    def may_have_certificate(self, label: str, domain: str) -> bool:
        copy = self.copies.on_host(label, domain)
        if not (copy and copy.is_live and label in copy.hosts.labels(copy.batch.release)):
            return False
        return self._can_certify([label], self.store.previews.get(copy.batch.preview_id))

    def _free_names(self, pool: str) -> Iterator[str]:
        taken = {each.hosts.name for each in self.copies.with_machines()}
        for place in itertools.count():
            name = view_name("copy", self.sessions.derive("copy", f"{pool} {place}"))
            if name not in taken:
                yield name

    def _can_certify(self, labels: list[str], preview: Preview) -> bool:
        domain = self.settings.domain(preview.isolated)
        left = certificates_left(self.store, domain, for_stranger=False)
        return lacking_certificates(self.store, labels, domain) <= left

    def _hosts(self, name: str, preview: Preview) -> ViewHosts:
        return ViewHosts.of(self.settings, self.sessions, preview, name)
