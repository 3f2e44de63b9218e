"""The node, or a fleet's nodes."""

from previewer.auth.callers import Admin
from previewer.machines.fleet.fleet import Fleet, Nodes
from previewer.protocol import NodeInfo
from previewer.web.routing import Routes
from previewer.web.slow_work import SlowWork
from previewer.web.views import MemberView, Views

routes = Routes()


@routes.get("/node")
async def get_node(admin: Admin, node: Nodes, slow: SlowWork) -> NodeInfo:
    """Show the node."""
    return await slow.node.run(admin.name, node.info)


@routes.get("/nodes")
async def list_nodes(_: Admin, node: Nodes, views: Views) -> list[MemberView]:
    """List a fleet's nodes."""
    return views.members(node) if isinstance(node, Fleet) else []
