"""The routes that have a pull request built: an approval, and the action's request."""

import asyncio
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from previewer.common.errors import Conflict, Forbidden, NotFound, Unavailable
from previewer.server import policy
from previewer.server.auth.callers import Caller, Job
from previewer.server.forges.forge import Forge
from previewer.server.model import Delivery, PullRequest, pull_request_id
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.service import PreviewService
from previewer.server.pulls.service import PullService
from previewer.server.store import Store
from previewer.server.web import inputs
from previewer.server.web.access import Access, Writable
from previewer.server.web.inputs import Body
from previewer.server.web.presenter import Presenter, PreviewJson
from previewer.server.web.routing import Provider, Routes
from previewer.server.web.slow_work import SlowWork

READ_SECONDS = 120

routes = Routes()


class Approval(inputs.Input):
    sha: str = Field(max_length=200)


class Trigger(inputs.Input):
    sha: inputs.Sha
    pull_request: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    # `owner:branch`, for an event that does not say the pull request's number.
    head: Annotated[str, Field(max_length=400)] | None = None


class TriggerJson(TypedDict):
    preview: str | None
    command: str | None
    skipped: str | None


@routes.post("/previews/{preview}/approvals", status=202)
async def add_approval(
    preview: Writable,
    asked: Body[Approval],
    access: Access,
    store: Store,
    lookup: PreviewLookup,
    present: Presenter,
    pull_service: PullService,
) -> PreviewJson:
    """Approve a fork's commit."""
    if preview.pull_request_id is None:
        raise Conflict(f"{preview.name} is not a fork's preview.", "It needs no approval.")
    pull = store.pull_requests.get(preview.pull_request_id)
    pull = await _reread(store, pull_service, pull.repository_id, pull.number)
    # The code host may have taken minutes, in which the caller may have lost access.
    await access.require("write", preview)
    pull = await _approve(store, pull_service, pull, asked.sha, access.caller.name)
    await access.audit("approve", preview.name, asked.sha)
    if pull.refusal:
        raise Conflict("It is approved, but gets no preview.", pull.refusal)
    return present.preview(lookup.find(preview.name))


async def _trusted_job(caller: Caller, store: Store, pull_service: PullService) -> Job:
    if not isinstance(caller, Job):
        raise Forbidden("Only an Actions job may ask this.", "Use the job's OIDC token.")
    if caller.own_pull is not None and not store.pull_requests.count(
        id=pull_request_id(caller.repository.id, caller.own_pull)
    ):
        # Only the code host can say whether its pull request is from a fork.
        await _reread(store, pull_service, caller.repository.id, caller.own_pull)
    if not caller.is_trusted():
        raise Forbidden("A fork wrote this workflow.", "For forks, use workflow_run.")
    return caller


@routes.post("/actions/previews")
async def trigger(
    job: Annotated[Job, Provider(_trusted_job)],
    asked: Body[Trigger],
    access: Access,
    forge: Forge | None,
    store: Store,
    lookup: PreviewLookup,
    present: Presenter,
    slow: SlowWork,
    pull_service: PullService,
    service: PreviewService,
) -> TriggerJson:
    """Ask as an Actions job.

    The job says only where to look. The code host and the repository's rules say what is built.
    """
    assert forge, "no job is identified without it"
    repository = job.repository
    if (number := asked.pull_request) is None:
        pulls = await slow.forge.run(
            repository.id, forge.reader.open_pull_requests, repository, asked.head
        )
        number = next((each.number for each in pulls if each.head_sha == asked.sha), None)
    if number is None:
        return _skipped(f"{asked.sha[:7]} is not the head of an open pull request.")
    if job.own_pull not in (None, number):
        raise Forbidden("A pull_request run may ask only for its own pull request.")
    pull = await _reread(store, pull_service, repository.id, number)
    reference = f"{repository.full_name}#{number}"
    await access.audit("ask for a preview", reference, asked.sha)

    if job.claims.event_name == "workflow_dispatch" and policy.is_stranger(pull.provenance):
        # A workflow can dispatch another, and then a fork's push would have approved itself.
        actor = job.claims.actor
        if actor.endswith("[bot]") or not await slow.forge.run(
            repository.id, forge.reader.can_write, repository, actor
        ):
            raise Forbidden(f"{actor} is not a person with write permission, so cannot approve.")
        pull = await _approve(store, pull_service, pull, asked.sha, actor)
        await access.audit("approve", reference, asked.sha)
    if not pull.open or pull.head_sha != asked.sha:
        return _skipped(f"{asked.sha[:7]} is no longer the head of an open pull request.")

    preview = lookup.of_pull_request(pull.id)
    shown = present.preview(preview) if preview else None
    if reason := _reason_to_skip(pull, shown):
        return _skipped(reason)
    command = None
    if _needs_deploy(job, pull, shown):
        command = (
            await asyncio.to_thread(service.submit, reference, "deploy", by=job.claims.actor)
        ).id
    return TriggerJson(preview=lookup.find(reference).name, command=command, skipped=None)


def _reason_to_skip(pull: PullRequest, preview: PreviewJson | None) -> str | None:
    if pull.refusal and pull.refusal_is_fault:
        raise Conflict(pull.refusal)
    if pull.refusal or not (preview or pull.dismissed_sha):
        return pull.refusal or "It has no previewer.toml, or lacks the label that it names."
    if policy.awaits_approval(pull):
        return f"It is from a fork. To approve it, comment: /preview deploy {pull.head_sha}"
    return None


def _needs_deploy(job: Job, pull: PullRequest, preview: PreviewJson | None) -> bool:
    """Whether the head will not come to serve unless it is asked for."""
    if preview is None:
        return True
    if not (preview["settled"] and preview["wanted_sha"] == pull.head_sha):
        return False
    retry = preview["error"] and job.claims.run_attempt > 1
    return bool(retry or preview["state"] == "expired" or preview["restored"])


def _skipped(reason: str) -> TriggerJson:
    return TriggerJson(preview=None, command=None, skipped=reason)


async def _reread(
    store: Store, pull_service: PullService, repository_id: str, number: int
) -> PullRequest:
    return await _once_read(
        store, await asyncio.to_thread(pull_service.reread, repository_id, number)
    )


async def _approve(
    store: Store, pull_service: PullService, pull: PullRequest, sha: str, by: str
) -> PullRequest:
    return await _once_read(store, await asyncio.to_thread(pull_service.approve, pull, sha, by=by))


async def _once_read(store: Store, delivery: Delivery) -> PullRequest:
    for _ in range(READ_SECONDS * 20):
        if store.deliveries.count(id=delivery.id, handled=True):
            id = pull_request_id(delivery.repository_id, delivery.number or 0)
            if pull := store.pull_requests.last(id=id):
                return pull
            raise NotFound(
                f"The code host shows no pull request {delivery.number}.", "Check its number."
            )
        await asyncio.sleep(0.05)
    raise Unavailable(
        "The code host has not answered yet.", "The server keeps trying. Ask again later."
    )
