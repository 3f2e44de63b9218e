"""Deploying commits on a scratch machine, which starts from a base as a new preview would."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from previewer.common.config.project import SEED, Project
from previewer.server.bases.catalog import Bases
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.plan import plan_deploy
from previewer.server.deploy.progress import Progress
from previewer.server.deploy.start_point import base_for_reset
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.launch import Instance, Launch
from previewer.server.machines.machines import Machines
from previewer.server.model import Release, Workload
from previewer.server.runloop.deadline import Deadline
from previewer.server.source.commit import Commit


@dataclass(frozen=True, kw_only=True)
class ScratchDeploys:
    backend: Backend
    machines: Machines
    boundary: Boundary
    bases: Bases
    guests: Guests
    deploy_inputs: DeployInputs

    def can_follow(self, owner: Workload, first: Commit, then: Project) -> bool:
        """Whether a machine that was made for one commit could run the project, on its data."""
        runtimes = {self.boundary.runtime_for_new(owner, each) for each in (first.project, then)}
        return (
            len(runtimes) == 1
            and first.project.machine.image == then.machine.image
            and not Release(sha=first.sha, project=first.project).strands_data(then)
        )

    def start(
        self,
        machine: Instance,
        commit: Commit,
        then: Project,
        deadline: Deadline,
        *,
        as_reset: bool = False,
        serves: bool = False,
    ) -> Release | None:
        """Start the machine from the commit's best base, or a new image. Return what it holds.

        It gets the memory for the project that is to follow, too. `as_reset` takes no base
        whose seed data the commit may have changed.
        """
        owner, project = machine.owner, commit.project
        runtime = self.boundary.runtime_for_new(owner, project)
        self.boundary.check_needs(owner, then, runtime)
        variables = self.deploy_inputs.variables(owner, commit.sha, project)
        find_base = partial(self.bases.find, owner, commit, variables.values)
        base = base_for_reset(commit, find_base) if as_reset else find_base()
        projects = (project, then, *([base.release.project] if base else []))
        size = max(each.machine.memory for each in projects)
        self.machines.reserve_memory(machine, size, deadline)
        if base:
            self.deploy_inputs.record(owner, base.holds)
            snapshot_id = base.id
        else:
            shape = project.machine.shape
            snapshot_id = self.backend.template(shape, lambda _: deadline.check(), runtime).id
        launch = Launch(
            machine=machine, project=project, snapshot_id=snapshot_id, clone=True, serves=serves
        )
        self.machines.start(launch, deadline)
        return base.release if base else None

    def deploy(
        self,
        machine: Instance,
        commit: Commit,
        held: Release | None,
        progress: Progress,
        deadline: Deadline,
        *,
        offline: Collection[str],
    ) -> Release:
        """Take the machine from the release that it holds to the commit.

        The steps in `offline` get no network.
        """
        deadline.check()
        granted = self.deploy_inputs.grant_variables(machine.owner, commit.sha, commit.project)
        plan = plan_deploy(commit, granted.values, held, secret_versions=granted.versions)
        if granted.dump and plan.runs(SEED):
            granted.dump.check_masked()
        with self.machines.building(machine, plan.project) as usual:

            def network(step: str) -> AbstractContextManager[None]:
                return (
                    self.machines.firewall.offline(machine.id) if step in offline else usual(step)
                )

            if seen := self.backend.machine(machine.id):
                shape = plan.project.machine.shape
                shape = shape.model_copy(update={"disk": max(shape.disk, seen.shape.disk)})
                if shape != seen.shape:
                    self.machines.resize(machine.id, shape)
            return self.guests.roll_out(
                machine, plan, progress, deadline, step_network=network, dump=granted.dump
            )
