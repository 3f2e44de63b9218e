"""A preview's side of a deploy: its data, its traffic, and the outcome or the rollback."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from previewer.common.config.settings import Settings
from previewer.common.errors import NoRoom, NotFound, PreviewerError
from previewer.server.bases.catalog import Bases
from previewer.server.deploy.attempt import Attempt, Planned
from previewer.server.deploy.deployer import Deployer
from previewer.server.deploy.inputs import DeployInputs, Variables
from previewer.server.deploy.outcome import Outcome, Succeeded
from previewer.server.deploy.start_point import StartPoint, choose_start_point
from previewer.server.machines.backend import Backend
from previewer.server.machines.claims import discard_snapshot, discard_step_snapshots
from previewer.server.machines.machines import Machines
from previewer.server.model import Base, Command, Deploy, Phase, Preview, Release
from previewer.server.previews import checkpoints, fates, transitions
from previewer.server.previews.hooks import Hooks
from previewer.server.previews.lifecycle import Lifecycle
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.seeding import seed_note
from previewer.server.previews.stamps import stamp_of
from previewer.server.runloop.deadline import DeployFailed
from previewer.server.source.commit import Commit
from previewer.server.store import Store


@dataclass(frozen=True, kw_only=True)
class DeployRunner:
    settings: Settings
    store: Store
    previews: PreviewRecords
    backend: Backend
    machines: Machines
    deployer: Deployer
    deploy_inputs: DeployInputs
    bases: Bases
    lifecycle: Lifecycle
    hooks: Hooks
    stopping: threading.Event

    def run(self, preview: Preview, command: Command | None) -> Outcome:
        """Deploy the wanted commit. After any end but success, the worker calls `roll_back`."""
        assert preview.spec.sha
        id, serving = preview.id, preview.status.release
        reset = command is not None and command.kind == "reset"
        rerun = command and command.kind == "redeploy" and preview.status.phase is not Phase.EXPIRED
        record = Deploy(owner_id=id, sha=preview.spec.sha, generation=preview.spec.generation)
        with self.store.transaction():
            if reset:
                discard_step_snapshots(self.store, id, "the preview was reset")
            before, preview = preview, self.previews.begin_deploy(record, command)

        with self.deployer.attempt(record, preview, partial(self._is_superseded, record)) as deploy:
            commit, variables = deploy.read()
            start = self._choose_start(deploy, preview, commit, variables, reset=reset)
            planned = deploy.plan(commit, variables, start, serving=serving, rerun=bool(rerun))
            from_base = isinstance(start.source, Base)
            if note := seed_note(planned.plan, preview.name, from_base=from_base):
                deploy.log.say(note)
            self.lifecycle.close_gate(id)
            stamp = stamp_of(preview, rollback_id=record.id)
            with suppress(NotFound):
                self.backend.stamp(id, stamp)
            if serving:
                with deploy.progress.step("checkpoint"):
                    self._take_rollback_snapshot(deploy, planned, before, serving)
            deploy.outcome = deploy.roll_out(planned, stamp)
            deploy.log.say(f"{commit.sha[:7]} is serving.")

        if isinstance(deploy.outcome, Succeeded):
            self._record_success(preview, record.id, deploy.outcome)
        return deploy.outcome

    def _choose_start(
        self,
        deploy: Attempt,
        preview: Preview,
        commit: Commit,
        variables: Variables,
        *,
        reset: bool,
    ) -> StartPoint:
        """Choose the data that the deploy starts from, and record what that means for the user."""
        store = self.store
        self.previews.record(preview.id, transitions.tries, commit.project)
        saved = store.checkpoints.all(preview_id=preview.id)
        find_base = partial(self.bases.find, preview, commit, variables.values)
        start = choose_start_point(preview, commit, saved, find_base, reset=reset)
        free_name = partial(checkpoints.free_name, store, preview.id)
        fate = fates.of_deploy(preview, commit, start, free_name, reset=reset)
        checkpoints.check_room(store, preview, fate, self.settings.limits)
        store.deploys.update(deploy.record.id, fate=fate)
        if (
            preview.branch_id
            and fate.data == "kept"
            and preview.held
            and commit.lacks(preview.held)
        ):
            deploy.log.say(
                "Migrations that the data has had were edited, renamed or removed. A branch's data "
                "is kept all the same. To go back, restore a checkpoint or reset the preview."
            )
        builder = self.bases.builder_for(preview.origin, preview.isolated)
        if builder and builder.error and not isinstance(start.source, Release):
            deploy.log.say(
                "The default branch's base failed to build, so this start may be slow. "
                f"To see why, run `previewer logs {builder.name}`."
            )
        return start

    def _take_rollback_snapshot(
        self, deploy: Attempt, planned: Planned, preview: Preview, serving: Release
    ) -> None:
        """Take the snapshot for a rollback, and record it before anything changes the machine."""
        id, displaces = deploy.record.id, planned.start.displaces
        save = self.machines.rescue if displaces == "reset" else self.backend.capture
        try:
            lost = save(preview.id, id).memory_lost
        except NoRoom as error:
            message = f"No checkpoint could be taken, so nothing was changed. {error.message}"
            raise DeployFailed(message, error.hint) from error
        if lost:
            # The machine may have stopped since the deploy began, and would be booted unnoticed.
            self.lifecycle.record_any_crash(preview)
        reason = displaces or ("migration" if planned.plan.migrates else None)
        name = "before-reset" if reason == "reset" else f"before-{deploy.record.sha[:7]}"
        with self.store.transaction():
            kept = reason and checkpoints.keep(
                self.store, preview.id, serving, id, reason, name, lost
            )
            self.store.deploys.update(id, rollback_id=id, checkpoint=kept.name if kept else None)
        if kept:
            deploy.log.say(f"The present data is kept as the checkpoint {kept.name}.")
            if lost:
                deploy.log.say(f"It has the disk, and not the memory. {lost}")

    def _record_success(self, preview: Preview, deploy_id: str, outcome: Succeeded) -> None:
        self.hooks.deploy_succeeded(preview, self.store.deploys.get(deploy_id), outcome)
        domain = self.settings.domain(preview.isolated)
        release = outcome.release.model_copy(update={"env": preview.env, "domain": domain})
        with self.store.transaction():
            record = self.store.deploys.update(deploy_id, release=release)
            self._note_start(preview, record, outcome)
            self.previews.record(
                preview.id, transitions.deployed, record.generation, release, outcome.runtime
            )
            self.previews.discard_start(preview, "the copy was made")
            self._finish(record, succeeded=True)
            self.bases.end_wait(preview)

    def _is_superseded(self, record: Deploy) -> bool:
        wanted = self.store.previews.get(record.owner_id).spec
        unwanted = wanted.removed_at or wanted.closed_at or wanted.suspended
        return bool(unwanted) or self.stopping.is_set() or wanted.generation != record.generation

    def roll_back(self, preview: Preview, record: Deploy) -> None:
        """End an unfinished deploy. With an error it has failed; without, it may be retried."""
        id, release = preview.id, preview.status.release
        problem = None
        # An expired preview that fails to come back with a new commit serves the last one, as after
        # any failure.
        fallback = self.store.checkpoints.last(preview_id=id, name=preview.status.fallback)
        fallback = fallback if record.error and not preview.spec.closed_at else None
        if fallback:
            problem = self.lifecycle.load(preview, fallback.id, fallback.release)
        elif release and self._has_rollback_snapshot(record):
            # A cancelled deploy is followed by another, so only a failed one waits for a healthy
            # app.
            problem = self.lifecycle.load(preview, record.id, release, to_serve=bool(record.error))
        gap = record.error and self._not_rolled_back(preview, record)
        with self.store.transaction():
            if problem and record.error:
                error = f"{record.error}\n\nThe last commit is back, but is not healthy. {problem}"
                record = self.store.deploys.update(record.id, error=error)
            if gap:
                record = self.store.deploys.update(record.id, error=f"{record.error}\n\n{gap}")
            if fallback and record.error:
                self.previews.record(id, transitions.fell_back, record.generation, record.error)
                self.previews.note_load(id, fallback)
            elif release:
                self.previews.record(id, transitions.rolled_back, record.generation, record.error)
            elif record.error:
                self.previews.record(
                    id, transitions.first_deploy_failed, record.generation, record.error
                )
            else:
                self.previews.record(id, transitions.first_deploy_cancelled)
            if not record.error and (kept := self.store.checkpoints.last(id=record.id)):
                checkpoints.withdraw(self.store, kept)
                record = self.store.deploys.update(record.id, checkpoint=None)
            self._finish(record)

    def _not_rolled_back(self, preview: Preview, record: Deploy) -> str | None:
        """Return a sentence on the outside databases that the deploy may have migrated, if any."""
        if not (record.migrates and preview.held):
            return None
        # A secret that cannot be decrypted must not hold up the rollback.
        with suppress(PreviewerError):
            project = self.deploy_inputs.project(preview, record.sha)
            if names := self.deploy_inputs.outside_databases(preview, project):
                secrets = " and ".join(names)
                return (
                    f"{secrets} led to a database outside the machine, which was not rolled back."
                )
        return None

    def abandon(self, preview: Preview, record: Deploy, problem: str) -> None:
        """End a deploy whose rollback keeps failing, and keep the earlier data in a checkpoint."""
        store, id, release = self.store, preview.id, preview.status.release
        error = " ".join(filter(None, (record.error, problem)))
        if not (release and record.rollback_id):
            # The machine was not touched.
            with store.transaction():
                failed = transitions.rolled_back if release else transitions.first_deploy_failed
                self.previews.record(id, failed, record.generation, error)
                self._finish(store.deploys.update(record.id, error=error))
            return
        with store.transaction():
            kept = store.checkpoints.last(id=record.id) or checkpoints.keep(
                store, id, release, record.id, "rollback", f"before-{record.sha[:7]}"
            )
            error += (
                f" The data from before is in the checkpoint {kept.name}."
                " Restore that or an older one, or reset the preview."
            )
            self.previews.record(id, transitions.abandoned, record.generation, error, kept)
            checkpoints.protect(store, kept.id)
            self._finish(store.deploys.update(record.id, error=error, checkpoint=kept.name))
        with suppress(PreviewerError):
            self.machines.stop(id)

    def _note_start(self, preview: Preview, record: Deploy, outcome: Succeeded) -> None:
        """Record where the machine's data now comes from, and protect what it has replaced."""
        assert record.fate
        if outcome.checkpoint or record.fate.data != "kept":
            self.previews.note_load(preview.id, outcome.checkpoint, rewound=bool(record.rewind))
        if saved := self.store.checkpoints.last(preview_id=preview.id, name=record.fate.saved):
            checkpoints.protect(self.store, saved.id)

    def _has_rollback_snapshot(self, record: Deploy) -> bool:
        # A database that was put back from a copy may not know that the deploy got that far.
        return record.rollback_id is not None or self.backend.has_snapshot(record.id)

    def _finish(self, record: Deploy, *, succeeded: bool = False) -> None:
        self.deployer.finish(record, succeeded=succeeded)
        if not record.checkpoint:
            discard_snapshot(self.store, record.id, "its deploy has ended", record.owner_id)
        if succeeded or record.error:
            self.previews.touch(record.owner_id)
            for command in self.store.commands.all(deploy_id=record.id):
                self.previews.finish(command, record.error, record.fate if succeeded else None)
        checkpoints.prune(self.store, self.store.previews.get(record.owner_id))
        self.store.after_commit(lambda: self.hooks.deploy_ended(record.owner_id))
