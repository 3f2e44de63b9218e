"""Making test copies, renewing their leases and ending them."""

import asyncio
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from previewer.common.config.settings import Settings
from previewer.common.errors import Forbidden, Invalid, NotFound
from previewer.common.names import process_label
from previewer.server.auth.callers import Caller, Job
from previewer.server.copies.catalog import Copies, Copy, State
from previewer.server.copies.rights import may_begin_from, may_copy, may_keep
from previewer.server.copies.service import MOST_OF_PREVIEW, CopyService
from previewer.server.model import Preview
from previewer.server.previews import checkpoints
from previewer.server.previews.lookup import PreviewLookup, no_preview
from previewer.server.store import Store
from previewer.server.web import inputs
from previewer.server.web.access import Access
from previewer.server.web.allowances import Allowances
from previewer.server.web.inputs import Body
from previewer.server.web.routing import Provider, Routes

WITHHELD = "The details are private. A collaborator gets them from `previewer test`."

routes = Routes()


class NewCopies(inputs.Input):
    count: int = Field(default=1, ge=1, le=MOST_OF_PREVIEW)
    checkpoint: str | None = Field(default=None, min_length=1, max_length=200)
    fresh: bool = False


class Ending(inputs.Input):
    keep: bool = False


class CopyJson(TypedDict):
    id: str
    preview: str
    sha: str
    state: State
    url: str
    urls: dict[str, str]
    token: str
    expires_at: str
    error: str | None
    checkpoint: str | None
    checkpoint_url: str | None


async def _copyable(preview: str, lookup: PreviewLookup, access: Access) -> Preview:
    found = lookup.find(preview)
    await _require_copying(access, found)
    return found


async def _require_copying(access: Access, preview: Preview) -> None:
    is_job = isinstance(access.caller, Job)
    await access.require("read" if is_job else "write", preview, no_preview(preview.name))
    if not await may_copy(access.caller, preview):
        raise Forbidden("A pull_request run may copy only its own pull request's preview.")


async def _own_copy(id: str, copies: Copies, store: Store, access: Access) -> Copy:
    copy = copies.get(id)
    if not (copy and _identity(copy.batch.maker) == _identity(access.caller)):
        raise NotFound(
            "You have no such test copy.",
            "Copies end when the server restarts. If it has, run the tests again.",
        )
    await _require_copying(access, store.previews.get(copy.batch.preview_id))
    return copy


def _identity(caller: Caller) -> tuple[str, str | None]:
    return caller.name, caller.limited_id


OwnCopy = Annotated[Copy, Provider(_own_copy)]


@routes.post("/previews/{preview}/copies", status=202, scope="create")
async def add_copies(
    preview: Annotated[Preview, Provider(_copyable)],
    asked: Body[NewCopies],
    access: Access,
    settings: Settings,
    store: Store,
    allowances: Allowances,
    service: CopyService,
) -> list[CopyJson]:
    """Start test copies of a preview.

    They begin from its present data, from a `checkpoint`, or with `fresh` from seed data. Each ends
    at its `expires_at`, unless its lease is renewed. Its `token` opens it, and nothing else.
    After a deploy that has failed, only a checkpoint can be copied.
    """
    caller, checkpoint = access.caller, None
    if asked.checkpoint and asked.fresh:
        raise Invalid("A copy begins from a checkpoint or from fresh data.", "Choose one.")
    if asked.checkpoint:
        checkpoint = checkpoints.find(store, preview, asked.checkpoint.strip().lower())
        if not await may_begin_from(caller, preview, checkpoint):
            raise Forbidden(
                f"You may not begin from the checkpoint {checkpoint.name}.",
                "A limited token needs the scope exec, and a job a checkpoint that someone named.",
            )
    async with allowances.adding(caller, lambda: asked.count):
        made = await asyncio.to_thread(
            service.make, preview.id, caller, asked.count, checkpoint, fresh=asked.fresh
        )
    source = checkpoint.name if checkpoint else "fresh data" if asked.fresh else "the preview"
    await access.audit("test", preview.name, f"{asked.count} from {source}")
    return [await _present(each, access, settings, store) for each in made]


@routes.post("/copies/{id}/renewals", scope="create")
async def renew_copy(
    copy: OwnCopy, access: Access, settings: Settings, store: Store, copies: Copies
) -> CopyJson:
    """Renew a test copy's lease, and show the copy.

    Its `state` is `starting`, `ready`, `ending` or `ended`. `error` says why it ended unasked, or
    why it was not kept.
    """
    copies.renew(copy)
    return await _present(copy, access, settings, store)


@routes.post("/copies/{id}/end", status=202, scope="create")
async def end_copy(
    copy: OwnCopy,
    asked: Body[Ending],
    access: Access,
    settings: Settings,
    store: Store,
    copies: Copies,
) -> CopyJson:
    """End a test copy.

    With `keep`, its machine becomes a checkpoint of the preview, which `checkpoint` names once
    its `state` is `ended`. A limited token needs the scope checkpoint for that.
    """
    if asked.keep and not may_keep(access.caller):
        copies.end(copy, Forbidden("This token lacks the scope checkpoint."))
    elif copy.is_live:
        copies.end(copy, keep=asked.keep)
        if copy.keeps:
            await access.audit("keep a test copy", copy.hosts.preview_name)
    return await _present(copy, access, settings, store)


async def _present(copy: Copy, access: Access, settings: Settings, store: Store) -> CopyJson:
    preview, release = store.previews.get(copy.batch.preview_id), copy.batch.release
    # The state is read first, since the worker writes it last.
    state, error, project = copy.state, str(copy.error or "") or None, release.project
    if copy.error_is_private and not await access.sees_details(preview):
        error = WITHHELD

    def url_of(label: str) -> str:
        return settings.preview_url(copy.hosts.for_view(label), preview.isolated)

    site = settings.preview_url(preview.name, preview.isolated)
    return CopyJson(
        id=copy.id,
        preview=preview.name,
        sha=release.sha,
        state=state,
        url=url_of(preview.name),
        urls={
            name: url_of(process_label(preview.name, project, name)) + (each.path or "")
            for name, each in project.endpoints.items()
        },
        token=copy.token,
        expires_at=copy.expires_at.isoformat(),
        error=error,
        checkpoint=copy.checkpoint,
        checkpoint_url=copy.checkpoint and f"{site}/.previewer/at/{copy.checkpoint}",
    )
