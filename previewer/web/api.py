"""The API's routes for previews, their commands and their logs."""

import asyncio
import tempfile
from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field

from previewer.errors import Unavailable
from previewer.lifecycle import asks
from previewer.lifecycle.context import Context
from previewer.model import Command, Preview
from previewer.names import check_name
from previewer.web import inputs
from previewer.web.views import show_bases, show_checkpoint, show_command, show_deploy, show_preview

CONTEXT = web.AppKey("context", Context)
LOG_PAGE = 256 * 1024
REMOVAL_SECONDS = 120

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]

routes = web.RouteTableDef()


class Upload(inputs.Input):
    name: str
    sha: Sha
    default_sha: Sha | None = None
    # Any id that is the same for every checkout of one project.
    project: Annotated[str, Field(pattern=r"^[0-9a-z]{1,40}$")]


class NewCommand(inputs.Input):
    kind: Literal[
        "redeploy", "reset", "checkpoint", "restore", "remove_checkpoint", "clone", "sleep", "wake"
    ]
    name: str | None = Field(default=None, max_length=200)


class Change(inputs.Input):
    kept: bool


class LogPosition(inputs.Input):
    offset: int = Field(default=0, ge=0, lt=2**40)


def preview_in(request: web.Request) -> Preview:
    return request.app[CONTEXT].previews.find(request.match_info["preview"])


@routes.get("/previews")
async def list_previews(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    shown = await asyncio.to_thread(
        lambda: [show_preview(context, p) for p in context.previews.listed()]
    )
    return web.json_response(shown)


@routes.get("/previews/{preview}")
async def get_preview(request: web.Request) -> web.Response:
    return web.json_response(show_preview(request.app[CONTEXT], preview_in(request)))


@routes.patch("/previews/{preview}")
async def change_preview(request: web.Request) -> web.Response:
    context, asked = request.app[CONTEXT], await inputs.body(request, Change)
    await asyncio.to_thread(asks.keep, context, preview_in(request), asked.kept)
    return web.json_response(show_preview(context, preview_in(request)))


@routes.get("/bases")
async def list_bases(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    builders = context.store.previews.all(source="base", removed_at=None)
    return web.json_response([show_bases(context, each) for each in builders])


@routes.delete("/previews/{preview}")
async def remove_preview(request: web.Request) -> web.Response:
    context, preview = request.app[CONTEXT], preview_in(request)
    await asyncio.to_thread(context.previews.dismiss, preview)
    for _ in range(REMOVAL_SECONDS * 20):
        if context.store.previews.get(preview.id).torn_down:
            return web.Response(status=204)
        await asyncio.sleep(0.05)
    raise Unavailable(
        f"{preview.name} is no longer served, but its machine is not gone yet.",
        "The server keeps trying. `previewer doctor` says whether the node answers.",
    )


@routes.post("/uploads")
async def upload(request: web.Request) -> web.Response:
    """The body is a git pack that holds the commit and its files."""
    context, asked = request.app[CONTEXT], inputs.query(request, Upload)
    check_name(asked.name)
    with tempfile.TemporaryFile(dir=context.settings.state_dir) as pack:
        await inputs.save_body(request, pack, context.settings.limits.source)
        origin = f"upload-{asked.project}"
        command = await asyncio.to_thread(
            asks.deploy_upload, context, asked.name, origin, asked.sha, asked.default_sha, pack
        )
    return _accepted(context, command)


@routes.post("/previews/{preview}/commands")
async def add_command(request: web.Request) -> web.Response:
    context, asked = request.app[CONTEXT], await inputs.body(request, NewCommand)
    reference = request.match_info["preview"]
    command = await asyncio.to_thread(asks.submit, context, reference, asked.kind, asked.name)
    return _accepted(context, command)


@routes.get("/previews/{preview}/checkpoints")
async def list_checkpoints(request: web.Request) -> web.Response:
    checkpoints = request.app[CONTEXT].store.checkpoints.all(preview_id=preview_in(request).id)
    return web.json_response([show_checkpoint(each) for each in checkpoints])


@routes.get("/commands/{id}")
async def get_command(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    command = context.store.commands.get(request.match_info["id"])
    return web.json_response(show_command(context, command))


@routes.get("/deploys/{id}")
async def get_deploy(request: web.Request) -> web.Response:
    deploy = request.app[CONTEXT].store.deploys.get(request.match_info["id"])
    return web.json_response(show_deploy(deploy))


@routes.get("/deploys/{id}/log")
async def get_log(request: web.Request) -> web.Response:
    context, position = request.app[CONTEXT], inputs.query(request, LogPosition)
    deploy = context.store.deploys.get(request.match_info["id"])
    data = await asyncio.to_thread(context.logs.read, deploy, position.offset, LOG_PAGE)
    return web.Response(
        body=data,
        content_type="text/plain",
        charset="utf-8",
        headers={"X-Content-Type-Options": "nosniff"},
    )


@routes.get("/node")
async def get_node(request: web.Request) -> web.Response:
    info = await asyncio.to_thread(request.app[CONTEXT].node.info)
    return web.json_response(info.model_dump(mode="json"))


def _accepted(context: Context, command: Command) -> web.Response:
    return web.json_response(show_command(context, command), status=202)
