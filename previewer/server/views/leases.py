"""Which view has which name.

With a wildcard certificate, or without HTTPS, each view gets a name that is never used again.
Otherwise each name costs a certificate, and an authority issues few. Names then pass from view to
view, but only among code that is trusted alike, since an old tab can still reach its host.
"""

from dataclasses import dataclass
from hmac import compare_digest

from previewer.common.config.settings import Settings
from previewer.common.errors import Unavailable
from previewer.server.auth.preview_sessions import PreviewSessions
from previewer.server.gateway.view_certificates import (
    certificates_left,
    lacking_certificates,
    name_pool,
)
from previewer.server.gateway.view_hosts import ViewHosts, new_view_name, view_name_in
from previewer.server.model import Lease, Preview
from previewer.server.store import Store
from previewer.server.views.catalog import Subject, Views

# How many of a preview's earlier leases stay, so that their addresses still lead somewhere.
LEASES_KEPT = 200


class NoName(Unavailable):
    """No name is free, and the week's certificates for views are used up."""


@dataclass(frozen=True, kw_only=True)
class Leases:
    settings: Settings
    store: Store
    sessions: PreviewSessions
    views: Views

    def on_host(self, label: str, domain: str) -> Lease | None:
        return self.store.leases.last(name=view_name_in(label), domain=domain)

    def hosts_of(self, lease: Lease, preview: Preview) -> ViewHosts:
        assert lease.name
        return self._hosts(lease.name, preview)

    def cookie_for(self, lease_id: str) -> str:
        """Return the value of the cookie that shows a browser to be a lease's holder."""
        return f"{lease_id}.{self.sessions.derive('lease', lease_id)}"

    def of_cookie(self, cookie: str) -> Lease | None:
        id = cookie.partition(".")[0]
        return (
            self.store.leases.last(id=id) if compare_digest(cookie, self.cookie_for(id)) else None
        )

    def add(self, lease: Lease, preview: Preview, subject: Subject) -> Lease:
        """Store a lease with a name, or raise NoName. This writes to the disk."""
        leases = self.store.leases
        with self.store.transaction():
            name = new_view_name(preview.name)
            if pool := name_pool(self.settings, self.store, preview):
                name = self._from_pool(pool, lease, preview, subject)
                leases.update_each(leases.ids(name=name), name=None)
            for old in leases.all(preview_id=preview.id)[:-LEASES_KEPT]:
                if not self.views.of_lease(old):
                    leases.delete(id=old.id)
            return leases.add(lease.model_copy(update={"name": name, "pool": pool}))

    def may_have_certificate(self, label: str, domain: str) -> bool:
        """Whether the label is a view's, and has had a certificate or there is one to spare."""
        lease = self.on_host(label, domain)
        if not (lease and (preview := self.store.previews.last(id=lease.preview_id))):
            return False
        subject = self.subject_of(lease, preview)
        is_served = subject and label in self.hosts_of(lease, preview).labels(subject.release)
        lacking = lacking_certificates(self.store, [label], domain)
        return bool(is_served) and lacking <= self._left_for(lease)

    def subject_of(self, lease: Lease, preview: Preview) -> Subject | None:
        """Return what the lease's view shows, or None if that is gone."""
        if lease.kind == "checkpoint":
            return self.views.of_checkpoint(preview, lease.subject_id)
        if (view := self.views.of_lease(lease)) and not preview.spec.closed_at:
            return view.subject
        base = self.views.of_base(preview)
        return base if base and base.id == lease.subject_id else None

    def _from_pool(self, pool: str, lease: Lease, preview: Preview, subject: Subject) -> str:
        """Return the name that needs the fewest certificates, and was leased longest ago."""
        domain = self.settings.domain(preview.isolated)
        held = self.store.leases.all(pool=pool, domain=domain)
        free = [each.name for each in held if each.name and not self.views.of_lease(each)]
        # Authorities publish names, and this one is to serve other previews too.
        costs = {
            name: lacking_certificates(
                self.store, self._hosts(name, preview).labels(subject.release), domain
            )
            for name in [*free, new_view_name("view")]
        }
        name = min(costs, key=costs.__getitem__)
        if costs[name] > self._left_for(lease):
            raise NoName("No host name is free for a view.")
        return name

    def _left_for(self, lease: Lease) -> int:
        return certificates_left(self.store, lease.domain, for_stranger=lease.by_stranger)

    def _hosts(self, name: str, preview: Preview) -> ViewHosts:
        return ViewHosts.of(self.settings, self.sessions, preview, name)
