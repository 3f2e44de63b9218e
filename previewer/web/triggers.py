"""The API's routes that have a pull request built: an approval, and the action's request."""

import asyncio
from typing import Annotated

from aiohttp import web
from pydantic import Field

from previewer.auth.callers import Job
from previewer.errors import Conflict, Forbidden, NotFound, Unavailable
from previewer.lifecycle import asks
from previewer.lifecycle.approval import approve
from previewer.lifecycle.context import Context
from previewer.model import Delivery, PullRequest, State, pull_request_id
from previewer.web import inputs
from previewer.web.auth import CALLER, CONTEXT, audit, preview_in
from previewer.web.views import TriggerView, show_preview

READ_SECONDS = 120

routes = web.RouteTableDef()


class Approval(inputs.Input):
    sha: str = Field(max_length=200)


class Trigger(inputs.Input):
    sha: inputs.Sha
    pull_request: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    # `owner:branch`, for an event that does not say the pull request's number.
    head: Annotated[str, Field(max_length=400)] | None = None


@routes.post("/previews/{preview}/approvals")
async def add_approval(request: web.Request) -> web.Response:
    context, preview = request.app[CONTEXT], await preview_in(request)
    asked = await inputs.body(request, Approval)
    if preview.pull_request_id is None:
        raise Conflict(f"{preview.name} is not a fork's preview.", "It needs no approval.")
    pull = context.store.pull_requests.get(preview.pull_request_id)
    pull = await _approve(
        context, await _reread(context, pull.repository_id, pull.number), asked.sha
    )
    await audit(request, "approve", preview.name, asked.sha)
    if pull.refusal:
        raise Conflict("It is approved, but gets no preview.", pull.refusal)
    return web.json_response(show_preview(context, await preview_in(request)), status=202)


@routes.post("/actions/previews")
async def trigger(request: web.Request) -> web.Response:
    """The job says only where to look. GitHub and the repository's rules say what is built."""
    context, job = request.app[CONTEXT], request[CALLER]
    if not isinstance(job, Job) or context.github is None:
        raise Forbidden("Only a GitHub Actions job may ask this.", "Use the job's OIDC token.")
    asked, github, repository = await inputs.body(request, Trigger), context.github, job.repository
    if (number := asked.pull_request) is None:
        pulls = await asyncio.to_thread(github.open_pull_requests, repository, asked.head)
        number = next((each.number for each in pulls if each.head_sha == asked.sha), None)
    if number is None:
        return _skipped(f"{asked.sha[:7]} is not the head of an open pull request.")
    if job.own_pull not in (None, number):
        raise Forbidden("A pull_request run may ask only for its own pull request.")
    pull = await _reread(context, repository.id, number)
    if not job.is_trusted():
        raise Forbidden("A fork wrote this workflow.", "For forks, use workflow_run.")
    reference = f"{repository.full_name}#{number}"
    await audit(request, "ask for a preview", reference, asked.sha)

    if job.claims.event_name == "workflow_dispatch" and pull.fork:
        # A workflow can dispatch another, and then a fork's push would have approved itself.
        actor = job.claims.actor
        if actor.endswith("[bot]") or not await asyncio.to_thread(
            github.can_write, repository, actor
        ):
            raise Forbidden(f"{actor} is not a person with write permission, so cannot approve.")
        pull = await _approve(context, pull, asked.sha)
        await audit(request, "approve", reference, asked.sha)
    if not pull.open or pull.head_sha != asked.sha:
        return _skipped(f"{asked.sha[:7]} is no longer the head of an open pull request.")
    return await asyncio.to_thread(_build, context, job, pull)


def _build(context: Context, job: Job, pull: PullRequest) -> web.Response:
    preview = context.previews.of_pull_request(pull.id)
    if pull.refusal and pull.refusal_is_fault:
        raise Conflict(pull.refusal)
    if pull.refusal or not (preview or pull.dismissed_sha):
        return _skipped(
            pull.refusal or "It has no previewer.toml, or lacks the label that it names."
        )
    if pull.awaits_approval:
        return _skipped(
            f"It is from a fork. To approve it, comment: /preview deploy {pull.head_sha}"
        )
    reference = f"{job.repository.full_name}#{pull.number}"
    settled = preview and preview.settled_sha == pull.head_sha
    retry = preview and settled and preview.error and job.claims.run_attempt > 1
    command = None
    if (
        preview is None
        or retry
        or (settled and (preview.state is State.EXPIRED or preview.restored))
    ):
        command = asks.submit(context, reference, "deploy")
    name = context.previews.find(reference).name
    return web.json_response(
        TriggerView(preview=name, command=command.id if command else None, skipped=None)
    )


def _skipped(reason: str) -> web.Response:
    return web.json_response(TriggerView(preview=None, command=None, skipped=reason))


async def _approve(context: Context, pull: PullRequest, sha: str) -> PullRequest:
    return await _once_read(context, await asyncio.to_thread(approve, context, pull, sha))


async def _reread(context: Context, repository_id: str, number: int) -> PullRequest:
    return await _once_read(
        context, await asyncio.to_thread(context.previews.reread, repository_id, number)
    )


async def _once_read(context: Context, delivery: Delivery) -> PullRequest:
    for _ in range(READ_SECONDS * 20):
        if context.store.deliveries.count(id=delivery.id, handled=True):
            id = pull_request_id(delivery.repository_id, delivery.number or 0)
            if pull := context.store.pull_requests.last(id=id):
                return pull
            raise NotFound(f"GitHub shows no pull request {delivery.number}.", "Check its number.")
        await asyncio.sleep(0.05)
    raise Unavailable("GitHub has not answered yet.", "The server keeps trying. Ask again later.")
