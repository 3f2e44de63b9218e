"""The warm bases, and the builders that make them."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from typing_extensions import TypedDict

from previewer.server.auth.callers import Admin, Right
from previewer.server.bases.catalog import Bases, no_builder
from previewer.server.bases.egress import set_builder_egress
from previewer.server.bases.waiting import awaited_preview
from previewer.server.machines.firewall import Firewall
from previewer.server.model import Builder
from previewer.server.store import Store
from previewer.server.web.access import Access
from previewer.server.web.api.egress import EgressJson, EgressPresenter, NewHosts
from previewer.server.web.api.previews import await_removal
from previewer.server.web.inputs import Body
from previewer.server.web.outlines import outline_of_deploy, withheld
from previewer.server.web.presenter import CommandJson, DeployJson, Presenter
from previewer.server.web.routing import Provider, Routes
from previewer.server.web.slow_work import SlowWork

routes = Routes()


class BasesJson(TypedDict):
    builder: str
    repository: str | None
    isolated: bool
    shas: list[str]
    building: str | None
    # The preview whose first deploy has to succeed before the next build.
    waiting_for: str | None
    error: str | None
    retry_at: str | None


class BuilderJson(BasesJson):
    wanted_sha: str
    blocked: Sequence[str]
    deploy: DeployJson | None


def _builder_with(right: Right) -> Provider:
    async def find(builder: str, store: Store, access: Access) -> Builder:
        if (found := store.builders.last(name=builder.strip().lower(), removed_at=None)) is None:
            raise no_builder(builder)
        await access.require(right, found, no_builder(builder))
        return found

    return Provider(find)


# The builder that the path names, if the caller has that permission on its repository.
Readable = Annotated[Builder, _builder_with("read")]
Writable = Annotated[Builder, _builder_with("write")]


@routes.get("/bases")
async def list_bases(_: Admin, store: Store) -> list[BasesJson]:
    """List the warm bases.

    There is one entry for each repository and trust class. `retry_at` is when a failed build is
    next tried, and `waiting_for` is the preview whose first deploy the next build waits for.
    """
    return [present_bases(store, each) for each in store.builders.all(removed_at=None)]


@routes.get("/bases/{builder}")
async def get_builder(
    builder: Readable, access: Access, store: Store, present: Presenter
) -> BuilderJson:
    """Show a builder, with its bases.

    `deploy` is its last build, whose log is a deploy's. If its builds are private and you may not
    read them, it leaves out the errors' text, `waiting_for` and the blocked hosts.
    """
    deploy = store.deploys.last(owner_id=builder.id)
    view: BuilderJson = {
        **present_bases(store, builder),
        "wanted_sha": builder.sha,
        "blocked": builder.blocked,
        "deploy": present.deploy(deploy) if deploy else None,
    }
    return view if await access.sees_details(builder) else _outline(view)


@routes.post("/bases/{builder}/reset", status=202)
async def reset_builder(
    builder: Writable, access: Access, bases: Bases, present: Presenter
) -> CommandJson:
    """Have a builder build a base from nothing."""
    command = await asyncio.to_thread(bases.reset, builder)
    await access.audit("reset", builder.name)
    return present.command(command)


@routes.delete("/bases/{builder}")
async def remove_builder(builder: Writable, access: Access, bases: Bases, store: Store) -> None:
    """Remove a builder, with its bases and the hosts that it has learned.

    It answers once the machine is gone. After a 503, the server keeps trying.
    """
    await asyncio.to_thread(bases.remove, builder)
    await access.audit("destroy", builder.name)
    await await_removal(builder.name, lambda: store.builders.count(id=builder.id, gone=True))


@routes.get("/bases/{builder}/egress")
async def get_builder_egress(
    builder: Readable, access: Access, present: EgressPresenter
) -> EgressJson:
    """Show what a builder may reach."""
    await access.require_visit(builder)
    return await present.of(builder)


@routes.put("/bases/{builder}/egress")
async def change_builder_egress(
    builder: Writable,
    asked: Body[NewHosts],
    access: Access,
    store: Store,
    firewall: Firewall,
    present: EgressPresenter,
    slow: SlowWork,
) -> EgressJson:
    """Change what a builder may reach.

    If `allow` is null, the builder follows its `previewer.toml` again.
    """
    name = access.caller.name
    await access.audit("egress", builder.name, asked.in_words())
    await slow.node.run(name, set_builder_egress, store, firewall, builder, asked.allow)
    return await present.of(builder)


def present_bases(store: Store, builder: Builder) -> BasesJson:
    repository = store.repository_of(builder.origin)
    bases = store.bases.all(origin=builder.origin, isolated=builder.isolated)
    retrying = store.deploys.count(owner_id=builder.id, status="running")
    awaited = awaited_preview(store, builder)
    return BasesJson(
        builder=builder.name,
        repository=repository.full_name if repository else None,
        isolated=builder.isolated,
        shas=[each.release.sha for each in reversed(bases)],
        building=builder.sha if retrying or not (builder.settled or awaited) else None,
        waiting_for=awaited.name if awaited else None,
        error=builder.error,
        retry_at=builder.retry_at.isoformat() if builder.retry_at and not awaited else None,
    )


def _outline(view: BuilderJson) -> BuilderJson:
    return {
        **view,
        "blocked": (),
        "error": withheld(view["error"]),
        "waiting_for": None,
        "deploy": view["deploy"] and outline_of_deploy(view["deploy"]),
    }
