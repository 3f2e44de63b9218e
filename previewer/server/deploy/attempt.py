"""One attempt at a deploy, in the three stages that a preview and a builder both go through.

`read` gets the commit and its variables, `plan` decides what to run, and `roll_out` gets a machine
and runs it. An attempt writes only its own record and its step snapshots. A kill at any point
leaves that record `running`, to be rolled back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from previewer.common.config.project import SEED
from previewer.common.config.settings import Limits
from previewer.common.errors import NoRoom, PreviewerError, Stopped, Unavailable
from previewer.common.protocol import Shape, Stamp
from previewer.common.runtimes import RuntimeName, has
from previewer.server.deploy.chain import chain_keys, resumed
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs, Variables
from previewer.server.deploy.logs import Log
from previewer.server.deploy.outcome import Cancelled, Outcome, Succeeded
from previewer.server.deploy.plan import Plan, plan_deploy
from previewer.server.deploy.progress import Progress
from previewer.server.deploy.spares import Spare, Spares
from previewer.server.deploy.start_point import StartPoint, check_data
from previewer.server.deploy.step_snapshots import StepSnapshots
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.launch import Instance, Launch, Launched
from previewer.server.machines.machines import Machines
from previewer.server.model import Base, Checkpoint, Deploy, Release, Start, StepSnapshot, Workload
from previewer.server.runloop.deadline import Deadline, DeployFailed
from previewer.server.source.commit import Commit, read_risks
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store


@dataclass(frozen=True)
class Planned:
    start: StartPoint
    plan: Plan
    variables: Variables
    runtime: RuntimeName
    # The chain's key for each step. Empty for a deploy that takes no step snapshots.
    keys: dict[str, str]
    # The spare whose keys the owner has, if that is a clone of the start point.
    spare_id: str | None


@dataclass(kw_only=True)
class Attempt:
    limits: Limits
    store: Store
    backend: Backend
    machines: Machines
    boundary: Boundary
    firewall: Firewall
    guests: Guests
    mirrors: GitMirrors
    deploy_inputs: DeployInputs
    spares: Spares

    record: Deploy
    owner: Workload
    log: Log
    progress: Progress
    deadline: Deadline
    # The caller sets a successful outcome, and `Deployer.attempt` sets any other.
    outcome: Outcome = field(default_factory=Cancelled)

    def read(self) -> tuple[Commit, Variables]:
        commit = self.deploy_inputs.commit(self.owner, self.record.sha, self.log)
        variables = self.deploy_inputs.grant_variables(self.owner, commit.sha, commit.project)
        for note in variables.addresses.notes():
            self.log.say(note)
        return commit, variables

    def plan(
        self,
        commit: Commit,
        variables: Variables,
        start: StartPoint,
        *,
        serving: Release | None = None,
        rerun: bool = False,
        per_clone_values: tuple[str, ...] = (),
    ) -> Planned:
        """Decide which steps run, and reserve the memory. The machine is not touched yet."""
        check_data(start, commit.project, self.owner.name)
        if isinstance(start.source, Base):
            self.deploy_inputs.record(self.owner, start.source.holds)
        plan = plan_deploy(
            commit,
            variables.values,
            start.release,
            rerun=rerun,
            per_clone_values=per_clone_values,
            secret_versions=variables.versions,
        )
        if variables.dump and plan.runs(SEED):
            variables.dump.check_masked()
        self.store.deploys.update(
            self.record.id,
            rewind=start.rewind,
            base=start.source.release.sha if isinstance(start.source, Base) else None,
            migrates=plan.migrates,
            risks=read_risks(self.mirrors[self.owner.origin], commit, serving, self.limits),
            ignored=commit.ignored,
        )
        runtime = self._runtime(start, plan)
        self.boundary.check(self.owner, lambda: runtime)
        self.boundary.check_needs(self.owner, plan.project, runtime)
        releases = filter(None, (serving, plan.previous, plan.release))
        memory = max(each.project.machine.memory for each in releases)
        if spare := self.spares.find(start.snapshot_id, self.owner.keys):
            self.machines.memory.note(spare.id, 0)  # from here on it counts as the owner's
        self.machines.reserve_memory(Instance.of(self.owner), memory, self.deadline)
        keys: dict[str, str] = {}
        # Without memory, a step snapshot would lack the daemons that later steps may rely on.
        if not (serving or isinstance(start.source, Checkpoint)) and has(runtime, "saved memory"):
            made_from = (
                self.owner.origin,
                start.snapshot_id,
                self.deploy_inputs.gets_secrets(self.owner),
                variables.dump.guest_path if variables.dump else None,
            )
            keys = chain_keys(commit, plan, made_from, variables.versions)
        return Planned(start, plan, variables, runtime, keys, spare.id if spare else None)

    def roll_out(self, planned: Planned, stamp: Stamp) -> Succeeded:
        """Get a machine with the start point's data, run the steps, and wait for a healthy app."""
        machine, start, plan = Instance.of(self.owner), planned.start, planned.plan
        snapshots = StepSnapshots(self.store, self.backend, self.owner, planned.keys, self.log)
        with (
            planned.variables.addresses.explaining_failure(),
            self.machines.building(machine, plan.project) as step_network,
            self._withdrawn(planned.spare_id) as offered,
        ):
            if resumption := self._resume(planned, stamp, snapshots):
                launched, snapshot = resumption
                plan, resumed_from = resumed(plan, snapshot), snapshot.began_at
            else:
                launched, resumed_from = self._start_machine(planned, stamp, offered), None
            resized = self._resize(launched.machine.shape, plan.project.machine.shape)
            spare = offered if launched.was_spare and not resized else None
            if offered and not spare:
                offered.close()
            self.firewall.apply(machine.id, forget=True)
            release = self.guests.roll_out(
                machine,
                plan,
                self.progress,
                self.deadline,
                step_network=step_network,
                dump=planned.variables.dump,
                snapshots=snapshots,
                session=spare.session if spare else None,
            )
        self.deadline.check()
        base = start.source if isinstance(start.source, Base) else None
        return Succeeded(
            release=release,
            runtime=launched.machine.runtime,
            base=base,
            resumed_from=resumed_from,
            checkpoint=start.source if isinstance(start.source, Checkpoint) else None,
            holds=planned.variables.holdings.union(base.holds if base else ()),
        )

    @contextmanager
    def _withdrawn(self, spare_id: str | None) -> Iterator[Spare | None]:
        """Yield the spare if it is still on offer, and close it afterwards."""
        spare = self.spares.withdraw(spare_id) if spare_id else None
        try:
            yield spare
        finally:
            if spare:
                spare.close()

    def _runtime(self, start: StartPoint, plan: Plan) -> RuntimeName:
        """Return the runtime that the deploy will run on. Data keeps the one that it has."""
        if isinstance(start.source, Release) and (own := self.backend.machine(self.owner.id)):
            return own.runtime
        if start.snapshot_id:
            return self.boundary.runtime_for(start.snapshot_id)
        return self.boundary.runtime_for_new(self.owner, plan.project)

    def _resume(
        self, planned: Planned, stamp: Stamp, snapshots: StepSnapshots
    ) -> tuple[Launched, StepSnapshot] | None:
        """Start from the best snapshot that an earlier attempt has left, if there is one."""
        snapshot = snapshots.find(lambda id: self.boundary.runtime_for(id) == planned.runtime)
        if snapshot is None:
            return None
        snapshots.resume_from(snapshot)
        try:
            with self.progress.step(f"resume after {snapshot.step}"):
                launched = self._launch(planned, snapshot.id, stamp)
                if launched.booted:
                    # The steps' daemons were lost with the memory, as was all that had not reached
                    # the disk.
                    raise DeployFailed("The snapshot's memory could not be loaded.")
        except (Unavailable, NoRoom):
            raise
        except PreviewerError as error:
            snapshots.discard(error.message)
            return None
        return launched, snapshot

    def _start_machine(self, planned: Planned, stamp: Stamp, spare: Spare | None) -> Launched:
        if rewind := planned.start.rewind:
            paths = ", ".join(rewind.paths[:10])
            self.log.say(f"Applied migrations were edited, renamed or removed: {paths}")
        match planned.start.source:
            case Release():
                return self._continue(planned)
            case Checkpoint(id=id, name=name):
                with self.progress.step(f"{'rewind to' if rewind else 'load'} {name}"):
                    return self._launch(planned, id)
            case Base(id=id, release=release):
                with self.progress.step(f"clone the base {release.sha[:7]}"):
                    return self._launch(planned, id, stamp, spare)
            case Start(snapshot_id=id):
                with self.progress.step("create the machine"):
                    return self._launch(planned, id, stamp)
            case None:
                with self.progress.step("create the machine"):
                    shape = planned.plan.project.machine.shape
                    template = self.backend.template(shape, self._log_image_build, planned.runtime)
                    return self._launch(planned, template.id, stamp)

    def _continue(self, planned: Planned) -> Launched:
        """Go on with the owner's machine, unless that has crashed since its rollback snapshot.

        Only the snapshot then has its memory, so the deploy is rolled back and tried again.
        """
        launched = self._launch(planned, None)
        was_stopped = launched.lost_memory and not launched.load_error
        if was_stopped and not self.backend.snapshot(self.record.id).memory_lost:
            raise Stopped("The machine stopped unexpectedly.")
        return launched

    def _launch(
        self,
        planned: Planned,
        snapshot_id: str | None,
        clone_stamp: Stamp | None = None,
        spare: Spare | None = None,
    ) -> Launched:
        """Start the machine.

        A clone replaces a machine whose data is saved, or that never served.
        """
        launch = Launch(
            machine=Instance.of(self.owner),
            project=planned.plan.project,
            snapshot_id=snapshot_id,
            clone=clone_stamp is not None,
            stamp=clone_stamp or Stamp(),
            spare=spare.id if spare else None,
            on_memory_lost=lambda why: self.log.say(f"The machine started from its disk. {why}"),
        )
        return self.machines.start(launch, self.deadline)

    def _resize(self, present: Shape, wanted: Shape) -> bool:
        """Boot the machine with the wanted shape if it has another, and return whether it had."""
        wanted = wanted.model_copy(update={"disk": max(wanted.disk, present.disk)})
        if wanted != present:
            with self.progress.step("resize the machine"):
                self.machines.resize(self.owner.id, wanted)
        return wanted != present

    def _log_image_build(self, line: str) -> None:
        self.deadline.check()
        self.log.output(f"{line}\n".encode() if line else b"")
