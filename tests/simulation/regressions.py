"""Faults that releases have had, put back one at a time, to show that the simulation can fail."""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

from previewer.common.errors import NotFound, PreviewerError
from previewer.server import policy
from previewer.server.checks import status as check_status
from previewer.server.checks import verdict
from previewer.server.deploy import deployer
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.forges.writer import Check
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.machines import Machines
from previewer.server.machines.slots import BuildSlots
from previewer.server.model import Fate, Preview, is_scratch, split_pull_request_id
from previewer.server.previews import checkpoints, closing, spec
from previewer.server.previews.commands import CommandRunner
from previewer.server.previews.forecasts import Forecasts
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.retries import Retries
from previewer.server.previews.shelving import Shelving
from previewer.server.previews.sweep import Sweep
from previewer.server.pulls.intake import Intake
from previewer.server.source import commit
from previewer.server.web.access import Access


def delete_unknown_machines():
    return patch.object(
        Sweep, "_handle_stray", lambda self, machine: self.machines.remove(machine.id)
    )


def retry_for_ever():
    fail = Retries.fail

    def never_give_up(self, id, action, *, hopeless):
        if action.name != "ROLL_BACK":
            return fail(self, id, action, hopeless=hopeless)
        self.clear(id, action)
        return fail(self, id, action, hopeless=False)

    return patch.object(Retries, "fail", never_give_up)


def let_own_errors_escape():
    explain = deployer.explain

    def escape(error):
        if isinstance(error, OSError):
            raise error
        return explain(error)

    return patch.object(deployer, "explain", escape)


def settle_pushes_at_a_restore():
    restore = CommandRunner._restore

    def overriding(self, preview, machine, command, target):
        command = command.model_copy(update={"generation": preview.spec.generation})
        restore(self, preview, machine, command, target)

    return patch.object(CommandRunner, "_restore", overriding)


def open_the_network_without_a_release():
    allowed = Firewall.allowed

    def lax(self, owner):
        unknown = isinstance(owner, Preview) and not (
            owner.status.release or owner.id in self._incoming
        )
        if unknown and not owner.isolated and owner.egress_override is None:
            return policy.PUBLIC
        return allowed(self, owner)

    return patch.object(Firewall, "allowed", lax)


def believe_payloads():
    return patch.object(policy, "merge_visibility", lambda known, told, live: told)


def freeze_rules_into_releases():
    allowed_hosts = policy.allowed_hosts

    def frozen(owner, project, rules, *, dump):
        release = owner.status.release if isinstance(owner, Preview) else None
        if owner.isolated and owner.egress_override is None and release:
            return release.project.egress.allow or ()
        return allowed_hosts(owner, project, rules, dump=dump)

    return patch.object(policy, "allowed_hosts", frozen)


def remove_on_close():
    return patch.object(
        closing, "close", lambda previews, preview: previews.want(preview.id, spec.removed)
    )


def expire_without_a_checkpoint():
    return patch.object(Shelving, "_save_disk", lambda self, id: None)


def count_outages_as_idleness():
    return patch.object(PreviewRecords, "put_off_expiry", lambda self, preview, outage: preview)


def keep_the_newest_ten():
    return patch.object(
        checkpoints, "expendable", lambda saved, serving: [c for c in saved if c.is_automatic][:-10]
    )


def judge_what_is_served():
    of_head = verdict._of_head

    def by_headline(status):
        serving = status.summary.serving
        if status.summary.headline == "restored" and serving.sha != status.head.head_sha:
            return Check("skipped", "Skipped: the preview was restored to another commit")
        return of_head(status)

    return patch.object(verdict, "_of_head", by_headline)


def say_that_data_stays():
    of = Forecasts.of

    def unplanned(self, preview, kind, name=None):
        fate = of(self, preview, kind, name)
        return Fate(data="kept") if fate.data == "rewound" else fate

    return patch.object(Forecasts, "of", unplanned)


