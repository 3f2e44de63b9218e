"""Bringing a pull request's comment, check and deployments up to date with the store.

Any write may take effect although its answer is lost. So each is recorded as unknown before it
is sent, and whatever may have been created is looked for before it is created again.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from previewer.common.config.settings import Settings
from previewer.common.errors import Invalid, NotFound, PreviewerError, Unavailable
from previewer.server import policy
from previewer.server.checks.posting import can_show, digest, located, send_check
from previewer.server.checks.status import link
from previewer.server.checks.verdict import last_check_of
from previewer.server.deploy.logs import DeployLogs
from previewer.server.forges.forge import Forge
from previewer.server.forges.local_links import hidden_links
from previewer.server.forges.slash import STATUS_MARKER
from previewer.server.forges.writer import Check, Deployments, Writer, check_key
from previewer.server.model import Posted, PostedState
from previewer.server.previews.link_paths import LinkPaths
from previewer.server.pulls.check import check_of
from previewer.server.pulls.comment import LOG_BYTES, render_comment
from previewer.server.pulls.status import PullStatus
from previewer.server.store import Store

log = logging.getLogger(__name__)

# The pause after a fault that only a person can mend, such as a missing permission.
LASTING_FAULT_SECONDS = 900.0


class Reporter:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        forge: Forge,
        logs: DeployLogs,
        link_paths: LinkPaths,
    ) -> None:
        self._settings = settings
        self._store = store
        self._forge = forge
        self._logs = logs
        self._link_paths = link_paths
        # Pull requests whose comment this process has seen or written.
        self._verified: set[str] = set()

    def sync(self, pull_request_id: str) -> None:
        """Bring a pull request's comment, check and deployments up to date.

        This can be repeated, and raises Unavailable if anything is left to post.
        """
        status = self._read(pull_request_id)
        report = self._store.reports.get(pull_request_id)
        # Without a preview, a post is needed only to take back a reason that no longer holds.
        if status.summary.headline != "absent" or (status.pull.open and report.comment_id):
            self._store.reports.put(PostedState(id=pull_request_id, stale=True))
            self._post(status)
        with self._store.transaction():
            if self._read(pull_request_id) == status:
                self._store.reports.update(pull_request_id, stale=False)

    def _read(self, id: str) -> PullStatus:
        store = self._store
        with store.transaction():
            preview = store.previews.last(pull_request_id=id)
            status = PullStatus(store.pull_requests.get(id))
            return status.with_preview(self._settings, store, preview)

    def _post(self, status: PullStatus) -> None:
        if status.preview and status.summary.headline == "deploying":
            status = replace(status, landing=self._link_paths.path(status.preview))
        repository = self._store.repositories.get(status.pull.repository_id)
        failed = status.finished_deploy if status.summary.headline == "failed" else None
        tail = self._logs.tail(failed, LOG_BYTES) if failed else ""
        comment = render_comment(self._settings, repository, status, tail)
        url = None if hidden_links(self._settings) else link(self._settings, status)
        writer = self._forge.writer(repository)
        publication = _Publication(self._store, writer, status)

        def post_comment() -> None:
            publication.comment(comment, verified=status.pull.id in self._verified)
            self._verified.add(status.pull.id)

        faults = attempt_each(
            post_comment,
            lambda: publication.check(check_of(status, comment, url)),
            lambda: publication.deployments(url),
        )
        if not status.pull.open and faults and all(isinstance(f, NotFound) for f in faults):
            log.info("nothing is left to report on", extra={"pull_request": status.pull.id})
        elif faults:
            transient = [fault for fault in faults if isinstance(fault, Unavailable)]
            wait = transient[-1].retry_after if transient else LASTING_FAULT_SECONDS
            raise Unavailable(" ".join(map(str, faults)), retry_after=wait)


def attempt_each(*parts: Callable[[], None]) -> list[PreviewerError]:
    """Call each function, and return their errors. Stop early if the code host asks for a pause."""
    faults: list[PreviewerError] = []
    for part in parts:
        try:
            part()
        except PreviewerError as fault:
            faults.append(fault)
            # Asking again during a rate limit can get an App banned.
            if isinstance(fault, Unavailable) and fault.retry_after:
                break
    return faults


class _Publication:
    def __init__(self, store: Store, writer: Writer, status: PullStatus) -> None:
        self._reports = store.reports
        self._writer = writer
        self._status = status
        self._report = store.reports.get(status.pull.id)

    def comment(self, body: str, *, verified: bool) -> None:
        """Create or edit the status comment.

        Until `verified`, the record may be from an older copy of the database, so it is checked.
        """
        unchanged = self._report.comment_digest == digest(body)
        if unchanged and verified:
            return
        self._save(comment_digest=None)
        if self._report.comment_id and not unchanged:
            with suppress(NotFound):
                self._writer.edit_comment(self._report.comment_id, body)
                self._save(comment_digest=digest(body))
                return
        found = self._writer.find_comment(self._status.pull.number, STATUS_MARKER)
        if found and found.body != self._writer.as_posted(body):
            self._writer.edit_comment(found.id, body)
        id = found.id if found else self._writer.create_comment(self._status.pull.number, body)
        self._save(comment_id=id, comment_digest=digest(body))

    def check(self, wanted: Check | None) -> None:
        posted, head = self._report.check_run, self._status.pull.head_sha
        posted = posted and located(self._writer, posted)
        if posted and not posted.finished and (posted.sha != head or wanted is None):
            self._finish_check(posted)
            posted = None
        if wanted is None:
            return
        if posted is None or posted.sha != head or not can_show(posted, wanted):
            posted = Posted(sha=head, key=check_key(self._status.pull.number))
        try:
            send_check(self._writer, posted, wanted, lambda each: self._save(check_run=each))
        except NotFound:
            self._save(check_run=None)
            raise

    def deployments(self, url: str | None) -> None:
        if (deployments := self._writer.deployments) is None:
            return
        preview, serving = self._status.preview, self._status.summary.serving
        current = None
        if preview and serving and url and policy.may_get_deployment(preview):
            current = self._activate(deployments, serving.sha, preview.name, url)
        for posted in self._report.deployments:
            if posted != current:
                self._retire(deployments, posted)

    def _finish_check(self, posted: Posted) -> None:
        # After a force-push, the code host may have dropped the commit.
        with suppress(NotFound, Invalid):
            self._writer.set_check(posted, last_check_of(self._status, posted.sha))
        self._save(check_run=None)

    def _activate(self, deployments: Deployments, sha: str, name: str, url: str) -> Posted:
        posted = next((each for each in self._report.deployments if each.sha == sha), None)
        if posted is None:
            posted, id = self._track(Posted(sha=sha)), None
        elif posted.digest == digest(url):
            return posted
        else:
            id = posted.id or deployments.find_deployment(posted)
        id = id or deployments.create_deployment(posted, name)
        posted = self._track(posted, id=id, digest=None)
        try:
            deployments.set_deployment(id, url)
        except NotFound:
            self._forget(posted)
            raise
        return self._track(posted, digest=digest(url))

    def _retire(self, deployments: Deployments, posted: Posted) -> None:
        self._track(posted, digest=None)
        with suppress(NotFound):
            if id := posted.id or deployments.find_deployment(posted):
                deployments.set_deployment(id, None)
        self._forget(posted)

    def _track(self, posted: Posted, **changes: object) -> Posted:
        posted = posted.model_copy(update=changes)
        self._save(deployments=(*self._others(posted), posted))
        return posted

    def _forget(self, posted: Posted) -> None:
        self._save(deployments=self._others(posted))

    def _others(self, posted: Posted) -> tuple[Posted, ...]:
        return tuple(each for each in self._report.deployments if each.key != posted.key)

    def _save(self, **changes: Any) -> None:
        self._report = self._reports.update(self._report.id, **changes)
