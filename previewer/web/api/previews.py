"""Previews: listing, making, changing and removing them."""

import asyncio
import tempfile
from typing import Annotated

from pydantic import Field

from previewer.auth.callers import Admin
from previewer.config.settings import Settings
from previewer.errors import (
    Unavailable,
)
from previewer.model import UPLOAD_ORIGIN, Preview
from previewer.names import check_name
from previewer.previews.directory import Directory
from previewer.previews.service import PreviewService
from previewer.store import Store
from previewer.web import inputs
from previewer.web.access import Access, ReadableOwner, WritableOwner
from previewer.web.inputs import Body, Query, RawBody
from previewer.web.routing import Routes
from previewer.web.slow_work import SlowWork
from previewer.web.views import (
    BasesView,
    CommandView,
    PreviewView,
    Views,
)

REMOVAL_SECONDS = 120
MAX_ASKED_OBJECTS = 5000

routes = Routes()


class OfProject(inputs.Input):
    # Any id that is the same for every checkout of one project.
    project: Annotated[str, Field(pattern=r"^[0-9a-z]{1,40}$")]

    @property
    def origin(self) -> str:
        return UPLOAD_ORIGIN + self.project


class Objects(OfProject):
    objects: Annotated[list[inputs.Sha], Field(max_length=MAX_ASKED_OBJECTS)]


class Upload(OfProject):
    name: str
    sha: inputs.Sha
    default_sha: inputs.Sha | None = None
    isolated: bool = False


class NewMachine(inputs.Input):
    name: str
    isolated: bool = False


class Change(inputs.Input):
    kept: bool


@routes.get("/previews")
async def list_previews(access: Access, directory: Directory, views: Views) -> list[PreviewView]:
    """List the previews that you may see."""
    readable = await access.only("read", await asyncio.to_thread(directory.listed))
    return await asyncio.to_thread(lambda: [views.preview(each) for each in readable])


@routes.get("/previews/{preview}")
async def get_preview(preview: ReadableOwner, views: Views) -> PreviewView:
    """Show a preview."""
    return views.owner(preview)


@routes.patch("/previews/{preview}")
async def change_preview(
    preview: WritableOwner,
    asked: Body[Change],
    access: Access,
    store: Store,
    views: Views,
    service: PreviewService,
) -> PreviewView:
    """Exempt a preview from expiry."""
    if isinstance(preview, Preview):
        await asyncio.to_thread(service.pin, preview, asked.kept)
    await access.audit("keep" if asked.kept else "let expire", preview.name)
    return views.owner(store.owner(preview.id))


@routes.delete("/previews/{preview}")
async def remove_preview(
    preview: WritableOwner, access: Access, service: PreviewService, store: Store
) -> None:
    """Remove a preview and its data."""
    await asyncio.to_thread(service.remove, preview)
    await access.audit("destroy", preview.name)
    for _ in range(REMOVAL_SECONDS * 20):
        if any(table.count(id=preview.id, gone=True) for table in (store.previews, store.builders)):
            return
        await asyncio.sleep(0.05)
    raise Unavailable(
        f"{preview.name} is no longer served, but its machine is not gone yet.",
        "The server keeps trying. `previewer doctor` says whether the node answers.",
    )


@routes.post("/previews", status=202)
async def create_empty(
    _: Admin, asked: Body[NewMachine], access: Access, views: Views, service: PreviewService
) -> CommandView:
    """Make an empty machine."""
    name = check_name(asked.name)
    command = await asyncio.to_thread(service.create_empty, name, isolated=asked.isolated)
    await access.audit("new", name)
    return views.command(command)


@routes.post("/uploads", status=202)
async def upload(
    admin: Admin,
    asked: Query[Upload],
    body: RawBody,
    access: Access,
    settings: Settings,
    views: Views,
    slow: SlowWork,
    service: PreviewService,
) -> CommandView:
    """Preview a commit in a git pack."""
    check_name(asked.name)
    with tempfile.TemporaryFile(dir=settings.state_dir) as pack:
        await body.save(pack, settings.limits.source)
        # The login may have ended while the pack arrived.
        await access.require("admin")
        command = await slow.uploads.run(
            admin.name,
            service.upload,
            asked.name,
            asked.origin,
            asked.sha,
            asked.default_sha,
            pack,
            isolated=asked.isolated,
        )
    await access.audit("up", asked.name, asked.sha)
    return views.command(command)


@routes.get("/uploads/commits")
async def list_uploaded_commits(
    _: Admin, asked: Query[OfProject], service: PreviewService
) -> list[str]:
    """List a project's last uploaded commits, whose files a pack may leave out."""
    return await asyncio.to_thread(service.uploaded_commits, asked.origin)


@routes.post("/uploads/missing")
async def list_missing_objects(
    admin: Admin, asked: Body[Objects], slow: SlowWork, service: PreviewService
) -> list[str]:
    """Say which of these git objects the server lacks for a project."""
    return await slow.uploads.run(admin.name, service.missing_objects, asked.origin, asked.objects)


@routes.get("/bases")
async def list_bases(_: Admin, views: Views) -> list[BasesView]:
    """List the warm bases."""
    return views.builders()
