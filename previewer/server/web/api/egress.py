"""Which hosts a preview may reach."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from typing_extensions import TypedDict

from previewer.common.config import values
from previewer.server import policy
from previewer.server.auth.callers import Caller
from previewer.server.auth.limited import Limited
from previewer.server.deploy.blocked import blocked_hosts
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.machines.backend import Backend
from previewer.server.machines.firewall import Firewall
from previewer.server.model import Workload
from previewer.server.previews import spec
from previewer.server.previews.service import PreviewService
from previewer.server.store import Store
from previewer.server.web import inputs
from previewer.server.web.access import Access, Readable, Writable
from previewer.server.web.inputs import Body
from previewer.server.web.routing import Routes
from previewer.server.web.slow_work import SlowWork

routes = Routes()


class NewHosts(inputs.Input):
    allow: values.Hosts | None

    def in_words(self) -> str:
        return "as the file says" if self.allow is None else " ".join(self.allow) or "none"


class EgressJson(TypedDict):
    allow: Sequence[str]
    during_steps: list[str]
    for_secrets: Sequence[str]
    overridden: bool
    blocked: Sequence[str]


@dataclass(frozen=True)
class EgressPresenter:
    """The conversion of a preview's or a builder's egress rules to the API's JSON."""

    caller: Caller
    store: Store
    backend: Backend
    firewall: Firewall
    deploy_inputs: DeployInputs
    slow: SlowWork

    async def of(self, owner: Workload) -> EgressJson:
        """Read the workload's record anew, and ask the node what its machine was refused."""
        return await self.slow.node.run(self.caller.name, self._read, owner.id)

    def _read(self, id: str) -> EgressJson:
        machine, owner = self.backend.machine(id), self.store.workload(id)
        always = self.firewall.allowed(owner)
        return EgressJson(
            allow=always,
            during_steps=sorted(set(self.firewall.allowed_in_steps(owner)) - set(always)),
            for_secrets=self.firewall.allowed_for_secrets(owner),
            overridden=owner.egress_override is not None,
            blocked=blocked_hosts(owner, machine, self.deploy_inputs),
        )


@routes.get("/previews/{preview}/egress", scope="read")
async def get_egress(preview: Readable, present: EgressPresenter) -> EgressJson:
    """Show what a preview may reach."""
    return await present.of(preview)


@routes.put("/previews/{preview}/egress", scope="egress")
async def set_egress(
    preview: Writable,
    asked: Body[NewHosts],
    access: Access,
    service: PreviewService,
    firewall: Firewall,
    present: EgressPresenter,
    slow: SlowWork,
) -> EgressJson:
    """Change what a preview may reach.

    If `allow` is null, the preview follows its `previewer.toml` again.
    """
    if isinstance(caller := access.caller, Limited):
        # A preview that follows its file may come to reach any host, as after a restore.
        caller.check_egress(policy.PUBLIC if asked.allow is None else ())
        changed = preview.model_copy(update={"spec": spec.egress_set(preview.spec, asked.allow)})
        before = await asyncio.to_thread(firewall.reach, preview)
        after = await asyncio.to_thread(firewall.reach, changed)
        caller.check_egress(after, before)
    await access.audit("egress", preview.name, asked.in_words())
    await slow.node.run(caller.name, service.set_egress, preview, asked.allow)
    return await present.of(preview)
