"""Which hosts a machine may reach. `project` is that of the commit on it, or None if unknown."""

from collections.abc import Iterable

from previewer.common.config.project import MIGRATE, SEED, Project
from previewer.server.model import Workload
from previewer.server.policy.rules import Rules
from previewer.server.policy.trust import is_trusted

PUBLIC = ("*",)
_DATA_STEPS = frozenset((MIGRATE, SEED))


def allowed_hosts(
    owner: Workload, project: Project | None, rules: Rules, *, dump: bool
) -> tuple[str, ...]:
    """Return the hosts that the owner's processes may reach.

    With a `dump` the default is none, since the app could reach the customers in that data.
    """
    if owner.egress_override is not None:
        return owner.egress_override
    if not is_trusted(owner, rules):
        return (rules.project.egress.allow if rules.project else None) or ()
    if project is None:
        return ()
    if project.egress.allow is None:
        return () if dump else PUBLIC
    return project.egress.allow


def allowed_in_step(
    owner: Workload,
    project: Project | None,
    rules: Rules,
    package_hosts: Iterable[str],
    *,
    step: str | None,
    dump: bool,
) -> tuple[str, ...]:
    """Return the hosts that a step may reach. None means the most that any step may."""
    # A dump binds every step, wherever it stands. Even the first finds the rows on a later deploy
    # or in a clone of a base, and can leave a daemon that waits for them.
    always = allowed_hosts(owner, project, rules, dump=dump)
    if owner.egress_override is not None or always == PUBLIC or (dump and step in _DATA_STEPS):
        return always
    if is_trusted(owner, rules):
        return (*always, *package_hosts)
    if dump:
        # A copy of a bot's preview keeps its data when the default branch stops trusting bots.
        return (*always, *(each for each in package_hosts if each in rules.learned))
    if owner.provenance == "default_branch":
        # This is the team's own code, with no secrets. The hosts that it contacts become the
        # learned list.
        return PUBLIC
    return (*always, *rules.learned)


def is_within(entry: str, entries: Iterable[str]) -> bool:
    """Whether `entries` allow every host and port that `entry` would."""
    host, _, port = entry.partition(":")
    return any(
        own_port in ("", port)
        and (own == host or (own.startswith("*") and host.endswith(own.removeprefix("*"))))
        for own, _, own_port in (each.partition(":") for each in entries)
    )