def remove_on_404():
    sync = Intake.sync

    def credulous(self, id):
        repository_id, number = split_pull_request_id(id)
        try:
            self.reader.pull_request(self.store.repositories.get(repository_id), number)
        except NotFound:
            if preview := self.lookup.of_pull_request(id):
                self.previews.want(preview.id, spec.removed)
        except PreviewerError:
            pass
        sync(self, id)

    return patch.object(Intake, "sync", credulous)


def _overlooking(*holdings):
    privacy = policy.privacy

    def lax(owner, rules, due, *, on_loopback):
        owner = owner.model_copy(update={"holds": owner.holds.difference(holdings)})
        return privacy(owner, rules, due.difference(holdings), on_loopback=on_loopback)

    return patch.object(policy, "privacy", lax)


def show_secrets_to_all():
    return _overlooking("secrets", "own_secrets")


def show_the_dump_to_all():
    return _overlooking("dump")


def let_the_dump_reach_everyone():
    return patch.object(Firewall, "_has_dump", lambda self, owner: False)


def post_private_logs():
    privacy_of = check_status.privacy_of

    def telling(settings, store, owner):
        privacy = privacy_of(settings, store, owner)
        by_access = privacy.reason in ("default_branch", "commit")
        return replace(privacy, withheld=None) if by_access else privacy

    return patch.object(check_status, "privacy_of", telling)


def let_readers_read_private_logs():
    async def only_read(self, owner):
        await self.require("read", owner)

    async def always(self, owner):
        return True

    return patch.multiple(Access, require_visit=only_read, sees_details=always)


def open_what_has_no_repository():
    privacy = policy.privacy

    def lax(*args, **kwargs):
        found = privacy(*args, **kwargs)
        return policy.Privacy() if found.reason == "no_repository" else found

    return patch.object(policy, "privacy", lax)


def drop_an_isolated_commits_access():
    def confine(own, default):
        options = own.preview.model_copy(update={"access": None})
        return policy.confine(own.model_copy(update={"preview": options}), default)

    return patch.object(commit, "confine", confine)


def let_scratch_machines_pose_as_previews():
    grant_variables = DeployInputs.grant_variables

    def without_own_secrets(self, owner, sha, project):
        granted = grant_variables(self, owner, sha, project)
        if self.store.deploys.count(owner_id=owner.id, status="running"):
            return granted
        return self.variables(owner.model_copy(update={"id": "scratch"}), sha, project)

    return patch.object(DeployInputs, "grant_variables", without_own_secrets)


def build_views_without_a_slot():
    request_slot = Machines.request_slot

    def lax(self, machine, *, background=False):
        is_view = is_scratch(machine.id) and not background
        return is_view or request_slot(self, machine, background=background)

    stack = ExitStack()
    stack.enter_context(patch.object(Machines, "request_slot", lax))
    stack.enter_context(patch.object(BuildSlots, "is_held_by", lambda self, id: True))
    return stack


# Each fault, and the invariant that it breaks.
_FAULTS = {
    delete_unknown_machines: 1,
    retry_for_ever: 5,
    let_own_errors_escape: 5,
    settle_pushes_at_a_restore: 4,
    open_the_network_without_a_release: 2,
    believe_payloads: 2,
    freeze_rules_into_releases: 2,
    remove_on_close: 1,
    expire_without_a_checkpoint: 1,
    count_outages_as_idleness: 1,
    keep_the_newest_ten: 1,
    judge_what_is_served: 4,
    say_that_data_stays: 9,
    remove_on_404: 1,
    show_secrets_to_all: 10,
    show_the_dump_to_all: 10,
    let_the_dump_reach_everyone: 10,
    post_private_logs: 10,
    let_readers_read_private_logs: 10,
    open_what_has_no_repository: 10,
    drop_an_isolated_commits_access: 10,
    let_scratch_machines_pose_as_previews: 8,
    build_views_without_a_slot: 11,
}
REGRESSIONS = {each.__name__.replace("_", "-"): each for each in _FAULTS}
INVARIANT_OF = {name: _FAULTS[each] for name, each in REGRESSIONS.items()}
