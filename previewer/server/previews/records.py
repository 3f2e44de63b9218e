"""The only writer of preview records. Each change notifies whoever must act on it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Concatenate, Final, ParamSpec

from previewer.common.config.settings import Limits
from previewer.common.errors import Conflict
from previewer.common.names import pull_request_name
from previewer.server import policy
from previewer.server.machines.claims import discard_snapshot
from previewer.server.machines.keys import new_keys
from previewer.server.model import (
    Checkpoint,
    Command,
    CommandKind,
    Deploy,
    Event,
    EventKind,
    Fate,
    Holdings,
    Keys,
    Phase,
    PostedState,
    Preview,
    Provenance,
    PullRequest,
    Source,
    Spec,
    Status,
    Use,
    new_id,
    now,
    own_origin,
)
from previewer.server.previews import quota, spec, transitions
from previewer.server.previews.hooks import Hooks
from previewer.server.store import Store

P = ParamSpec("P")

MAX_PENDING_COMMANDS = 20


@dataclass(frozen=True, kw_only=True)
class PreviewRecords:
    store: Store
    limits: Limits
    call_worker: Callable[[str], None]
    hooks: Hooks
    # Takes an origin and a trust class, and returns the keys for a preview that starts from a base.
    keys_for: Callable[[str, bool], Keys] = lambda origin, isolated: new_keys()

    def want(
        self,
        id: str,
        change: Callable[Concatenate[Spec, P], Spec],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Preview:
        """Change the preview's spec with a function of `spec.py`."""
        with self.store.transaction():
            preview = self.store.previews.get(id)
            if (wanted := change(preview.spec, *args, **kwargs)) == preview.spec:
                return preview
            return self._announce(self.store.previews.update(id, spec=wanted))

    def record(
        self,
        id: str,
        transition: Callable[Concatenate[Status, P], Status],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Preview:
        """Change the preview's status with a function of `transitions.py`."""
        with self.store.transaction():
            preview = self.store.previews.get(id)
            if (status := transition(preview.status, *args, **kwargs)) == preview.status:
                return preview
            self.report_on(preview)
            return self.store.previews.update(id, status=status)

    def touch(self, id: str, at: datetime | None = None) -> Preview:
        """Record that the preview was used, which puts off its sleep and its expiry."""
        with self.store.transaction():
            preview = self.store.previews.get(id)
            self.report_on(preview)
            return self.store.previews.update(id, active_at=max(preview.active_at, at or now()))

    def put_off_expiry(self, preview: Preview, outage: timedelta) -> Preview:
        """Subtract an outage, in which nobody could visit, from the preview's idle time."""
        return self.touch(preview.id, min(preview.active_at + outage, now()))

    def note_use(self, id: str, use: Use) -> Preview:
        """Raise the recorded use of the preview's data to at least this level."""
        preview = self.store.previews.get(id)
        return self.store.previews.update(id, use=use) if use > preview.use else preview

    def note_holdings(self, id: str, holdings: Holdings) -> None:
        with self.store.transaction():
            preview = self.store.previews.get(id)
            self._announce(self.store.previews.update(id, holds=preview.holds | holdings))

    def note_load(self, id: str, source: Checkpoint | None, *, rewound: bool = False) -> None:
        """Record that the preview's machine now has a checkpoint's data, or a new database.

        Data that comes back or is restored is as used as it was. A rewind only makes one more
        copy, which each further edit of a migration would otherwise keep as written to.
        """
        use = source.use if source and not rewound else Use.UNUSED
        self.store.previews.update(id, use=use, loaded_from=source.id if source else None)

    def wait_from(self, id: str, since: datetime | None) -> Preview:
        """Set when the preview's data began to wait. None ends the wait."""
        with self.store.transaction():
            return self._announce(self.store.previews.update(id, waiting_since=since))

    def add_event(
        self, id: str, kind: EventKind, *, by: str | None = None, sha: str | None = None
    ) -> None:
        self.store.events.add(Event(preview_id=id, kind=kind, actor=by, sha=sha))

    def check_room(self, provenance: Provenance, name: str | None = None, origin: str = "") -> None:
        """Refuse one more preview if a quota is reached, or its name is taken."""
        quota.check_room(self.store, self.limits, provenance)
        quota.check_share(self.store, self.limits, origin)
        if name and self._is_taken(name):
            raise Conflict(f"The name {name} is taken.", "Choose another.")

    def create(
        self,
        name: str,
        source: Source,
        origin: str,
        wanted: Spec,
        *,
        provenance: Provenance = "team",
        isolated: bool = False,
        pull_request_id: str | None = None,
        branch_id: str | None = None,
        maker: str | None = None,
        token_id: str | None = None,
    ) -> Preview:
        with self.store.transaction():
            if wanted.sha:
                self.check_room(provenance, name, origin)
                quota.check_waiting(self.store, self.limits, provenance)
            from_base = wanted.sha and not wanted.start
            preview = Preview(
                name=name,
                source=source,
                origin=origin,
                keys=self.keys_for(origin, isolated) if from_base else new_keys(),
                provenance=provenance,
                isolated=isolated,
                pull_request_id=pull_request_id,
                branch_id=branch_id,
                maker=maker,
                token_id=token_id,
                spec=wanted,
                # Someone chose the data that a copy begins with.
                use=Use.WRITTEN if wanted.start else Use.UNUSED,
            )
            earlier = self.store.previews.last(name=name)
            self.store.previews.add(preview)
            # The old preview's comments have links and commands with its reports' names.
            for each in self.store.used_names.all(preview_id=earlier.id) if earlier else ():
                if each.automatic and each.name.startswith("report"):
                    changes = {"id": new_id(), "preview_id": preview.id}
                    self.store.used_names.add(each.model_copy(update=changes))
            return self._announce(preview)

    def create_for(self, pull: PullRequest) -> Preview:
        repository = self.store.repositories.get(pull.repository_id)
        sha = policy.buildable_sha(pull)
        with self.store.transaction():
            name = pull_request_name(repository.full_name, pull.number)
            if self._is_taken(name):
                name = pull_request_name(repository.full_name, pull.number, distinct=True)
            if self._is_taken(name):
                raise Conflict(f"The name {name} is taken.", "Remove the preview that has it.")
            preview = self.create(
                name,
                "pull_request",
                repository.origin,
                Spec(sha, generation=1 if sha else 0),
                provenance=pull.provenance,
                isolated=pull.isolated,
                pull_request_id=pull.id,
            )
            self.store.pull_requests.update(pull.id, dismissed_sha=None)
            return preview

    def push(self, preview: Preview, sha: str) -> Preview:
        """Make this the wanted commit. A new one counts as use, and revives an expired preview."""
        if sha == preview.spec.sha:
            return preview
        if preview.status.phase is Phase.EXPIRED or preview.spec.sha is None:
            self.check_room(preview.provenance)
        if preview.spec.sha is None:
            quota.check_waiting(self.store, self.limits, preview.provenance)
        with self.store.transaction():
            self.touch(preview.id)
            return self.want(preview.id, spec.pushed, sha)

    def detach(self, preview: Preview, name: str) -> Preview:
        """Rename the preview and unlink its pull request, which can then have a new preview."""
        return self.store.previews.update(preview.id, name=name, pull_request_id=None)

    def set_origin(self, preview: Preview, origin: str) -> None:
        """Change the preview's origin, for an upload that replaces one from elsewhere.

        An upload may replace another project's, and the admin's may replace a person's.
        """
        self.store.previews.update(preview.id, origin=origin)

    def dismiss(self, preview: Preview) -> None:
        """Remove the preview at a person's wish.

        An open pull request or a branch then has none until a push.
        """
        with self.store.transaction():
            if (pull := self.store.pull_requests.last(id=preview.pull_request_id)) and pull.open:
                self.store.pull_requests.update(pull.id, dismissed_sha=pull.head_sha)
            if (branch := self.store.branches.last(id=preview.branch_id)) and branch.open:
                self.store.branches.update(branch.id, dismissed_sha=branch.head_sha)
            self.want(preview.id, spec.removed)

    def command(
        self,
        preview: Preview,
        kind: CommandKind,
        name: str | None = None,
        checkpoint: str | None = None,
        *,
        by: str | None = None,
        token_id: str | None = None,
    ) -> Command:
        """Store a command for the preview's worker, unless too many are waiting."""
        with self.store.transaction():
            pending = self.store.commands.count(owner_id=preview.id, status="pending")
            if pending >= MAX_PENDING_COMMANDS:
                raise Conflict(
                    f"{preview.name} already has {pending} commands waiting.",
                    "Let them finish first.",
                )
            generation = self._announce(self.touch(preview.id)).spec.generation
            return self.store.commands.add(
                Command(
                    owner_id=preview.id,
                    kind=kind,
                    actor=by,
                    token_id=token_id,
                    name=name,
                    checkpoint=checkpoint,
                    generation=generation,
                )
            )

    def finish(self, command: Command, error: str | None = None, fate: Fate | None = None) -> None:
        with self.store.transaction():
            status: Final = "failed" if error else "succeeded"
            self.store.commands.update(
                command.id, status=status, error=error, fate=fate, finished_at=now()
            )
            self.report_on(self.store.previews.get(command.owner_id))

    def begin_deploy(self, deploy: Deploy, command: Command | None) -> Preview:
        """Record that a deploy begins, before anything touches the machine."""
        with self.store.transaction():
            self.store.deploys.add(deploy)
            if command:
                self.store.commands.update(command.id, deploy_id=deploy.id)
            return self.record(deploy.owner_id, transitions.deploy_began)

    def discard_start(self, preview: Preview, reason: str) -> None:
        """Give up the snapshot that a copy was to begin from, if the copy still has one."""
        if start := preview.spec.start:
            with self.store.transaction():
                discard_snapshot(self.store, start.snapshot_id, reason, preview.id)
                self.want(preview.id, spec.started)

    def abort_work(self, id: str, error: str) -> None:
        """End the preview's deploy and its waiting commands, without touching the machine."""
        with self.store.transaction():
            running = self.store.deploys.ids(owner_id=id, status="running")
            self.store.deploys.update_each(running, status="cancelled", finished_at=now())
            for command in self.store.commands.all(owner_id=id, status="pending"):
                self.finish(command, error)

    def report(self, pull_request_id: str | None) -> None:
        """Mark what the code host shows for the pull request as stale, and notify the listeners."""
        if pull_request_id:
            with self.store.transaction():
                self.store.reports.put(PostedState(id=pull_request_id, stale=True))
                self.store.after_commit(lambda: self.hooks.pull_request_changed(pull_request_id))

    def report_on(self, preview: Preview) -> None:
        """Have the code host told of a change to the preview of a pull request or a branch."""
        self.report(preview.pull_request_id)
        if id := preview.branch_id:
            self.store.after_commit(lambda: self.hooks.branch_changed(id))

    def report_all(self, origin: str) -> None:
        """Report on the previews that a change to this origin's secrets or rules concerns."""
        with self.store.transaction():
            for each in self.store.previews.all(removed_at=None):
                if origin in (each.origin, own_origin(each.id)):
                    self.report_on(each)

    def _is_taken(self, name: str) -> bool:
        return bool(self.store.previews.count(name=name, removed_at=None))

    def _announce(self, preview: Preview) -> Preview:
        self.store.after_commit(lambda: self.call_worker(preview.id))
        self.store.after_commit(lambda: self.hooks.preview_changed(preview.id))
        self.report_on(preview)
        return preview
