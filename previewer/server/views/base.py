"""The default branch as one preview would run it.

A base is frozen with its app stopped, and with a builder's URL. So the first view of it is a
deploy, whose result is kept as a snapshot for the next. Every visitor's view starts from that one
snapshot under a name of its own. So it gets the preview's URLs, and is translated like any other.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace

from previewer.common.config.settings import Limits
from previewer.common.errors import NoRoom, explain
from previewer.server.bases.scratch_deploys import ScratchDeploys
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.logs import Log
from previewer.server.deploy.progress import Progress
from previewer.server.machines.backend import Backend, is_cached
from previewer.server.machines.claims import discard_base_views
from previewer.server.machines.launch import Instance, Launch
from previewer.server.machines.machines import Machines
from previewer.server.model import BaseView, Release, Workload
from previewer.server.previews import transitions
from previewer.server.previews.records import PreviewRecords
from previewer.server.runloop.deadline import Deadline, DeployFailed, Unwanted
from previewer.server.store import Store
from previewer.server.views.catalog import Subject, View


@dataclass(frozen=True, kw_only=True)
class BaseViews:
    store: Store
    previews: PreviewRecords
    limits: Limits
    backend: Backend
    machines: Machines
    deploys: ScratchDeploys
    deploy_inputs: DeployInputs

    def find(self, view: View, machine: Instance) -> str | None:
        """Return the snapshot that an earlier view has left, if it has the same inputs."""
        key = self._key(view, machine.owner)
        kept = self.store.base_views.last(preview_id=view.preview_id, key=key)
        return kept.id if kept and is_cached(self.backend, kept.id) else None

    def make(self, view: View, machine: Instance, deadline: Deadline) -> None:
        """Deploy the base on the view's machine, and keep a snapshot for the next view."""
        key, log = self._key(view, machine.owner), self.deploy_inputs.unsaved_log(machine.owner)
        try:
            release = self._deploy(view.subject, machine, log, deadline)
        except DeployFailed as error:
            # A visitor's page may be public, so the reason goes where the preview's own would.
            reason = log.redact(explain(error))
            notice = f"The default branch could not be shown beside it. {reason}"
            self.previews.record(view.preview_id, transitions.noticed, notice)
            raise DeployFailed("The default branch did not start.") from None
        with self.store.transaction():
            if not self.store.previews.count(id=view.preview_id, removed_at=None):
                raise Unwanted
            discard_base_views(self.store, view.preview_id, "a newer one was made")
            kept = BaseView(preview_id=view.preview_id, key=key, release=release)
            self.store.base_views.add(kept)
        # Without the snapshot, the next view is only slower.
        with suppress(NoRoom):
            self.backend.capture(view.id, kept.id)

    def _deploy(self, base: Subject, machine: Instance, log: Log, deadline: Deadline) -> Release:
        owner, deadline = machine.owner, deadline.within(self.limits.build_time, "Starting it", "")
        project = base.release.project
        launch = Launch(machine=machine, project=project, snapshot_id=base.id, clone=True)
        # Memory comes first. What the preview is given below counts for life and may make it
        # private, which a view that cannot start must not do.
        self.machines.admit(launch, deadline)
        # An isolated commit is read with today's hardware, and the memory is for the base's.
        commit = replace(self.deploy_inputs.commit(owner, base.release.sha, log), project=project)
        self.deploy_inputs.record(owner, self.store.bases.get(base.id).holds)
        self.machines.start(launch, deadline)
        progress = Progress(log, lambda steps: None)
        offline = self.deploy_inputs.offline_steps(owner, commit)
        return self.deploys.deploy(
            machine, commit, base.release, progress, deadline, offline=offline
        )

    def _key(self, view: View, owner: Workload) -> str:
        base = view.subject.release
        granted = self.deploy_inputs.variables(owner, base.sha, base.project)
        inputs = json.dumps([view.subject.id, granted.values | granted.versions], sort_keys=True)
        return hashlib.sha256(inputs.encode()).hexdigest()
