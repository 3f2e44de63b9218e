"""Faults that release 0.1 had, put back one at a time, to show that the simulation can fail."""

from unittest.mock import patch

from previewer import policy
from previewer.deploy import transaction
from previewer.machines.firewall import Firewall
from previewer.model import Preview
from previewer.previews.commands import Commands
from previewer.previews.retries import Retries
from previewer.previews.sweep import Sweep


def delete_unknown_machines():
    return patch.object(Sweep, "_tend_stray", lambda self, machine: self.backend.remove(machine.id))


def retry_for_ever():
    fail = Retries.fail

    def never_give_up(self, id, action, *, hopeless):
        if action.name != "ROLL_BACK":
            return fail(self, id, action, hopeless=hopeless)
        self.clear(id, action)
        return fail(self, id, action, hopeless=False)

    return patch.object(Retries, "fail", never_give_up)


def let_own_errors_escape():
    explain = transaction.explain

    def escape(error):
        if isinstance(error, OSError):
            raise error
        return explain(error)

    return patch.object(transaction, "explain", escape)


def settle_pushes_at_a_restore():
    restore = Commands._restore

    def overriding(self, preview, machine, command, target):
        command = command.model_copy(update={"generation": preview.spec.generation})
        restore(self, preview, machine, command, target)

    return patch.object(Commands, "_restore", overriding)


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

    def frozen(owner, project, rules):
        release = owner.status.release if isinstance(owner, Preview) else None
        if owner.isolated and owner.egress_override is None and release:
            return release.project.egress.allow or ()
        return allowed_hosts(owner, project, rules)

    return patch.object(policy, "allowed_hosts", frozen)


REGRESSIONS = {
    "A1": delete_unknown_machines,
    "A2": retry_for_ever,
    "A4": let_own_errors_escape,
    "A5": settle_pushes_at_a_restore,
    "B2": open_the_network_without_a_release,
    "B3": believe_payloads,
    "B5": freeze_rules_into_releases,
}
