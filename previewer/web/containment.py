"""The API's routes for what a preview may have and reach: secrets and egress."""

import asyncio

from aiohttp import web
from pydantic import Field

from previewer.config import values
from previewer.lifecycle import egress
from previewer.model import Repository
from previewer.web import inputs
from previewer.web.auth import CONTEXT, IDENTITIES, audit, preview_in, require
from previewer.web.views import EgressView, SecretView

routes = web.RouteTableDef()


class NewSecrets(inputs.Input):
    secrets: dict[values.OwnVariable, values.Text] = Field(min_length=1)


class NewHosts(inputs.Input):
    allow: values.Hosts | None


@routes.get("/repositories/{owner}/{name}/secrets")
async def list_secrets(request: web.Request) -> web.Response:
    origin = (await _repository_in(request)).origin
    secrets = request.app[CONTEXT].store.secrets.all(origin=origin, current=True)
    shown = [SecretView(name=each.name, set_at=each.created_at.isoformat()) for each in secrets]
    return web.json_response(sorted(shown, key=lambda each: each["name"]))


@routes.patch("/repositories/{owner}/{name}/secrets")
async def set_secrets(request: web.Request) -> web.Response:
    repository, asked = await _repository_in(request), await inputs.body(request, NewSecrets)
    await asyncio.to_thread(request.app[CONTEXT].vault.put, repository.origin, asked.secrets)
    await audit(request, "set secrets", repository.full_name, " ".join(asked.secrets))
    return web.Response(status=204)


@routes.delete("/repositories/{owner}/{name}/secrets/{secret}")
async def remove_secret(request: web.Request) -> web.Response:
    repository, name = await _repository_in(request), request.match_info["secret"]
    await asyncio.to_thread(request.app[CONTEXT].vault.remove, repository.origin, name)
    await audit(request, "remove secret", repository.full_name, name)
    return web.Response(status=204)


@routes.get("/previews/{preview}/egress")
async def get_egress(request: web.Request) -> web.Response:
    return await _show_egress(request)


@routes.put("/previews/{preview}/egress")
async def set_egress(request: web.Request) -> web.Response:
    preview, asked = await preview_in(request), await inputs.body(request, NewHosts)
    await asyncio.to_thread(egress.override, request.app[CONTEXT], preview, asked.allow)
    hosts = "as the file says" if asked.allow is None else " ".join(asked.allow) or "none"
    await audit(request, "egress", preview.name, hosts)
    return await _show_egress(request)


async def _show_egress(request: web.Request) -> web.Response:
    context, preview = request.app[CONTEXT], await preview_in(request)

    def show() -> EgressView:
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


async def _repository_in(request: web.Request) -> Repository:
    full_name = f"{request.match_info['owner']}/{request.match_info['name']}"
    repository = await asyncio.to_thread(request.app[IDENTITIES].repositories.named, full_name)
    await require(request, "write", repository.origin)
    return repository
