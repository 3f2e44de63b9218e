"""What `previewer doctor` asks GitHub about the App."""

from collections.abc import Iterator

from previewer.common.config.github import GitHubSettings
from previewer.common.findings import Finding
from previewer.server.forges.github.app import App


def examine(settings: GitHubSettings) -> Iterator[Finding]:
    if settings.app_id:
        yield from (check(App(settings)) for check in (_permissions, _deliveries))


def _permissions(app: App) -> Finding:
    if lacking := app.lacking():
        remedy = "Add that in the App's settings, then accept it for each installation."
        return Finding("permissions", "fail", f"the App lacks {', '.join(lacking)}", remedy)
    return Finding("permissions", "ok", "the App has every permission and event")


def _deliveries(app: App) -> Finding:
    if not (recent := app.deliveries()):
        return Finding("webhooks", "warn", "GitHub has sent none lately", "Install the App.")
    failed = sum(not each.arrived for each in recent)
    detail = f"{failed} of GitHub's last {len(recent)} deliveries failed"
    if recent[0].arrived:
        return Finding("webhooks", "ok", f"the last one arrived; {detail}")
    remedy = (
        "Give the App the same secret as github.webhook_secret."
        if recent[0].status_code == 401
        else "Check that the App's webhook URL is `url` followed by /webhook, and is reachable."
    )
    return Finding("webhooks", "fail", f"{detail}, the last with: {recent[0].status}", remedy)
