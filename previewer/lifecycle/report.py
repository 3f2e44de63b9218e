"""Bringing GitHub up to date with the store: a pull request's comment, check and deployments.

Any write may take effect although its answer is lost. So each is recorded as unknown before it
is sent, and whatever may have been created is looked for before it is created again.
"""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress

from previewer.config.settings import Settings
from previewer.deploy.logs import DeployLogs
from previewer.errors import Invalid, NotFound, PreviewerError, Unavailable
from previewer.github.client import GitHub
from previewer.github.writer import Check, Writer, check_key
from previewer.lifecycle.comment import LOG_BYTES, MARKER, check_of, link, render_comment
from previewer.lifecycle.standing import Standing
from previewer.model import Posted
from previewer.store import Store

log = logging.getLogger(__name__)

# For a fault that only a person can mend, such as a missing permission.
LASTING_FAULT_SECONDS = 900.0
_DEPLOYED = Check("success", "The preview was deployed")
_SUPERSEDED = Check("skipped", "Skipped: a newer commit took its place")
_REMOVED = Check("skipped", "Skipped: the preview was removed")


class Reporter:
    def __init__(self, settings: Settings, store: Store, github: GitHub, logs: DeployLogs) -> None:
        self._settings = settings
        self._store = store
        self._github = github
        self._logs = logs

    def sync(self, pull_request_id: str) -> None:
        """One pass, which can be repeated. It raises Unavailable if anything is left to post."""
        standing = self._read(pull_request_id)
        report = self._store.reports.get(pull_request_id)
        # A reason that was given and no longer holds is taken back. Otherwise, silence.
        if standing.phase != "absent" or (standing.pull.open and report.comment_id):
            self._post(standing)
        with self._store.transaction():
            if self._read(pull_request_id) == standing:
                self._store.reports.update(pull_request_id, stale=False)

    def _read(self, id: str) -> Standing:
        store = self._store
        with store.transaction():
            preview = store.previews.last(pull_request_id=id)
            deploy = store.deploys.last(preview_id=preview.id) if preview else None
            checkpoints = store.checkpoints.all(preview_id=preview.id) if preview else []
            return Standing(store.pull_requests.get(id), preview, deploy, tuple(checkpoints))

    def _post(self, standing: Standing) -> None:
        repository = self._store.repositories.get(standing.pull.repository_id)
        failed = standing.finished_deploy if standing.phase == "failed" else None
        tail = self._logs.tail(failed, LOG_BYTES) if failed else ""
        comment = render_comment(self._settings, repository, standing, tail)
        url = link(self._settings, standing)
        posts = Writer(self._github, repository, standing.pull.number)
        publication = _Publication(self._store, posts, standing)
        faults = attempt_each(
            lambda: publication.comment(comment),
            lambda: publication.check(check_of(standing, comment, url)),
            lambda: publication.deployments(url),
        )
        if not standing.pull.open and faults and all(isinstance(f, NotFound) for f in faults):
            log.info("nothing is left to report on", extra={"pull_request": standing.pull.id})
        elif faults:
            passing = [fault for fault in faults if isinstance(fault, Unavailable)]
            wait = passing[-1].retry_after if passing else LASTING_FAULT_SECONDS
            raise Unavailable(" ".join(map(str, faults)), retry_after=wait)


def attempt_each(*parts: Callable[[], None]) -> list[PreviewerError]:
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
    def __init__(self, store: Store, posts: Writer, standing: Standing) -> None:
        self._reports = store.reports
        self._posts = posts
        self._standing = standing
        self._report = store.reports.get(standing.pull.id)

    def comment(self, body: str) -> None:
        if self._report.comment_digest == _digest(body):
            return
        self._save(comment_digest=None)
        if self._report.comment_id:
            with suppress(NotFound):
                self._posts.edit_comment(self._report.comment_id, body)
                self._save(comment_digest=_digest(body))
                return
        found = self._posts.find_comment(MARKER)
        if found and found.body != body:
            self._posts.edit_comment(found.id, body)
        id = found.id if found else self._posts.create_comment(body)
        self._save(comment_id=id, comment_digest=_digest(body))

    def check(self, wanted: Check | None) -> None:
        posted, head = self._report.check_run, self._standing.pull.head_sha
        if posted and not posted.finished and posted.id is None:
            posted = posted.model_copy(update={"id": self._posts.find_check(posted)})
        if posted and not posted.finished and (posted.sha != head or wanted is None):
            self._finish_check(posted)
            posted = None
        if wanted is None:
            return
        # GitHub does not take a completed check run back to running.
        if posted is None or posted.sha != head or (posted.finished and not wanted.conclusion):
            posted = Posted(sha=head, key=check_key(self._standing.pull.number))
        if posted.digest != _digest(wanted):
            self._save(check_run=posted.model_copy(update={"digest": None, "finished": False}))
            try:
                id = self._posts.set_check(posted, wanted)
            except NotFound:
                self._save(check_run=None)
                raise
            shown = {"id": id, "digest": _digest(wanted), "finished": bool(wanted.conclusion)}
            self._save(check_run=posted.model_copy(update=shown))

    def deployments(self, url: str | None) -> None:
        preview, serving = self._standing.preview, self._standing.serving
        current = None
        if preview and serving and url:
            current = self._activate(serving.sha, preview.name, url)
        for posted in self._report.deployments:
            if posted != current:
                self._retire(posted)

    def _finish_check(self, posted: Posted) -> None:
        serving = self._standing.serving
        ending = _REMOVED if posted.sha == self._standing.pull.head_sha else _SUPERSEDED
        if serving and serving.sha == posted.sha:
            ending = _DEPLOYED
        # After a force-push, GitHub may have dropped the commit.
        with suppress(NotFound, Invalid):
            self._posts.set_check(posted, ending)
        self._save(check_run=None)

    def _activate(self, sha: str, environment: str, url: str) -> Posted:
        posted = next((each for each in self._report.deployments if each.sha == sha), None)
        if posted is None:
            posted, id = self._track(Posted(sha=sha)), None
        elif posted.digest == _digest(url):
            return posted
        else:
            id = posted.id or self._posts.find_deployment(posted)
        id = id or self._posts.create_deployment(posted, environment)
        posted = self._track(posted, id=id, digest=None)
        try:
            self._posts.set_deployment(id, url)
        except NotFound:
            self._forget(posted)
            raise
        return self._track(posted, digest=_digest(url))

    def _retire(self, posted: Posted) -> None:
        self._track(posted, digest=None)
        with suppress(NotFound):
            if id := posted.id or self._posts.find_deployment(posted):
                self._posts.set_deployment(id, None)
        self._forget(posted)

    def _track(self, posted: Posted, **changes: object) -> Posted:
        posted = posted.model_copy(update=changes)
        self._save(deployments=(*self._others(posted), posted))
        return posted

    def _forget(self, posted: Posted) -> None:
        self._save(deployments=self._others(posted))

    def _others(self, posted: Posted) -> tuple[Posted, ...]:
        return tuple(each for each in self._report.deployments if each.key != posted.key)

    def _save(self, **changes: object) -> None:
        self._report = self._reports.update(self._report.id, **changes)


def _digest(content: str | Check) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()
