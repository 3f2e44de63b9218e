"""Restarting an app's processes outside a deploy."""

from dataclasses import dataclass

from previewer.common.config.settings import Settings
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.plan import plan_restart
from previewer.server.machines.launch import Instance
from previewer.server.model import ORPHAN_ORIGIN, Preview, Release
from previewer.server.runloop.deadline import Deadline


@dataclass(frozen=True, kw_only=True)
class AppProcesses:
    settings: Settings
    guests: Guests
    deploy_inputs: DeployInputs

    def restart(
        self, machine: Instance, release: Release, deadline: Deadline, only: str | None = None
    ) -> None:
        """Start all processes anew, or one, with their owner's present variables."""
        variables = self.deploy_inputs.grant_variables(machine.owner, release.sha, release.project)
        plan = plan_restart(release, variables.values, only)
        with variables.addresses.explaining_failure():
            self.guests.restart(
                machine, plan, self.deploy_inputs.unsaved_log(machine.owner), deadline
            )

    def has_moved(self, preview: Preview, release: Release) -> bool:
        """Whether isolated_domain has changed the preview's URLs since its processes started."""
        follows = preview.isolated and preview.origin != ORPHAN_ORIGIN
        return follows and release.domain not in (None, self.settings.domain(preview.isolated))
