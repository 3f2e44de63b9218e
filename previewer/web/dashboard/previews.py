"""The list of previews, each one's page, and its buttons."""

import asyncio
from collections import defaultdict
from typing import Literal

from aiohttp import web
from pydantic import Field

from previewer.lifecycle import asks
from previewer.lifecycle.context import Context
from previewer.model import Checkpoint, Deploy, Preview
from previewer.web import inputs
from previewer.web.api import readable
from previewer.web.auth import CALLER, CONTEXT, audit, may, preview_in
from previewer.web.dashboard.rendering import message_page, render
from previewer.web.dashboard.session import redirect
from previewer.web.tokens import share
from previewer.web.views import PreviewView, show_preview

LOG_BYTES = 64 * 1024

routes = web.RouteTableDef()


class Focus(inputs.Input):
    deploy: str | None = None
    command: str | None = None


class Press(inputs.Input):
    kind: Literal["checkpoint", "restore", "redeploy", "reset", "sleep", "wake", "share", "destroy"]
    name: str | None = Field(default=None, max_length=200)


@routes.get("/")
async def list_previews(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]

    def by_repository() -> dict[str, list[PreviewView]]:
        groups = defaultdict(list)
        for preview in reversed(readable(context, request[CALLER])):
            repository = context.store.repository_of(preview.origin)
            groups[repository.full_name if repository else ""].append(
                show_preview(context, preview)
            )
        return dict(sorted(groups.items(), key=lambda group: (not group[0], group[0].lower())))

    return render(request, "previews.html", groups=await asyncio.to_thread(by_repository))


@routes.get("/previews/{preview}")
async def show(request: web.Request) -> web.Response:
    context, preview = request.app[CONTEXT], await preview_in(request)
    details = await asyncio.to_thread(_details, context, preview, inputs.query(request, Focus))
    may_act = await may(request, "write", preview.origin)
    return render(request, "preview.html", 200, may_act=may_act, **details)


@routes.post("/previews/{preview}")
async def press(request: web.Request) -> web.Response:
    context, preview = request.app[CONTEXT], await preview_in(request)
    pressed = await inputs.form(request, Press)
    if pressed.kind == "share":
        advice = f"Anyone with this link can open {preview.name} for a week. It is shown only once."
        return message_page(request, "Share link", advice, (await share(request, None))["url"])
    if pressed.kind == "destroy":
        await asyncio.to_thread(context.previews.dismiss, preview)
        onward = "/"
    else:
        command = await asyncio.to_thread(
            asks.submit, context, preview.name, pressed.kind, pressed.name
        )
        onward = f"/previews/{preview.name}?command={command.id}"
    await audit(request, pressed.kind, preview.name, pressed.name)
    return redirect(onward)


def _details(context: Context, preview: Preview, focus: Focus) -> dict[str, object]:
    store = context.store
    deploys = store.deploys.all(preview_id=preview.id)
    deploy = next(
        (each for each in deploys if each.id == focus.deploy), deploys[-1] if deploys else None
    )
    events: list[Deploy | Checkpoint] = [*deploys, *store.checkpoints.all(preview_id=preview.id)]
    repository = store.repository_of(preview.origin)
    return {
        "preview": show_preview(context, preview),
        "path": preview.release.project.preview.open if preview.release else "/",
        "note": preview.release and preview.release.project.preview.note,
        "repository_url": repository and repository.clone_url.removesuffix(".git"),
        "deploy": deploy,
        "log": context.logs.tail(deploy, LOG_BYTES) if deploy else "",
        "events": sorted(events, key=lambda each: each.created_at, reverse=True),
        "command": store.commands.last(id=focus.command, preview_id=preview.id),
    }
