"""Entering a view: finding or making the visitor's own, and leading their browser to its hosts."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from aiohttp import web
from cryptography.fernet import InvalidToken

from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError
from previewer.server.auth.callers import Caller
from previewer.server.gateway import pages
from previewer.server.gateway.cookies import app_cookies_in, cookie_header
from previewer.server.gateway.crawlers import is_crawler
from previewer.server.gateway.handovers import Handovers, Stop
from previewer.server.gateway.translation import Translation
from previewer.server.model import AppCookie, AppSession, Grant, Lease, Preview
from previewer.server.store import Store
from previewer.server.store.vault import Vault
from previewer.server.views import refusals
from previewer.server.views.catalog import Subject, Views
from previewer.server.views.leased import holder_of
from previewer.server.views.leases import Leases

LEASE_COOKIE = "lease"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A visitor who may see a subject, and where in it they are going."""

    preview: Preview
    subject: Subject
    visitor: Caller
    grant: Grant
    # The preview's label, and the path there.
    label: str
    path: str
    # What the browser holds for the app here, which a new view of a checkpoint begins with.
    own_session: AppSession | None = None


@dataclass(frozen=True, kw_only=True)
class Entrance:
    settings: Settings
    store: Store
    vault: Vault
    views: Views
    leases: Leases
    handovers: Handovers

    async def enter(self, request: web.BaseRequest, here: Stop, entry: Entry) -> web.Response:
        """Answer as `here`, and lead on to the view. Its machine starts meanwhile."""
        if is_crawler(request):
            return pages.respond(request, refusals.NOT_FOR_CRAWLERS)
        earlier = self._earlier_lease(entry)
        try:
            lease = earlier or await self._new_lease(entry)
            self.views.open(entry.preview.id, entry.subject, holder_of(lease))
        except PreviewerError as error:
            page = refusals.for_failure(error, self.views.failure(entry.preview.id, entry.subject))
            return refusals.respond_outside(self.settings, request, entry.preview, page)
        # A checkpoint knows the sessions of its preview, and the default branch does not.
        own = entry.own_session if earlier is None and entry.subject.kind != "base" else None
        session = await self._reporters_session(entry) or own
        labels = [entry.label, *entry.subject.release.labels(entry.preview.name)]
        # The name may have been another view's, which has left things in the browser.
        clears = earlier is None and lease.pool is not None
        return self.lead(request, here, lease, entry, labels, session, clears=clears)

    def lead(
        self,
        request: web.BaseRequest,
        here: Stop,
        lease: Lease,
        entry: Entry,
        labels: Sequence[str],
        session: AppSession | None,
        *,
        clears: bool = False,
    ) -> web.Response:
        """Give these hosts of the view the lease's cookie and the session, and go to the page."""
        hosts, stops = self.leases.hosts_of(lease, entry.preview), []
        cookie_name = self.leases.sessions.cookie_name(LEASE_COOKIE)
        for label in dict.fromkeys(labels):
            origin = self.settings.preview_url(hosts.for_view(label), entry.preview.isolated)
            cookies = [cookie_header(cookie_name, self.leases.cookie_for(lease.id), origin)]
            cookies += [
                # See PooledHost.
                cookie_header(each.name, each.value, origin, path="/" if lease.pool else each.path)
                for each in (session.cookies if session else ())
                if each.label == label
            ]
            stop = Stop(origin, cookies, clears=clears)
            if session and session.label == label and pages.is_navigation(request):
                stop = _with_storage(stop, session, Translation(hosts))
            stops.append(stop)
        return self.handovers.begin(request, [here, *stops], stops[0].origin + entry.path)

    def _earlier_lease(self, entry: Entry) -> Lease | None:
        """Return the visitor's lease on the subject, unless that has lost its name or changes."""
        lease = self.store.leases.last(
            preview_id=entry.preview.id,
            subject_id=entry.subject.id,
            grant=entry.grant,
            domain=self.settings.domain(entry.preview.isolated),
        )
        is_whole = lease and lease.name and (self.views.of_lease(lease) or not lease.changed)
        return lease if is_whole else None

    async def _new_lease(self, entry: Entry) -> Lease:
        preview, subject = entry.preview, entry.subject
        stranger = subject.kind == "base" and not await entry.visitor.may_open(preview)
        lease = Lease(
            name=None,
            domain=self.settings.domain(preview.isolated),
            preview_id=preview.id,
            kind="base" if subject.kind == "base" else "checkpoint",
            subject_id=subject.id,
            grant=entry.grant,
            by_stranger=stranger,
        )
        # First, so that nobody can add leases any faster than views give way.
        view = self.views.open(preview.id, subject, holder_of(lease))
        try:
            return await asyncio.to_thread(self.leases.add, lease, preview, subject)
        except PreviewerError:
            self.views.close(view)
            raise

    async def _reporters_session(self, entry: Entry) -> AppSession | None:
        """Return the session of the subject's bug report, for a visitor with write permission.

        A checkpoint's link is not enough, since the session also works on the preview itself.
        """
        report = self.store.bug_reports.last(command_id=entry.subject.id)
        if report and report.sealed_session and await entry.visitor.collaborates_on(entry.preview):
            with suppress(InvalidToken):
                return AppSession.model_validate_json(self.vault.unseal(report.sealed_session))
        return None


def served_label(preview: Preview, subject: Subject, label: str) -> str:
    """Return the label if the subject has that host, or else the main host's."""
    return label if subject.release.answers_on(preview.name, label) else preview.name


def session_in(request: web.BaseRequest, label: str) -> AppSession:
    """Return the app's cookies in the request, as the session of the host with this label."""
    held = app_cookies_in(request).items()
    cookies = tuple(AppCookie(label=label, name=name, value=value) for name, value in held)
    return AppSession(label=label, cookies=cookies)


def _with_storage(stop: Stop, session: AppSession, translation: Translation) -> Stop:
    def translated(storage: dict[str, str]) -> dict[str, str]:
        return {key: translation.for_view(value) for key, value in storage.items()}

    return replace(
        stop,
        local_storage=translated(session.local_storage),
        session_storage=translated(session.session_storage),
    )
