"""The hosts that a machine asked for and was refused."""

from previewer.deploy.provisions import Provisions
from previewer.model import Builder, Preview
from previewer.protocol import Machine

MAX_BLOCKED = 20


def blocked_hosts(
    owner: Preview | Builder, machine: Machine | None, provisions: Provisions
) -> tuple[str, ...]:
    known = owner.status.blocked if isinstance(owner, Preview) else owner.blocked
    new = [host for host in (machine.blocked if machine else ()) if host not in known]
    if not new or len(known) >= MAX_BLOCKED:
        return known
    redactor = provisions.redactor(owner)
    return (*known, *(host for host in new if not redactor.reveals(host)))[:MAX_BLOCKED]
