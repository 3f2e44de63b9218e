"""Freezing a preview whose machine is newer than the database, until a person thaws it."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from previewer.common.config.project import SEED
from previewer.common.config.settings import Limits
from previewer.common.errors import Conflict, PreviewerError
from previewer.common.protocol import Machine
from previewer.server.deploy.plan import plan_deploy
from previewer.server.machines.backend import Backend
from previewer.server.machines.gates import Gates
from previewer.server.model import Preview, Release, Use, now
from previewer.server.previews import spec, transitions
from previewer.server.previews.lifecycle import Lifecycle
from previewer.server.previews.records import PreviewRecords
from previewer.server.source.commit import read_commit
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store

log = logging.getLogger(__name__)

FAULT = (
    "Its machine has changed since this database was saved, so it is left alone. Put the newer "
    "database back, or run `previewer redeploy` to go on with the machine's data."
)


@dataclass(frozen=True, kw_only=True)
class Freezing:
    limits: Limits
    store: Store
    previews: PreviewRecords
    backend: Backend
    gates: Gates
    mirrors: GitMirrors
    lifecycle: Lifecycle

    def freeze(self, preview: Preview) -> None:
        log.error("a machine is newer than the database", extra={"preview": preview.name})
        self.gates.hold(preview.id)
        with self.store.transaction():
            # Whatever the database still means to do may have been done already.
            self.previews.abort_work(preview.id, FAULT)
            self.previews.record(preview.id, transitions.froze, FAULT)
            # The wait starts anew, since the old database's wait says nothing of the machine's
            # data.
            self.previews.wait_from(preview.id, now())

    def thaw(self, preview: Preview, machine: Machine | None) -> None:
        """Adopt the machine as its stamp describes it.

        The command that asked for this runs next.
        """
        if machine is None or machine.stamp.sha is None:
            notice = "Its machine held no data, so the preview was built anew."
            self.previews.record(preview.id, transitions.machine_lost, notice)
            return
        stamp, release = (
            machine.stamp,
            stamped_release(preview, machine.stamp.sha, self.mirrors, self.limits),
        )
        if stamp.rollback_id and self.backend.has_snapshot(stamp.rollback_id):
            self.lifecycle.load(preview, stamp.rollback_id, release, to_serve=False)
        with self.store.transaction():
            self.previews.record(preview.id, transitions.thawed, release, stamp.revision)
            if not preview.isolated:
                self.previews.note_holdings(preview.id, frozenset(["unknown"]))
            self.previews.note_use(preview.id, Use.WRITTEN)
            uploaded = self.store.commands.count(
                owner_id=preview.id, kind="deploy", status="pending"
            )
            # The code host says which commit a pull request or a branch wants. Any other preview
            # keeps its machine's commit.
            if not (preview.follows_head or uploaded):
                self.previews.want(preview.id, spec.identified, release.sha)


def stamped_release(preview: Preview, sha: str, mirrors: GitMirrors, limits: Limits) -> Release:
    """Return the release on a frozen preview's machine, whose stamp names this commit."""
    known = preview.status.release
    if known and known.sha == sha:
        return known
    with suppress(PreviewerError):
        commit = read_commit(mirrors[preview.origin], sha, limits, isolated=preview.isolated)
        # Every step runs again, except that its database must not be seeded twice.
        release = plan_deploy(commit, {}, None).release
        return release.model_copy(update={"step_keys": {SEED: ""}})
    raise Conflict(
        f"The machine holds the commit {sha[:7]}, which the server no longer has.",
        "Put the newer database and its `git` folder back, or remove the preview.",
    )
