"""Fresh seed data: the preview's commit, deployed in a copy as a reset would deploy it."""

from dataclasses import dataclass

from previewer.common.config.settings import Settings
from previewer.server.bases.scratch_deploys import ScratchDeploys
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.progress import Progress
from previewer.server.machines.launch import Instance
from previewer.server.model import Release
from previewer.server.runloop.deadline import Deadline


@dataclass(frozen=True, kw_only=True)
class FreshData:
    settings: Settings
    deploys: ScratchDeploys
    deploy_inputs: DeployInputs

    def deploy(self, machine: Instance, sha: str, deadline: Deadline) -> Release:
        """Start the machine from a base or a new image, and deploy the commit on it."""
        owner, inputs = machine.owner, self.deploy_inputs
        allowed = self.settings.limits.build_time
        deadline = deadline.within(allowed, "Its deploy", "Have limits.build_time raised.")
        log = inputs.unsaved_log(owner)
        commit = inputs.commit(owner, sha, log)
        held = self.deploys.start(
            machine, commit, commit.project, deadline, as_reset=True, serves=True
        )
        offline = inputs.offline_steps(owner, commit)
        progress = Progress(log, lambda steps: None)
        release = self.deploys.deploy(machine, commit, held, progress, deadline, offline=offline)
        domain = self.settings.domain(owner.isolated)
        return release.model_copy(update={"env": owner.env, "domain": domain})
