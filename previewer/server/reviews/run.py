"""One review: a tour of the base, of the commit on the base's data, and of the base again.

One machine is each side in turn, from one snapshot. That takes less memory than two, and it puts
the commit's tour between the base's two, so that whatever follows the clock differs between those.
Only a page that differs at first sight is seen a second time on each side.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from previewer.common.config.project import MIGRATE, SEED
from previewer.common.config.units import format_size
from previewer.common.errors import Conflict, PreviewerError, explain
from previewer.server.bases.scratch_deploys import ScratchDeploys
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.logs import Log
from previewer.server.deploy.plan import seed_key
from previewer.server.deploy.processes import AppProcesses
from previewer.server.deploy.progress import Progress
from previewer.server.machines.backend import Backend, is_cached
from previewer.server.machines.launch import Instance, Launch
from previewer.server.machines.machines import Machines
from previewer.server.model import Release, Review, ReviewedPage
from previewer.server.reviews.pictures import Pictures
from previewer.server.reviews.sightings import Sightings
from previewer.server.runloop.deadline import Deadline, DeployFailed
from previewer.server.source.commit import Commit
from previewer.server.store import Store
from previewer.server.tours import browsers
from previewer.server.tours.browsers import Browsers
from previewer.server.tours.tour import Tour

# A database outside the machine is no throwaway copy.
_OFFLINE = (MIGRATE, SEED)
OTHER_DATA = "The commit has another seed or schema history, so each side had data of its own."


@dataclass(frozen=True)
class _Run:
    review: Review
    machine: Instance
    log: Log
    deadline: Deadline
    gaps: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Runner:
    store: Store
    backend: Backend
    machines: Machines
    deploys: ScratchDeploys
    processes: AppProcesses
    deploy_inputs: DeployInputs
    browsers: Browsers
    pictures: Pictures

    def run(
        self, review: Review, base_sha: str, machine: Instance, deadline: Deadline
    ) -> tuple[list[ReviewedPage], list[str]]:
        """Return each page's verdict, and what was not covered. The pictures are then stored."""
        owner = machine.owner
        run = _Run(review, machine, self.deploy_inputs.unsaved_log(owner), deadline)
        base, commit = (
            self.deploy_inputs.commit(owner, e, run.log) for e in (base_sha, review.sha)
        )
        size = max(each.project.machine.memory for each in (base, commit))
        if not self.machines.memory.could_hold(size + browsers.MEMORY):
            raise Conflict(
                f"The app's {format_size(size)} and the browser's {format_size(browsers.MEMORY)} "
                "are more than all awake machines may have.",
                "Lower machine.memory, or ask the operator to raise limits.awake_memory.",
            )
        self.machines.reserve_memory(machine, size, deadline)
        with self.browsers.open(owner, deadline) as browser, self.pictures.album(review) as album:
            tour = partial(
                Tour,
                browser=browser,
                app=machine,
                guide=commit.project,
                commits=[base.sha, commit.sha],
                save=album.save_capture,
            )
            with _blaming("The default branch", run):
                before = self._deploy_base(run, base, commit)
            sightings = Sightings(self.deploy_inputs.redactor(owner), deadline.check)
            sightings.explore(tour(release=before))
            with _blaming("The commit", run):
                after = self._deploy_commit(run, base, before, commit)
            sightings.compare(tour(release=after))
            if sightings.has_suspects:
                with _blaming("The default branch", run):
                    # New processes have other random state and start times, as the commit's had.
                    if not self._load(run, before):
                        self.processes.restart(machine, before, deadline)
                sightings.confirm(tour(release=before))
            pages = sightings.judge(album)
            return pages, [*run.gaps, *sightings.gaps]

    def _deploy_base(self, run: _Run, base: Commit, commit: Commit) -> Release:
        """Leave the machine with the base running, and with a snapshot of that."""
        review, machine = run.review, run.machine
        if review.before and is_cached(self.backend, review.id):
            # An earlier run gave way after it had got this far.
            self._load(run, review.before)
            return review.before
        release = self._deploy(
            run, base, self.deploys.start(machine, base, commit.project, run.deadline)
        )
        self.store.reviews.update_each([review.id], before=release)
        self.backend.capture(machine.id, review.id, warm=True)
        return release

    def _deploy_commit(self, run: _Run, base: Commit, before: Release, commit: Commit) -> Release:
        fits = self.deploys.can_follow(run.machine.owner, base, commit.project)
        variables = self.deploy_inputs.variables(run.machine.owner, commit.sha, commit.project)
        seed = seed_key(commit, variables.values)
        if fits and before.step_keys.get(SEED, seed) == seed and not commit.lacks(before):
            self._load(run, before)
            return self._deploy(run, commit, before)
        run.gaps.append(OTHER_DATA)
        return self._deploy(
            run, commit, self.deploys.start(run.machine, commit, commit.project, run.deadline)
        )

    def _deploy(self, run: _Run, commit: Commit, held: Release | None) -> Release:
        progress = Progress(run.log, lambda steps: None)
        return self.deploys.deploy(
            run.machine, commit, held, progress, run.deadline, offline=_OFFLINE
        )

    def _load(self, run: _Run, before: Release) -> bool:
        """Put the machine back to the base that no tour has touched. Return whether it booted."""
        launch = Launch(
            machine=run.machine,
            project=before.project,
            snapshot_id=run.review.id,
            wait_for="app",
            serves=False,
        )
        launched = self.machines.start(launch, run.deadline)
        if launched.problem:
            raise launched.problem
        return launched.booted


@contextmanager
def _blaming(side: str, run: _Run) -> Iterator[None]:
    try:
        yield
    except DeployFailed as failure:
        run.deadline.check()
        raise PreviewerError(
            f"{side} did not start on a throwaway machine, where `migrate`, `seed` and the "
            f"processes have no network. {explain(failure)}"
        ) from None
