"""Which hosts a preview may reach."""

from previewer.auth.callers import Caller
from previewer.config import values
from previewer.lifecycle import egress
from previewer.lifecycle.context import Context
from previewer.store import Store
from previewer.web import inputs
from previewer.web.access import Access, Readable, Writable
from previewer.web.inputs import Body
from previewer.web.routing import Routes
from previewer.web.slow_work import SlowWork
from previewer.web.views import EgressView, show_egress

routes = Routes()


class NewHosts(inputs.Input):
    allow: values.Hosts | None


@routes.get("/previews/{preview}/egress")
async def get_egress(
    preview: Readable, caller: Caller, slow: SlowWork, context: Context
) -> EgressView:
    """Show what a preview may reach."""
    return await slow.node.run(caller.name, show_egress, context, preview)


@routes.put("/previews/{preview}/egress")
async def set_egress(
    preview: Writable,
    asked: Body[NewHosts],
    access: Access,
    store: Store,
    slow: SlowWork,
    context: Context,
) -> EgressView:
    """Change what a preview may reach."""
    name = access.caller.name
    await slow.node.run(name, egress.override, context, preview, asked.allow)
    hosts = "as the file says" if asked.allow is None else " ".join(asked.allow) or "none"
    await access.audit("egress", preview.name, hosts)
    return await slow.node.run(name, show_egress, context, store.previews.get(preview.id))
