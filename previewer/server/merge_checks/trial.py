"""One run: a scratch machine gets the default branch's data, and then the merge is migrated.

The order matters. On a new database the two sides' migrations would be interleaved, while
production has had the default branch's before it gets the pull request's.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from previewer.common.config.project import MIGRATE, SEED
from previewer.common.errors import Invalid, TooLarge, explain
from previewer.server.bases.scratch_deploys import ScratchDeploys
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.logs import Log
from previewer.server.deploy.plan import plan_deploy
from previewer.server.deploy.progress import Progress
from previewer.server.machines.backend import Backend
from previewer.server.machines.launch import Instance
from previewer.server.model import MergeResult, Release, StepResult
from previewer.server.runloop.deadline import Deadline, DeployFailed
from previewer.server.source.commit import Commit
from previewer.server.source.mirror import GitMirrors

MAX_ERROR = 4000
BROKEN_DEFAULT = "The default branch fails by itself too, so the cause may lie there."
NO_NETWORK = (
    "Its steps `migrate` and `seed` had no network, because the preview's variables or secrets "
    "could lead them to an outside database. The run asked for a host, so that may be the cause."
)
_FAULTS_OF_A_COMMIT = (DeployFailed, Invalid, TooLarge)


class _Migrated(Exception):
    """The end of a deploy whose step `migrate` has passed, since no later step is of interest."""


@dataclass(frozen=True)
class _Run:
    machine: Instance
    log: Log
    deadline: Deadline
    # The steps that any of its deploys was to run with no network.
    offline: set[str] = field(default_factory=set)


@dataclass(frozen=True, kw_only=True)
class Trial:
    backend: Backend
    deploys: ScratchDeploys
    mirrors: GitMirrors
    deploy_inputs: DeployInputs

    def run(self, machine: Instance, merged_sha: str, onto: str, deadline: Deadline) -> MergeResult:
        """Return whether the merged commit migrates. A fault of the server's is raised."""
        run = _Run(machine, self.deploy_inputs.unsaved_log(machine.owner), deadline)
        inconclusive = None
        try:
            merged = self.deploy_inputs.commit(machine.owner, merged_sha, run.log)
            try:
                held = self._load_default(run, onto, merged)
            except _FAULTS_OF_A_COMMIT:
                deadline.check()
                # The pull request may be the one that mends it.
                held, inconclusive = None, BROKEN_DEFAULT
            self._migrate(run, merged, held or self._start(run, merged, merged))
        except _FAULTS_OF_A_COMMIT as failure:
            error = run.log.redact(explain(failure))[:MAX_ERROR]
            if run.offline and self._was_blocked(machine):
                inconclusive = NO_NETWORK
            return MergeResult(status="fails", onto=onto, error=error, inconclusive=inconclusive)
        return MergeResult(status="passes", onto=onto)

    def _was_blocked(self, machine: Instance) -> bool:
        seen = self.backend.machine(machine.id)
        return bool(seen and seen.blocked)

    def _load_default(self, run: _Run, onto: str, merged: Commit) -> Release | None:
        """Give the machine the default branch's data, unless the merge could not open that."""
        owner = run.machine.owner
        if self.mirrors[owner.origin].project(onto) is None:
            return None
        default = self.deploy_inputs.commit(owner, onto, run.log)
        if not self.deploys.can_follow(owner, default, merged.project):
            return None
        base = self._start(run, default, merged)
        # An app that migrates as it starts must first show that it can start here, with no network.
        if base and base.sha == onto and MIGRATE in merged.project.steps:
            return base
        steps: list[StepResult] = []
        plan_steps = {MIGRATE, SEED}.intersection(default.project.steps)
        try:
            return self._deploy(run, default, base, Progress(run.log, steps.extend))
        except DeployFailed:
            done = {each.name for each in steps if each.status in ("passed", "skipped")}
            if not (MIGRATE in plan_steps and plan_steps <= done):
                raise
        # Its data is whole, and its app may only lack the network.
        run.deadline.check()
        variables = self.deploy_inputs.variables(owner, onto, default.project).values
        release = plan_deploy(default, variables, base).release
        keys = {name: key for name, key in release.step_keys.items() if name in done}
        return release.model_copy(update={"step_keys": keys, "process_keys": {}})

    def _start(self, run: _Run, commit: Commit, merged: Commit) -> Release | None:
        return self.deploys.start(run.machine, commit, merged.project, run.deadline)

    def _migrate(self, run: _Run, merged: Commit, held: Release | None) -> None:
        """Run the merge's steps as far as `migrate`. Without that step, start its app too."""

        def stop_after_migrate(steps: tuple[StepResult, ...]) -> None:
            if (steps[-1].name, steps[-1].status) == (MIGRATE, "passed"):
                raise _Migrated

        if held:
            # The step must run even if its `watch` leaves out the new migrations.
            keys = {name: key for name, key in held.step_keys.items() if name != MIGRATE}
            held = held.model_copy(update={"step_keys": keys})
        with suppress(_Migrated):
            self._deploy(run, merged, held, Progress(run.log, stop_after_migrate))

    def _deploy(
        self, run: _Run, commit: Commit, held: Release | None, progress: Progress
    ) -> Release:
        offline = self.deploy_inputs.offline_steps(run.machine.owner, commit)
        run.offline.update(offline)
        return self.deploys.deploy(
            run.machine, commit, held, progress, run.deadline, offline=offline
        )
