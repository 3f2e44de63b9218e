"""A visitor's own view, as one request on its host finds it."""

import asyncio
from dataclasses import dataclass
from urllib.parse import urlencode

from previewer.server.auth.callers import Caller
from previewer.server.gateway.view_hosts import ViewHosts
from previewer.server.model import Lease, Release
from previewer.server.store import Store
from previewer.server.views.catalog import Holder, Subject, View, Views


def holder_of(lease: Lease) -> Holder:
    grant = lease.grant
    credential = grant.token_id or grant.admin or grant.key_id
    return Holder(lease.id, grant.browser, None if lease.by_stranger else credential)


@dataclass(frozen=True, kw_only=True)
class LeasedView:
    store: Store
    views: Views
    lease: Lease
    subject: Subject
    hosts: ViewHosts
    visitor: Caller

    @property
    def release(self) -> Release:
        return self.subject.release

    def label_for(self, label: str) -> str:
        return self.hosts.for_view(label)

    def link_to(self, label: str, target: str) -> str:
        subject, query = self.subject, {"next": target}
        if label != self.hosts.preview_name:
            query["host"] = label
        if subject.kind == "checkpoint":
            query["id"] = subject.id
        path = "base" if subject.kind == "base" else f"at/{subject.name}"
        return f"/.previewer/{path}?{urlencode(query, errors='replace')}"

    def open(self) -> View:
        return self.views.open(self.lease.preview_id, self.subject, holder_of(self.lease))

    async def open_for_changes(self) -> str:
        view = self.open()
        if not view.changed:
            view.changed = True
            await asyncio.to_thread(self.store.leases.update_each, [self.lease.id], changed=True)
        return view.id

    async def throw_away(self) -> None:
        """End the view, so that the visitor's next one has a new machine and a new lease."""
        await asyncio.to_thread(self.store.leases.update_each, [self.lease.id], changed=True)
        if view := self.views.of_lease(self.lease):
            self.views.close(view)
