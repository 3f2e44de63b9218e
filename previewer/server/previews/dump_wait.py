"""Holding back a deploy that will seed, while its dump is being masked."""

from dataclasses import dataclass

from previewer.server.deploy.inputs import DeployInputs
from previewer.server.previews import transitions
from previewer.server.previews.decide import Situation, wants_deploy
from previewer.server.previews.records import PreviewRecords


@dataclass(frozen=True, kw_only=True)
class DumpWait:
    previews: PreviewRecords
    deploy_inputs: DeployInputs

    def note(self, situation: Situation) -> bool:
        """Return whether the preview's deploy must wait, and record how far the masking is."""
        preview, command = situation.preview, situation.next_command
        seeds = preview.held is None or (command is not None and command.kind == "reset")
        is_due = seeds and wants_deploy(situation)
        progress = self.deploy_inputs.masking_progress(preview) if is_due else None
        if progress != preview.status.masking:
            self.previews.record(preview.id, transitions.awaits_masking, progress)
        return progress is not None
