"""Previews: listing, making, changing and removing them."""

import asyncio
from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from previewer.common.errors import Unfinished
from previewer.common.names import check_name
from previewer.server.auth.callers import Caller
from previewer.server.auth.limited import Limited
from previewer.server.model import EMPTY_ORIGIN, Preview
from previewer.server.previews.lookup import PreviewLookup, no_preview
from previewer.server.previews.service import PreviewService
from previewer.server.store import Store
from previewer.server.web import inputs
from previewer.server.web.access import Access, Writable
from previewer.server.web.allowances import Allowances
from previewer.server.web.inputs import Body, Query
from previewer.server.web.outlines import outline_of_preview
from previewer.server.web.paging import readable_batches
from previewer.server.web.presenter import CommandJson, Presenter, PreviewJson
from previewer.server.web.routing import Provider, Routes

REMOVAL_SECONDS = 120

routes = Routes()


class NewMachine(inputs.Input):
    name: str
    isolated: bool = False
    public: bool = False


class Selection(inputs.Input):
    closed: bool = False
    limit: Annotated[int, Field(ge=1, le=500)] | None = None
    before: Annotated[str, Field(max_length=100)] | None = None


class Change(inputs.Input):
    kept: bool


@routes.get("/previews", scope="read")
async def list_previews(
    asked: Query[Selection], access: Access, lookup: PreviewLookup, present: Presenter
) -> list[PreviewJson]:
    """List the previews that you may see.

    With `closed`, it lists instead the closed ones whose data waits. With `limit`, it gives that
    many, the newest first. For the next page, pass the last one's name as `before`.
    """
    readable: list[Preview] = []
    if limit := asked.limit:
        batches = readable_batches(lookup, access, limit, asked.before, closed=asked.closed)
        while len(readable) < limit and (batch := await anext(batches, None)) is not None:
            readable = (readable + batch)[:limit]
    else:
        found = await asyncio.to_thread(lookup.closed if asked.closed else lookup.listed)
        readable = await access.only_readable(found)
    views = await asyncio.to_thread(lambda: [present.preview(each) for each in readable])
    return [await _as_allowed(*each, access) for each in zip(views, readable, strict=True)]


@routes.get("/previews/{preview}", scope="read")
async def get_preview(
    preview: str, access: Access, lookup: PreviewLookup, present: Presenter
) -> PreviewJson:
    """Show a preview.

    Of a private one that you may not open, it leaves out the errors' text, the notice and the
    blocked hosts.
    """
    await access.require("read", found := lookup.find(preview), no_preview(preview))
    return await _as_allowed(present.preview(found), found, access)


async def _as_allowed(view: PreviewJson, preview: Preview, access: Access) -> PreviewJson:
    return view if await access.sees_details(preview) else outline_of_preview(view)


@routes.patch("/previews/{preview}", scope="deploy")
async def change_preview(
    preview: Writable,
    asked: Body[Change],
    access: Access,
    store: Store,
    present: Presenter,
    service: PreviewService,
) -> PreviewJson:
    """Exempt a preview from expiry."""
    await asyncio.to_thread(service.pin, preview, asked.kept, by=access.caller.name)
    await access.audit("keep" if asked.kept else "let expire", preview.name)
    return present.preview(store.previews.get(preview.id))


@routes.delete("/previews/{preview}", scope="remove")
async def remove_preview(
    preview: Writable, access: Access, service: PreviewService, store: Store
) -> None:
    """Remove a preview for good, with its data and checkpoints.

    It answers once the machine is gone. After a 503, the server keeps trying.
    """
    await asyncio.to_thread(service.remove, preview)
    await access.audit("destroy", preview.name)
    await await_removal(preview.name, lambda: store.previews.count(id=preview.id, gone=True))


async def await_removal(name: str, is_gone: Callable[[], object]) -> None:
    for _ in range(REMOVAL_SECONDS * 20):
        if is_gone():
            return
        await asyncio.sleep(0.05)
    raise Unfinished(
        f"{name} is no longer served, but its machine is not gone yet.",
        "The server keeps trying. `previewer doctor` says whether the node answers.",
    )


async def _as_admin(access: Access) -> Caller:
    await access.principal.require("admin")
    return access.caller


@routes.post("/previews", status=202, scope="create")
async def create_empty(
    caller: Annotated[Caller, Provider(_as_admin)],
    asked: Body[NewMachine],
    access: Access,
    present: Presenter,
    service: PreviewService,
    allowances: Allowances,
) -> CommandJson:
    """Make an empty machine."""
    name, isolated = check_name(asked.name), asked.isolated
    # An isolated machine reaches nothing anyway, so it needs no override.
    egress = caller.egress_override if isinstance(caller, Limited) and not isolated else None
    async with allowances.making(caller, name, EMPTY_ORIGIN, isolated=isolated):
        command = await asyncio.to_thread(
            service.create_empty,
            name,
            isolated=isolated,
            public=asked.public,
            by=caller.name,
            egress=egress,
            token_id=caller.limited_id,
        )
    await access.audit("new", name, "public" if asked.public else None)
    return present.command(command)
