"""Saying what a command would do to a preview's data, without doing it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from previewer.common.config.settings import Settings
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.start_point import choose_start_point
from previewer.server.machines.backend import Backend
from previewer.server.model import DEPLOYING_COMMANDS, Fate, Phase, Preview
from previewer.server.previews import checkpoints, fates
from previewer.server.previews.freezing import stamped_release
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.validation import check_command
from previewer.server.source.commit import Commit, read_commit
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store

Foreseeable = Literal["redeploy", "reset", "restore", "remove"]


@dataclass(frozen=True, kw_only=True)
class Forecasts:
    store: Store
    previews: PreviewRecords
    lookup: PreviewLookup
    settings: Settings
    backend: Backend
    mirrors: GitMirrors
    deploy_inputs: DeployInputs

    def of_reference(self, reference: str, kind: Foreseeable, name: str | None = None) -> Fate:
        """Forecast a command on a preview, or on a pull request that has none, by reference."""
        if kind in DEPLOYING_COMMANDS and self.lookup.dismissed(reference):
            return Fate(data="new")
        return self.of(self.lookup.find(reference), kind, name)

    def of(self, preview: Preview, kind: Foreseeable, name: str | None = None) -> Fate:
        """Forecast a command, or raise the error that would refuse it. This may run git."""
        store, name = self.store, (name or "").strip().lower()
        saved = store.checkpoints.all(preview_id=preview.id)
        if kind == "remove":
            return fates.of_removal(len(saved))
        check_command(store, self.previews, preview, kind, name)
        if preview.status.unavailable_since and self.settings.fleet:
            # Only a reset gets this far, and it gives the node up.
            return Fate(data="replaced" if preview.held else "new")
        preview = self._thawed(preview) if preview.status.phase is Phase.FROZEN else preview
        free_name = partial(checkpoints.free_name, store, preview.id)
        if kind == "restore":
            fate = fates.of_restore(preview, checkpoints.find(store, preview, name), free_name)
        else:
            commit, reset = self._commit(preview), kind == "reset"
            # A base and a new image both give a newly seeded database.
            start = choose_start_point(preview, commit, saved, lambda: None, reset=reset)
            fate = fates.of_deploy(preview, commit, start, free_name, reset=reset)
        checkpoints.check_room(store, preview, fate, self.settings.limits)
        return fate

    def _commit(self, preview: Preview) -> Commit:
        assert preview.spec.sha
        sha, limits = preview.spec.sha, self.settings.limits
        commit = read_commit(self.mirrors[preview.origin], sha, limits, isolated=preview.isolated)
        # Migrations may lie in submodules, which are slow to read.
        return self.deploy_inputs.commit(preview, sha) if ".gitmodules" in commit.files else commit

    def _thawed(self, preview: Preview) -> Preview:
        """Return the preview as `Freezing.thaw` would leave it."""
        machine, spec = self.backend.machine(preview.id), preview.spec
        release = None
        if machine and (sha := machine.stamp.sha):
            release = stamped_release(preview, sha, self.mirrors, self.settings.limits)
            spec = spec if preview.follows_head else replace(spec, sha=sha)
        status = replace(preview.status, release=release, fallback=None, fallback_release=None)
        return preview.model_copy(update={"spec": spec, "status": status})
