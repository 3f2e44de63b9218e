"""Which hosts a preview may reach."""

import asyncio
from collections.abc import Sequence

from typing_extensions import TypedDict

from previewer import policy
from previewer.auth.callers import Caller
from previewer.auth.limited import Limited
from previewer.config import values
from previewer.deploy.blocked import blocked_hosts
from previewer.deploy.provisions import Provisions
from previewer.machines.backend import Backend
from previewer.machines.firewall import Firewall
from previewer.model import Preview
from previewer.previews import spec
from previewer.previews.service import PreviewService
from previewer.store import Store
from previewer.web import inputs
from previewer.web.access import Access, ReadableOwner, WritableOwner
from previewer.web.inputs import Body
from previewer.web.routing import Routes
from previewer.web.slow_work import SlowWork

routes = Routes()


class NewHosts(inputs.Input):
    allow: values.Hosts | None


class EgressView(TypedDict):
    allow: Sequence[str]
    during_steps: list[str]
    for_secrets: Sequence[str]
    overridden: bool
    blocked: Sequence[str]


def _show(
    id: str, store: Store, backend: Backend, firewall: Firewall, provisions: Provisions
) -> EgressView:
    machine, owner = backend.machine(id), store.owner(id)
    always = firewall.allowed(owner)
    return EgressView(
        allow=always,
        during_steps=sorted(set(firewall.allowed_in_steps(owner)) - set(always)),
        for_secrets=firewall.allowed_for_secrets(owner),
        overridden=owner.egress_override is not None,
        blocked=blocked_hosts(owner, machine, provisions),
    )


def _reach(preview: Preview, firewall: Firewall) -> tuple[str, ...]:
    return (*firewall.allowed(preview), *firewall.allowed_for_secrets(preview))


@routes.get("/previews/{preview}/egress")
async def get_egress(
    preview: ReadableOwner,
    caller: Caller,
    store: Store,
    backend: Backend,
    firewall: Firewall,
    provisions: Provisions,
    slow: SlowWork,
) -> EgressView:
    """Show what a preview may reach."""
    return await slow.node.run(caller.name, _show, preview.id, store, backend, firewall, provisions)


@routes.put("/previews/{preview}/egress")
async def set_egress(
    preview: WritableOwner,
    asked: Body[NewHosts],
    access: Access,
    service: PreviewService,
    store: Store,
    backend: Backend,
    firewall: Firewall,
    provisions: Provisions,
    slow: SlowWork,
) -> EgressView:
    """Change what a preview may reach.

    If `allow` is null, the preview follows its `previewer.toml` again.
    """
    name = access.caller.name
    if isinstance(caller := access.caller, Limited) and isinstance(preview, Preview):
        # The file can change afterwards, as by a restore.
        caller.check_egress(policy.PUBLIC if asked.allow is None else ())
        changed = preview.model_copy(update={"spec": spec.egress_set(preview.spec, asked.allow)})
        before = await asyncio.to_thread(_reach, preview, firewall)
        after = await asyncio.to_thread(_reach, changed, firewall)
        caller.check_egress(after, before)
    hosts = "as the file says" if asked.allow is None else " ".join(asked.allow) or "none"
    await access.audit("egress", preview.name, hosts)
    await slow.node.run(name, service.set_egress, preview, asked.allow)
    return await slow.node.run(name, _show, preview.id, store, backend, firewall, provisions)
