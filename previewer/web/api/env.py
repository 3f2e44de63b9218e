"""The variables of one preview. They may be as telling as a shell, so they take as much."""

import asyncio

from pydantic import Field
from typing_extensions import TypedDict

from previewer.config import values
from previewer.previews.service import PreviewService
from previewer.store import Store
from previewer.web import inputs
from previewer.web.access import Access, Writable
from previewer.web.inputs import Body
from previewer.web.presenter import CommandView, Presenter
from previewer.web.routing import Routes

routes = Routes()


class EnvChange(inputs.Input):
    # null removes a variable.
    env: dict[values.OwnVariable, values.Text | None] = Field(min_length=1)


class EnvView(TypedDict):
    env: dict[str, str]
    command: CommandView | None


@routes.get("/previews/{preview}/env")
async def get_env(preview: Writable) -> EnvView:
    """List a preview's own variables."""
    return EnvView(env=preview.env, command=None)


@routes.patch("/previews/{preview}/env")
async def change_env(
    preview: Writable,
    asked: Body[EnvChange],
    access: Access,
    service: PreviewService,
    store: Store,
    present: Presenter,
) -> EnvView:
    """Set or remove a preview's own variables, and restart its processes.

    A value of null removes the variable. `command` is the one that puts the change to use, if any.
    """
    command = await asyncio.to_thread(service.change_env, preview, asked.env, by=access.caller.name)
    await access.audit("env", preview.name, " ".join(asked.env))
    env = store.previews.get(preview.id).env
    return EnvView(env=env, command=present.command(command) if command else None)
