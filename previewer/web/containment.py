"""The API's routes for what a preview may have and reach: secrets and egress."""

import asyncio

from aiohttp import web
from pydantic import Field

from previewer.config import values
from previewer.lifecycle import egress
from previewer.lifecycle.repositories import find_repository
from previewer.web import inputs
from previewer.web.auth import CONTEXT, preview_in, require

routes = web.RouteTableDef()


class NewSecrets(inputs.Input):
    secrets: dict[values.OwnVariable, values.Text] = Field(min_length=1)


class NewHosts(inputs.Input):
    allow: values.Hosts | None


@routes.get("/repositories/{owner}/{name}/secrets")
async def list_secrets(request: web.Request) -> web.Response:
    secrets = request.app[CONTEXT].store.secrets.all(origin=await _origin_in(request), current=True)
    shown = [{"name": each.name, "set_at": each.created_at.isoformat()} for each in secrets]
    return web.json_response(sorted(shown, key=lambda each: each["name"]))


@routes.patch("/repositories/{owner}/{name}/secrets")
async def set_secrets(request: web.Request) -> web.Response:
    origin, asked = await _origin_in(request), await inputs.body(request, NewSecrets)
    await asyncio.to_thread(request.app[CONTEXT].vault.put, origin, asked.secrets)
    return web.Response(status=204)


@routes.delete("/repositories/{owner}/{name}/secrets/{secret}")
async def remove_secret(request: web.Request) -> web.Response:
    origin = await _origin_in(request)
    await asyncio.to_thread(request.app[CONTEXT].vault.remove, origin, request.match_info["secret"])
    return web.Response(status=204)


@routes.get("/previews/{preview}/egress")
async def get_egress(request: web.Request) -> web.Response:
    return await _show_egress(request)


@routes.put("/previews/{preview}/egress")
async def set_egress(request: web.Request) -> web.Response:
    preview, asked = await preview_in(request), await inputs.body(request, NewHosts)
    await asyncio.to_thread(egress.override, request.app[CONTEXT], preview, asked.allow)
    return await _show_egress(request)


async def _show_egress(request: web.Request) -> web.Response:
    context, preview = request.app[CONTEXT], await preview_in(request)

    def show() -> dict[str, object]:
        project = preview.release.project if preview.release else None
        always, machine = egress.allowed(preview, project), context.node.machine(preview.id)
        in_steps = egress.allowed_in_steps(context, preview, project)
        return {
            "allow": always,
            "during_steps": sorted(set(in_steps) - set(always)),
            "overridden": preview.egress is not None,
            "blocked": (
                egress.note_blocked(context, preview, machine) if machine else preview
            ).blocked,
        }

    return web.json_response(await asyncio.to_thread(show))


async def _origin_in(request: web.Request) -> str:
    full_name = f"{request.match_info['owner']}/{request.match_info['name']}"
    repository = await asyncio.to_thread(find_repository, request.app[CONTEXT], full_name)
    await require(request, "write", repository.origin)
    return repository.origin
