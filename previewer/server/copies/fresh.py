"""Fresh seed data: the preview's commit, deployed in a copy as a reset would deploy it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from previewer.common.config.project import MIGRATE, SEED
from previewer.common.config.settings import Settings
from previewer.server.bases.catalog import Bases
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.plan import plan_deploy
from previewer.server.deploy.progress import Progress
from previewer.server.deploy.start_point import base_for_reset
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.launch import Instance, Launch
from previewer.server.machines.machines import Machines
from previewer.server.model import Release
from previewer.server.runloop.deadline import Deadline


@dataclass(frozen=True, kw_only=True)
class FreshData:
    settings: Settings
    firewall: Firewall
    backend: Backend
    machines: Machines
    boundary: Boundary
    bases: Bases
    guests: Guests
    deploy_inputs: DeployInputs

    def deploy(self, machine: Instance, sha: str, deadline: Deadline) -> Release:
        """Start the machine from a base or a new image, and deploy the commit on it."""
        owner, inputs = machine.owner, self.deploy_inputs
        allowed = self.settings.limits.build_time
        deadline = deadline.within(allowed, "Its deploy", "Have limits.build_time raised.")
        log = inputs.unsaved_log(owner)
        commit = inputs.commit(owner, sha, log)
        project = commit.project
        runtime = self.boundary.runtime_for_new(owner, project)
        self.boundary.check_needs(owner, project, runtime)
        granted = inputs.grant_variables(owner, sha, project)
        base = base_for_reset(commit, lambda: self.bases.find(owner, commit, granted.values))
        held = base.release if base else None
        plan = plan_deploy(commit, granted.values, held, secret_versions=granted.versions)
        if granted.dump and any(each.name == SEED and not each.skip for each in plan.steps):
            granted.dump.check_masked()
        shape = project.machine.shape
        if base:
            inputs.record(owner, base.holds)
            size = max(shape.memory, base.release.project.machine.memory)
            self.machines.reserve_memory(machine, size, deadline)
        start = base or self.backend.template(shape, lambda _: deadline.check(), runtime)
        launch = Launch(machine=machine, project=project, snapshot_id=start.id, clone=True)
        present = self.machines.start(launch, deadline).machine.shape
        shape = shape.model_copy(update={"disk": max(shape.disk, present.disk)})
        # The preview's own values may name a database outside the machine, which is no copy.
        offline = (MIGRATE, SEED) if inputs.has_own_values(owner) else ()
        with self.machines.building(machine, project) as usual:

            def network(step: str) -> AbstractContextManager[None]:
                return self.firewall.offline(machine.id) if step in offline else usual(step)

            if shape != present:
                self.machines.resize(machine.id, shape)
            progress = Progress(log, lambda steps: None)
            release = self.guests.roll_out(
                machine, plan, progress, deadline, step_network=network, dump=granted.dump
            )
        domain = self.settings.domain(owner.isolated)
        return release.model_copy(update={"env": owner.env, "domain": domain})
