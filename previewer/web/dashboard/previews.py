"""A preview's own page, and its buttons."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field

from previewer.deploy.logs import DeployLogs
from previewer.errors import Conflict, Forbidden, NotFound, PreviewerError
from previewer.model import Command, Deploy, Preview, now
from previewer.previews.directory import Directory, no_preview
from previewer.previews.retention import kept_until
from previewer.previews.service import PreviewService
from previewer.pulls.measurements import loss_lines
from previewer.store import Store
from previewer.web import inputs
from previewer.web.access import Access, Readable, Writable
from previewer.web.api import commands, tokens, triggers
from previewer.web.dashboard.condition import Conditions
from previewer.web.dashboard.deploy_log import log_page
from previewer.web.dashboard.forms import Fault, Sent, status_of
from previewer.web.dashboard.listing import row_of
from previewer.web.dashboard.rendering import HEADERS, message_page, render
from previewer.web.dashboard.session import redirect
from previewer.web.dashboard.timeline import Entry, timeline, title_of
from previewer.web.inputs import Form, PageQuery
from previewer.web.presenter import Presenter
from previewer.web.routing import PLAIN_TEXT, Handlers, Provider, Routes

NOTICE_TIME = timedelta(seconds=15)
DOWNLOAD_CHUNK = 256 * 1024

routes = Routes()


class Focus(inputs.Input):
    deploy: str | None = None
    line: int | None = Field(default=None, ge=1)
    command: str | None = None


class Press(Sent):
    kind: Literal[
        "approve",
        "checkpoint",
        "clone",
        "destroy",
        "diff",
        "redeploy",
        "remove_checkpoint",
        "reset",
        "restart",
        "restore",
        "share",
        "sleep",
        "wake",
    ]


@dataclass(frozen=True)
class _Page:
    request: web.Request
    access: Access
    store: Store
    logs: DeployLogs
    present: Presenter
    conditions: Conditions

    async def frame(self, preview: Preview) -> dict[str, object]:
        """What each of a preview's pages shows at its top."""
        repository = self.store.repository_of(preview.origin)
        row = await asyncio.to_thread(row_of, preview, self.store, self.present, self.conditions)
        return {
            "row": row,
            "preview": row.preview,
            "may_act": await self.access.may("write", preview),
            "repository_url": repository and repository.clone_url.removesuffix(".git"),
        }

    async def overview(self, preview: Preview, focus: Focus, fault: Fault | None) -> web.Response:
        values = await self.frame(preview)
        try:
            await self.access.require_visit(preview)
            values["may_visit"] = True
        except Forbidden:
            values["may_visit"] = False
        return await asyncio.to_thread(self._overview, preview, focus, fault, values)

    def _overview(
        self, preview: Preview, focus: Focus, fault: Fault | None, values: dict[str, object]
    ) -> web.Response:
        store, entries = self.store, timeline(self.store, preview)
        release = preview.status.release
        newest = store.deploys.last(owner_id=preview.id)
        deploy = store.deploys.last(id=focus.deploy, owner_id=preview.id) or newest
        command = store.commands.last(id=focus.command, owner_id=preview.id)
        return render(
            self.request,
            "preview.html",
            status_of(fault),
            **values,
            **(self._deploy(deploy, focus) if deploy else {}),
            fault=fault,
            note=release.project.preview.note if release else None,
            deploy=deploy,
            newest=newest,
            entries=entries,
            command=command if command and _is_news(command, entries) else None,
            title_of=title_of,
            kept_until=kept_until,
            loss_lines=loss_lines,
        )

    def _deploy(self, deploy: Deploy, focus: Focus) -> dict[str, object]:
        # A page that refreshes itself says which log it has, and is not sent that again.
        version = f"{deploy.id}-{deploy.status}-{len(deploy.steps)}-{self.logs.size(deploy)}"
        has_it = version in self.request.headers.get("Previewer-Has", "").split()
        return {
            "version": version,
            "log": None if has_it else log_page(deploy, self.logs.lines(deploy), focus.line),
            "seconds": ((deploy.finished_at or now()) - deploy.created_at).total_seconds(),
        }


Page = Annotated[_Page, Provider(_Page)]


@routes.get("/previews/{preview}")
async def show(
    request: web.Request,
    preview: str,
    focus: PageQuery[Focus],
    access: Access,
    directory: Directory,
    store: Store,
    page: Page,
) -> web.Response:
    try:
        found = directory.find(preview)
    except NotFound:
        removed = store.previews.last(name=preview)
        if not (removed and await access.may("read", removed)):
            raise
        return message_page(request, f"{preview} was removed", "Its data went with it.")
    await access.require("read", found, no_preview(preview))
    return await page.overview(found, focus, None)


@routes.post("/previews/{preview}")
async def press(
    request: web.Request,
    preview: Writable,
    sent: Form[Press],
    access: Access,
    api: Handlers,
    service: PreviewService,
    page: Page,
) -> web.Response:
    path = f"/previews/{preview.name}"
    try:
        match sent.kind:
            case "destroy":
                await asyncio.to_thread(service.remove, preview)
                await access.audit("destroy", preview.name)
                return redirect("/")
            case "approve":
                await api.call(triggers.add_approval, {"sha": sent.value})
                return redirect(path)
            case "share":
                link = await api.call(tokens.add_share, {})
                return render(request, "share_link.html", link=link)
            case "redeploy" if sent.value not in ("", preview.spec.sha):
                raise Conflict("There has been a push since you were asked.", "Read this again.")
        asked = {"kind": sent.kind, "name": sent.name.strip() or None}
        if sent.kind == "clone":
            asked["checkpoint"] = sent.value or None
        id = (await api.call(commands.add_command, asked))["id"]
    except PreviewerError as error:
        await access.require("write", preview)
        return await page.overview(preview, Focus(), Fault.of(sent, error))
    return redirect(f"{path}/comparisons/{id}" if sent.kind == "diff" else f"{path}?command={id}")


@routes.get("/previews/{preview}/deploys/{id}/log")
async def download_log(
    request: web.Request, preview: Readable, id: str, store: Store, logs: DeployLogs
) -> web.StreamResponse:
    if (deploy := store.deploys.last(id=id, owner_id=preview.id)) is None:
        raise NotFound("That deploy's log is no longer kept.", "Choose a newer deploy.")
    response, offset = web.StreamResponse(headers=download(f"{preview.name}-{deploy.sha[:7]}")), 0
    await response.prepare(request)
    while data := await asyncio.to_thread(logs.read, deploy, offset, DOWNLOAD_CHUNK):
        await response.write(data)
        offset += len(data)
    return response


def download(name: str) -> dict[str, str]:
    return {**HEADERS, **PLAIN_TEXT, "Content-Disposition": f'attachment; filename="{name}.log"'}


def _is_news(command: Command, entries: list[Entry]) -> bool:
    """A success is told briefly, and a failure until something else has happened."""
    if (ended := command.finished_at) is None:
        return command.status == "pending"
    is_last = all(each.at <= ended for each in entries)
    return is_last and (command.status == "failed" or now() < ended + NOTICE_TIME)
