"""The commit from before a migration, on the data from after it. Production runs so for a while."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

from previewer.common.config.project import MAIL, MIGRATE, SEED
from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError
from previewer.common.names import process_label
from previewer.server.comparisons.clone import Clone
from previewer.server.comparisons.old_pages import OldPages
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.plan import plan_deploy
from previewer.server.deploy.processes import AppProcesses
from previewer.server.deploy.progress import Progress
from previewer.server.deploy.rollout import START
from previewer.server.machines.machines import Machines
from previewer.server.model import BrokenPath, OldCode, Release, StepResult, Workload
from previewer.server.runloop.deadline import DeployFailed
from previewer.server.tours.browser import Browser
from previewer.server.tours.browsers import Browsers

log = logging.getLogger(__name__)

REQUEST_TIME = timedelta(seconds=20)
# The statuses with which an app asks for a login.
_REFUSALS = (401, 403)
# What the old commit's steps need may still be in the package managers' caches.
_OFFLINE = {"UV_OFFLINE": "1", "npm_config_offline": "true", "PIP_RETRIES": "0"}


def judge_paths(sha: str, before: Mapping[str, int], after: Mapping[str, int | None]) -> OldCode:
    """Return the result of a trial, from each path's status before and after the migration.

    A redirect or a refusal usually comes before any query, so it says nothing unless it breaks.
    """
    broken, working = [], 0
    for url, was in before.items():
        now = after[url]
        if now is None or now >= 500 or (now >= 400 and was < 400):
            broken.append(BrokenPath(url=url, before=was, after=now))
        elif was < 300 and now < 300:
            working += 1
    tried = working + len(broken)
    return OldCode(sha=sha, tried=tried, inconclusive=len(before) - tried, broken=tuple(broken))


def _answering(statuses: Mapping[str, int | None]) -> dict[str, int]:
    return {
        url: status
        for url, status in statuses.items()
        if status and (status < 400 or status in _REFUSALS)
    }


@dataclass(frozen=True, kw_only=True)
class OldCodeTrial:
    """The test of whether the old commit's pages still answer on the migrated data."""

    settings: Settings
    machines: Machines
    guests: Guests
    processes: AppProcesses
    deploy_inputs: DeployInputs
    browsers: Browsers

    def run(self, clone: Clone, recent: Iterable[tuple[str, str]]) -> OldCode:
        """Ask for the known paths with no login and, with `[review]`, tour the pages with each."""
        wants_tour = clone.comparison.after.project.review is not None
        if wants_tour:
            try:
                with self.browsers.open(clone.machine.owner, clone.deadline) as browser:
                    return self._run(clone, recent, browser)
            except PreviewerError as error:
                clone.deadline.check()
                reason = self.deploy_inputs.redactor(clone.machine.owner)(error.message)
                log.warning("the old code could not be toured", extra={"error": reason})
        return self._run(clone, recent, None).model_copy(update={"untoured": wants_tour})

    def _run(
        self, clone: Clone, recent: Iterable[tuple[str, str]], browser: Browser | None
    ) -> OldCode:
        old = clone.comparison.before
        assert old
        if not self._start_on_own_data(clone):
            return OldCode(sha=old.sha, error="It does not start even on its own data.")
        urls = self._urls(clone.machine.owner, old, recent)
        asked = _answering({url: self._status(clone, old, url) for url in urls})
        tour = browser and OldPages(browser, clone.machine, old, clone.comparison.after.project)
        toured = _answering(tour.explore()) if tour else {}
        if not (asked or toured):
            return OldCode(sha=old.sha, error="None of its paths answered on its own data.")

        clone.resume("after")
        if error := self._put_back(clone, old):
            return OldCode(sha=old.sha, error=error)
        after = tour.revisit() if tour else {}
        after |= {url: self._status(clone, old, url) for url in asked}
        # A call that its page no longer makes has not been tried.
        before = {url: status for url, status in (toured | asked).items() if url in after}
        failing = {each.url for each in judge_paths(old.sha, before, after).broken} - asked.keys()
        if tour and failing and self._start_on_own_data(clone):
            # A link with a session's token fails in any later session, on any schema.
            again = tour.revisit(failing)
            stale = {url for url in failing if again.get(url) != before[url]}
            before = {url: status for url, status in before.items() if url not in stale}
        return judge_paths(old.sha, before, after)

    def _start_on_own_data(self, clone: Clone) -> bool:
        old, is_running = clone.resume("before")
        try:
            if not is_running:
                self.processes.restart(clone.machine, old, clone.deadline)
        except DeployFailed:
            clone.deadline.check()
            return False
        return True

    def _urls(self, owner: Workload, old: Release, recent: Iterable[tuple[str, str]]) -> list[str]:
        settings, project = self.settings, old.project
        inbox = process_label(owner.name, project, MAIL) if project.captures_mail else None
        paths = [
            (process_label(owner.name, project, name), each.health or f"{each.path or ''}/")
            for name, each in project.processes.items()
            if each.port
        ]
        paths += [(owner.name, project.preview.open.partition("#")[0]), *recent]
        urls = (
            settings.preview_url(label, owner.isolated) + path
            for label, path in paths
            if label != inbox
        )
        return list(dict.fromkeys(urls))

    def _status(self, clone: Clone, old: Release, url: str) -> int | None:
        clone.deadline.check()
        patience = clone.deadline.within(REQUEST_TIME, "A request", "")
        return self.guests.status_of(clone.machine, old.project, url, patience)

    def _put_back(self, clone: Clone, old: Release) -> str | None:
        """Start the old code, and return the reason if that fails.

        An app that starts and is unhealthy counts as started.
        """
        owner, deadline = clone.machine.owner, clone.deadline
        log = self.deploy_inputs.unsaved_log(owner)
        commit = self.deploy_inputs.commit(owner, old.sha, log)
        variables = self.deploy_inputs.grant_variables(owner, old.sha, old.project).values
        plan = plan_deploy(commit, variables, clone.comparison.after)
        plan = replace(
            plan,
            variables=variables | _OFFLINE,
            steps=tuple(each for each in plan.steps if each.name not in (MIGRATE, SEED)),
            spared=frozenset(),
        )
        steps: list[tuple[StepResult, ...]] = [()]
        progress = Progress(log, steps.append)
        try:
            with self.machines.building(clone.machine, plan.project) as network:
                self.guests.roll_out(clone.machine, plan, progress, deadline, step_network=network)
        except DeployFailed:
            deadline.check()
            if (failed := steps[-1][-1].name) != START:
                return f"Its step `{failed}` fails with no network, on the migrated machine."
        return None
