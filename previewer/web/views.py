"""Records as the API shows them. These field names are public."""

from previewer.deploy.plan import process_urls
from previewer.lifecycle.context import Context
from previewer.model import Checkpoint, Command, Deploy, Preview

Json = dict[str, object]


def show_preview(context: Context, preview: Preview) -> Json:
    settings, store, release = context.settings, context.store, preview.release
    pull = store.pull_requests.get(preview.pull_request_id) if preview.pull_request_id else None
    deploy = store.deploys.last(preview_id=preview.id)
    return {
        "name": preview.name,
        "url": settings.preview_url(preview.name),
        "urls": process_urls(settings, preview.name, release.project) if release else {},
        "state": preview.state,
        "sha": release.sha if release else None,
        "wanted_sha": preview.wanted_sha,
        "isolated": False,
        "runtime": preview.runtime,
        "error": (pull and pull.refusal_is_fault and pull.refusal) or preview.error,
        "notice": preview.notice,
        "restored": preview.restored,
        "source": preview.source,
        "repository": store.repositories.get(pull.repository_id).full_name if pull else None,
        "pull_request": preview.number,
        "created_at": preview.created_at.isoformat(),
        "deploy": show_deploy(deploy) if deploy else None,
    }


def show_deploy(deploy: Deploy) -> Json:
    fields = {"id", "sha", "status", "steps", "error", "created_at", "finished_at"}
    fields |= {"checkpoint", "rewind", "risks"}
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
