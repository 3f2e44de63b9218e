"""Records as the API shows them. These field names are public."""

from previewer.deploy.plan import process_urls
from previewer.lifecycle.context import Context
from previewer.lifecycle.idleness import expires_at
from previewer.model import Checkpoint, Command, Deploy, Preview

Json = dict[str, object]

PLAIN_TEXT = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}


def show_preview(context: Context, preview: Preview) -> Json:
    settings, store, release = context.settings, context.store, preview.release
    pull = store.pull_requests.get(preview.pull_request_id) if preview.pull_request_id else None
    deploy = store.deploys.last(preview_id=preview.id)
    visited_at = context.traffic.last_activity(preview.id) or preview.active_at
    active_at = max(preview.active_at, visited_at)
    expiry = expires_at(preview.model_copy(update={"active_at": active_at}), settings.limits)
    return {
        "name": preview.name,
        "url": settings.preview_url(preview.name),
        "urls": process_urls(settings, preview.name, release.project) if release else {},
        "state": preview.state,
        "sha": release.sha if release else None,
        "wanted_sha": preview.wanted_sha,
        "settled": preview.wanted_sha == preview.settled_sha,
        "isolated": preview.isolated,
        "runtime": preview.runtime,
        "error": (pull and pull.refusal_is_fault and pull.refusal) or preview.error,
        "notice": preview.notice,
        "restored": preview.restored,
        "source": preview.source,
        "repository": store.repositories.get(pull.repository_id).full_name if pull else None,
        "pull_request": preview.number,
        "created_at": preview.created_at.isoformat(),
        "unapproved_sha": pull.head_sha if pull and pull.awaits_approval else None,
        "blocked": preview.blocked,
        "kept": preview.kept,
        "expires_at": expiry.isoformat() if expiry else None,
        "deploy": show_deploy(deploy) if deploy else None,
    }


def show_bases(context: Context, builder: Preview) -> Json:
    store = context.store
    repository = context.repository(builder.origin)
    bases = store.bases.all(origin=builder.origin, isolated=builder.isolated)
    return {
        "builder": builder.name,
        "repository": repository.full_name if repository else None,
        "isolated": builder.isolated,
        "shas": [each.release.sha for each in reversed(bases)],
        "building": builder.wanted_sha if builder.wanted_sha != builder.settled_sha else None,
        "error": builder.error,
    }


def show_deploy(deploy: Deploy) -> Json:
    fields = {"id", "sha", "status", "steps", "error", "created_at", "finished_at"}
    fields |= {"checkpoint", "rewind", "risks", "base", "ignored"}
    return deploy.model_dump(mode="json", include=fields)


def show_checkpoint(checkpoint: Checkpoint) -> Json:
    return {
        "name": checkpoint.name,
        "sha": checkpoint.release.sha,
        "created_at": checkpoint.created_at.isoformat(),
        "reason": checkpoint.reason,
    }


def show_command(context: Context, command: Command) -> Json:
    fields = {"id", "kind", "name", "status", "error", "deploy_id"}
    name = context.store.previews.get(command.preview_id).name
    return {"preview": name, **command.model_dump(mode="json", include=fields)}
