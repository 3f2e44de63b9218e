"""All that has happened to a preview, newest first, with who did it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from previewer.server.model import BugReport, Checkpoint, Command, Comparison, Deploy, Fate, Preview
from previewer.server.store import Store
from previewer.server.web.dashboard.condition import Tone

# How many entries are shown. Older checkpoints are shown too.
SHOWN = 60

_EVENTS = {
    "push": "Push",
    "idle": "Fell asleep, as nobody used it",
    "evicted": "Fell asleep, as its memory was needed",
    "woken": "Woken by a visit",
    "approved": "Approval",
    "crashed": "Its machine stopped unexpectedly, and its last writes may be lost",
    "lost": "Its machine was lost, with its data",
    "recovered": "Its processes stay up again",
    "expired": "Expired, so its machine was removed",
    "closed": "Its pull request was closed",
    "reopened": "Its pull request was reopened",
    "purged": "Its data was deleted, as its wait had ended",
    "dropped": "Its unused data was deleted, to make room",
}
_BRANCH_EVENTS = _EVENTS | {
    "closed": "Its branch was deleted, or is no longer previewed",
    "reopened": "Its branch is back",
}
_COMMANDS = {
    "remove_checkpoint": "Remove",
    "report": "Bug report",
    "diff": "Compare with",
    "test": "Copy for tests",
}
_TONES: dict[str, Tone] = {
    "succeeded": "good",
    "failed": "bad",
    "running": "busy",
    "pending": "busy",
}


@dataclass(frozen=True)
class Entry:
    id: str
    at: datetime
    title: str
    actor: str | None = None
    sha: str | None = None
    # The status of a deploy or a command.
    status: str | None = None
    error: str | None = None
    fate: Fate | None = None
    deploy: Deploy | None = None
    checkpoint: Checkpoint | None = None
    comparison: Comparison | None = None
    report: BugReport | None = None

    @property
    def tone(self) -> Tone:
        return _TONES.get(self.status or "", "quiet")


def title_of(command: Command) -> str:
    words = (_COMMANDS.get(command.kind, command.kind.capitalize()), command.name)
    return " ".join(filter(None, words))


def timeline(store: Store, preview: Preview) -> list[Entry]:
    entries = sorted(_entries(store, preview), key=lambda each: each.at, reverse=True)
    return [each for number, each in enumerate(entries) if number < SHOWN or each.checkpoint]


def _entries(store: Store, preview: Preview) -> Iterator[Entry]:
    id, titles = preview.id, _BRANCH_EVENTS if preview.branch_id else _EVENTS
    events, commands = store.events.all(preview_id=id), store.commands.all(owner_id=id)
    deploys, checkpoints = store.deploys.all(owner_id=id), store.checkpoints.all(preview_id=id)
    reports = {each.command_id: each for each in store.bug_reports.all(preview_id=id)}
    comparisons = {each.deploy_id or each.id: each for each in store.comparisons.all(preview_id=id)}
    # A checkpoint has the id of the command or the deploy that made it.
    causes = {each.deploy_id or each.id: each for each in commands}
    pushers = {each.sha: each.actor for each in events if each.kind == "push"}
    actors = {each.id: pushers.get(each.sha) for each in deploys}
    actors |= {key: each.actor for key, each in causes.items()}
    actors |= {key: each.author for key, each in reports.items()}

    for event in events:
        yield Entry(event.id, event.created_at, titles[event.kind], event.actor, event.sha)
    for deploy in deploys:
        yield Entry(
            f"deploy-{deploy.id}",
            deploy.created_at,
            title_of(cause) if (cause := causes.get(deploy.id)) else "Deploy",
            actors[deploy.id],
            deploy.sha,
            deploy.status,
            fate=deploy.fate if deploy.status == "succeeded" else None,
            deploy=deploy,
            comparison=comparisons.get(deploy.id),
        )
    for saved in checkpoints:
        yield Entry(
            f"checkpoint-{saved.id}",
            saved.created_at,
            saved.name,
            actors.get(saved.id),
            saved.release.sha,
            checkpoint=saved,
            report=reports.get(saved.id),
        )
    shown = {each.id for each in checkpoints if not each.is_automatic}
    for command in commands:
        if command.id not in shown and not command.deploy_id:
            yield Entry(
                command.id,
                command.created_at,
                title_of(command),
                actors[command.id],
                status=command.status,
                error=command.error,
                fate=command.fate,
                comparison=comparisons.get(command.id),
                report=reports.get(command.id),
            )
