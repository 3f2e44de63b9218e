"""The API's routes for previews, their commands and their logs."""

import asyncio
import tempfile
from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field

from previewer.auth.callers import Caller
from previewer.errors import Unavailable
from previewer.lifecycle import asks
from previewer.lifecycle.context import Context
from previewer.machines.fleet.fleet import Fleet
from previewer.model import Command, Deploy, Preview
from previewer.names import check_name
from previewer.web import inputs
from previewer.web.auth import CALLER, CONTEXT, audit, preview_in, require
from previewer.web.views import (
    PLAIN_TEXT,
    MemberView,
    show_bases,
    show_checkpoint,
    show_command,
    show_deploy,
    show_preview,
)

LOG_PAGE = 256 * 1024
REMOVAL_SECONDS = 120


routes = web.RouteTableDef()


class Upload(inputs.Input):
    name: str
    sha: inputs.Sha
    default_sha: inputs.Sha | None = None
    # Any id that is the same for every checkout of one project.
    project: Annotated[str, Field(pattern=r"^[0-9a-z]{1,40}$")]
    isolated: bool = False


class NewMachine(inputs.Input):
    name: str
    isolated: bool = False


class NewCommand(inputs.Input):
    kind: Literal[
        "redeploy", "reset", "checkpoint", "restore", "remove_checkpoint", "clone", "sleep", "wake"
    ]
    name: str | None = Field(default=None, max_length=200)


class Change(inputs.Input):
    kept: bool


class LogPosition(inputs.Input):
    offset: int = Field(default=0, ge=0, lt=2**40)


def readable(context: Context, caller: Caller) -> list[Preview]:
    previews = context.previews.listed()
    origins = {each for each in {p.origin for p in previews} if caller.may("read", each)}
    return [each for each in previews if each.origin in origins]


@routes.get("/previews")
async def list_previews(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    shown = await asyncio.to_thread(
        lambda: [show_preview(context, each) for each in readable(context, request[CALLER])]
    )
    return web.json_response(shown)


@routes.get("/previews/{preview}")
async def get_preview(request: web.Request) -> web.Response:
    return web.json_response(show_preview(request.app[CONTEXT], await preview_in(request)))


@routes.patch("/previews/{preview}")
async def change_preview(request: web.Request) -> web.Response:
    context, preview = request.app[CONTEXT], await preview_in(request)
    asked = await inputs.body(request, Change)
    await asyncio.to_thread(asks.keep, context, preview, asked.kept)
    await audit(request, "keep" if asked.kept else "let expire", preview.name)
    return web.json_response(show_preview(context, await preview_in(request)))


@routes.get("/bases")
async def list_bases(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    await require(request, "admin")
    builders = context.store.previews.all(source="base", removed_at=None)
    return web.json_response([show_bases(context, each) for each in builders])


@routes.delete("/previews/{preview}")
async def remove_preview(request: web.Request) -> web.Response:
    context, preview = request.app[CONTEXT], await preview_in(request)
    await asyncio.to_thread(context.previews.dismiss, preview)
    await audit(request, "destroy", preview.name)
    for _ in range(REMOVAL_SECONDS * 20):
        if context.store.previews.get(preview.id).torn_down:
            return web.Response(status=204)
        await asyncio.sleep(0.05)
    raise Unavailable(
        f"{preview.name} is no longer served, but its machine is not gone yet.",
        "The server keeps trying. `previewer doctor` says whether the node answers.",
    )


@routes.post("/previews")
async def create_empty(request: web.Request) -> web.Response:
    await require(request, "admin")
    context, asked = request.app[CONTEXT], await inputs.body(request, NewMachine)
    name = check_name(asked.name)
    command = await asyncio.to_thread(asks.create_empty, context, name, isolated=asked.isolated)
    await audit(request, "new", name)
    return _accepted(context, command)


@routes.post("/uploads")
async def upload(request: web.Request) -> web.Response:
    await require(request, "admin")
    context, asked = request.app[CONTEXT], inputs.query(request, Upload)
    check_name(asked.name)
    with tempfile.TemporaryFile(dir=context.settings.state_dir) as pack:
        await inputs.save_body(request, pack, context.settings.limits.source)
        origin = f"upload-{asked.project}"
        command = await asyncio.to_thread(
            asks.deploy_upload,
            context,
            asked.name,
            origin,
            asked.sha,
            asked.default_sha,
            pack,
            isolated=asked.isolated,
        )
    await audit(request, "up", asked.name, asked.sha)
    return _accepted(context, command)


@routes.post("/previews/{preview}/commands")
async def add_command(request: web.Request) -> web.Response:
    context, reference = request.app[CONTEXT], request.match_info["preview"]
    await require(request, "write", context.previews.origin_of(reference))
    asked = await inputs.body(request, NewCommand)
    command = await asyncio.to_thread(asks.submit, context, reference, asked.kind, asked.name)
    await audit(request, asked.kind, reference, asked.name)
    return _accepted(context, command)


@routes.get("/previews/{preview}/checkpoints")
async def list_checkpoints(request: web.Request) -> web.Response:
    checkpoints = request.app[CONTEXT].store.checkpoints.all(
        preview_id=(await preview_in(request)).id
    )
    return web.json_response([show_checkpoint(each) for each in checkpoints])


@routes.get("/commands/{id}")
async def get_command(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    command = context.store.commands.get(request.match_info["id"])
    await require(request, "read", context.store.previews.get(command.preview_id).origin)
    return web.json_response(show_command(context, command))


@routes.get("/deploys/{id}")
async def get_deploy(request: web.Request) -> web.Response:
    return web.json_response(show_deploy(await _deploy_in(request)))


@routes.get("/deploys/{id}/log")
async def get_log(request: web.Request) -> web.Response:
    context, position = request.app[CONTEXT], inputs.query(request, LogPosition)
    deploy = await _deploy_in(request)
    data = await asyncio.to_thread(context.logs.read, deploy, position.offset, LOG_PAGE)
    return web.Response(body=data, headers=PLAIN_TEXT)


@routes.get("/node")
async def get_node(request: web.Request) -> web.Response:
    await require(request, "admin")
    info = await asyncio.to_thread(request.app[CONTEXT].node.info)
    return web.json_response(info.model_dump(mode="json"))


@routes.get("/nodes")
async def list_nodes(request: web.Request) -> web.Response:
    await require(request, "admin")
    context = request.app[CONTEXT]
    shown = [
        MemberView(
            name=each.member.name,
            address=each.member.address,
            state=("draining" if each.member.draining else "up")
            if each.is_up and each.info
            else "unreachable",
            runtime=each.info.runtime if each.info else None,
            machines=context.store.placements.count(member_id=each.member.id),
        )
        for each in (context.node.members.all() if isinstance(context.node, Fleet) else ())
    ]
    return web.json_response(shown)


async def _deploy_in(request: web.Request) -> Deploy:
    store = request.app[CONTEXT].store
    deploy = store.deploys.get(request.match_info["id"])
    await require(request, "read", store.previews.get(deploy.preview_id).origin)
    return deploy


def _accepted(context: Context, command: Command) -> web.Response:
    return web.json_response(show_command(context, command), status=202)
