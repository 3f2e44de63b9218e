"""One run: a scratch machine gets the default branch's data, and then the merge is migrated.

The order matters. On a new database the two sides' migrations would be interleaved, while
production has had the default branch's before it gets the pull request's.
"""

from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass

from previewer.common.config.project import MIGRATE, SEED
from previewer.common.errors import Invalid, TooLarge, explain
from previewer.server.bases.catalog import Bases
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.logs import Log
from previewer.server.deploy.plan import plan_deploy
from previewer.server.deploy.progress import Progress
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.launch import Instance, Launch
from previewer.server.machines.machines import Machines
from previewer.server.model import MergeResult, Release, StepResult
from previewer.server.runloop.deadline import Deadline, DeployFailed
from previewer.server.source.commit import Commit
from previewer.server.source.mirror import GitMirrors

MAX_ERROR = 4000
BROKEN_DEFAULT = "The default branch fails by itself too, so the cause may lie there."
NO_NETWORK = (
    "Its steps `migrate` and `seed` had no network, because the preview's own variables or secrets "
    "could lead them to its database. The run asked for a host, so that may be the cause."
)
_FAULTS_OF_A_COMMIT = (DeployFailed, Invalid, TooLarge)


class _Migrated(Exception):
    """The end of a deploy whose step `migrate` has passed, since no later step is of interest."""


@dataclass(frozen=True)
class _Run:
    machine: Instance
    log: Log
    deadline: Deadline


@dataclass(frozen=True, kw_only=True)
class Trial:
    backend: Backend
    machines: Machines
    boundary: Boundary
    bases: Bases
    guests: Guests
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
            if self._lacked_network(machine):
                inconclusive = NO_NETWORK
            return MergeResult(status="fails", onto=onto, error=error, inconclusive=inconclusive)
        return MergeResult(status="passes", onto=onto)

    def _lacked_network(self, machine: Instance) -> bool:
        if not self.deploy_inputs.has_own_values(machine.owner):
            return False
        seen = self.backend.machine(machine.id)
        return bool(seen and seen.blocked)

    def _load_default(self, run: _Run, onto: str, merged: Commit) -> Release | None:
        """Give the machine the default branch's data, unless the merge could not open that."""
        owner = run.machine.owner
        if self.mirrors[owner.origin].project(onto) is None:
            return None
        default = self.deploy_inputs.commit(owner, onto, run.log)
        runtimes = {self.boundary.runtime_for_new(owner, e.project) for e in (default, merged)}
        if (
            len(runtimes) > 1
            or default.project.machine.image != merged.project.machine.image
            or Release(sha=onto, project=default.project).strands_data(merged.project)
        ):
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
        """Start the machine from the commit's best base, or a new image. Return what it holds."""
        machine, owner, project = run.machine, run.machine.owner, commit.project
        runtime = self.boundary.runtime_for_new(owner, project)
        self.boundary.check_needs(owner, merged.project, runtime)
        variables = self.deploy_inputs.variables(owner, commit.sha, project)
        base = self.bases.find(owner, commit, variables.values)
        projects = (project, merged.project, *([base.release.project] if base else []))
        size = max(each.machine.memory for each in projects)
        self.machines.reserve_memory(machine, size, run.deadline)
        if base:
            self.deploy_inputs.record(owner, base.holds)
            snapshot_id = base.id
        else:
            shape = project.machine.shape
            snapshot_id = self.backend.template(shape, lambda _: run.deadline.check(), runtime).id
        launch = Launch(
            machine=machine, project=project, snapshot_id=snapshot_id, clone=True, serves=False
        )
        self.machines.start(launch, run.deadline)
        return base.release if base else None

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
        machine = run.machine
        run.deadline.check()
        granted = self.deploy_inputs.grant_variables(machine.owner, commit.sha, commit.project)
        plan = plan_deploy(commit, granted.values, held, secret_versions=granted.versions)
        # A database outside the machine is no throwaway copy, and must not get these migrations.
        offline = (MIGRATE, SEED) if self.deploy_inputs.has_own_values(machine.owner) else ()
        with self.machines.building(machine, plan.project) as usual:

            def network(step: str) -> AbstractContextManager[None]:
                return nullcontext() if step in offline else usual(step)

            if seen := self.backend.machine(machine.id):
                shape = plan.project.machine.shape
                shape = shape.model_copy(update={"disk": max(shape.disk, seen.shape.disk)})
                if shape != seen.shape:
                    self.machines.resize(machine.id, shape)
            return self.guests.roll_out(
                machine, plan, progress, run.deadline, step_network=network, dump=granted.dump
            )
