"""How previews look in a terminal."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import typer

from previewer.common.errors import PreviewerError
from previewer.common.guest import MAIL_REMEDY, is_mail
from previewer.common.terminal import plain


def say(line: str) -> None:
    """Print a line to standard error."""
    typer.echo(line, err=True)


def print_error(error: PreviewerError) -> None:
    typer.secho(f"Error: {error.message}", fg="red", err=True)
    if error.hint:
        say(error.hint)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Print plain columns that are never wrapped or cut, so URLs stay whole and `awk` works."""
    cells = [["-" if cell is None else plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def short(sha: str | None) -> str | None:
    return sha[:7] if sha else None


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def local_date(timestamp: str | None) -> str | None:
    return timestamp and local_time(timestamp).partition(" ")[0]


def state(preview: dict[str, Any]) -> str:
    if preview["closed_at"]:
        return "closed"
    return str(preview["state"]) if preview["available"] else "unavailable"


def source(preview: dict[str, Any]) -> str:
    if preview["repository"]:
        return f"{preview['repository']}#{preview['pull_request']}"
    if branch := preview["branch"]:
        return f"{branch['repository']}:{branch['name']}"
    if upload := preview["upload"]:
        return f"{upload['repository']}@{upload['owner'] or 'admin'}"
    return str(preview["source"])


def print_preview(preview: dict[str, Any], as_json: bool, *, in_full: bool = False) -> None:
    if as_json:
        return print_json(preview)
    others = list(preview["urls"].items())[1:]
    expiry, until = preview["expires_at"], preview["data_until"]
    deletion = preview["deletes_at"]
    lasts = (preview["kept"] or preview["branch"]) and not until
    rows = [
        ("Name", preview["name"]),
        ("URL", preview["url"]),
        *((f"URL of {process}", url) for process, url in others),
        ("Private", preview["private"] and _privacy(preview)),
        ("Your link", preview.get("your_link")),
        ("State", state(preview)),
        ("Serving", short(preview["sha"])),
        ("Restored", preview["restored"] and f"{preview['restored']}, until the next deploy"),
        ("Source", source(preview)),
        ("Made by", (token := preview["token"]) and token["name"]),
        ("Its token lost it", token and token["lost"]),
        ("Secrets", preview["upload"] and preview["upload"]["secrets"] and "yes"),
        ("Isolated", preview["isolated"] and "yes"),
        ("To approve", preview["unapproved_sha"]),
        ("OAuth callback", in_full and preview["oauth_callback"]),
        ("Runtime", preview["runtime"]),
        ("Node", preview["node"]),
        ("Expires", "never" if lasts else expiry and local_time(expiry)),
        ("Data deleted", expiry and deletion and f"{local_time(deletion)}, if it stays unused"),
        ("Data waits until", until and local_time(until)),
        *deploy_rows(preview["deploy"]),
        *_merge_rows(preview["merge"]),
        ("Blocked hosts", " ".join(preview["blocked"])),
        mail_row(preview["blocked"]),
        ("Notice", preview["notice"]),
        ("Error", preview["error"]),
    ]
    return print_table(row for row in rows if row[1])


def deploy_rows(deploy: dict[str, Any] | None) -> list[tuple[str, object]]:
    if deploy is None:
        return []
    return [
        ("Last deploy", f"{short(deploy['sha'])} {deploy['status']}"),
        *((f"  {step['name']}", _outcome(step)) for step in deploy["steps"]),
        ("Data", deploy["fate"] and deploy["fate"]["data"]),
        ("Checkpoint", deploy["checkpoint"]),
        *(("Risky", _risk(risk)) for risk in deploy["risks"]),
        ("Ignored keys", " ".join(deploy["ignored"])),
    ]


def note_token_loss(preview: dict[str, Any]) -> None:
    """Tell the user if the token that made the preview has lost it, as it can after a change."""
    if (token := preview["token"]) and token["lost"]:
        say(f"Note: {token['name']} has lost {preview['name']}, because {token['lost']}.")


def print_link(link: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(link)
    typer.echo(link["url"])
    return say(f"Its id is {link['id']}. It ends at {local_time(link['expires_at'])}.")


def mail_row(blocked: Iterable[str]) -> tuple[str, str]:
    """Return the table row that follows the blocked hosts. It is empty unless one was for mail."""
    return "Blocked mail", MAIL_REMEDY if any(map(is_mail, blocked)) else ""


def _merge_rows(merge: dict[str, Any] | None) -> list[tuple[str, object]]:
    if merge is None:
        return []
    cause = "\n".join(filter(None, (merge["inconclusive"], merge["error"]))).splitlines()
    return [
        ("Merge", f"{merge['status']}: {merge['summary']}"),
        *(("  conflict", path) for path in merge["conflicts"]),
        *(("" if index else "  cause", line) for index, line in enumerate(cause)),
    ]


def _privacy(preview: dict[str, Any]) -> str:
    ways_in = "Others need `previewer share`, and scripts a token in X-Previewer-Token."
    return f"Yes, because {preview['private_because']}. {ways_in}"


def _risk(risk: dict[str, Any]) -> str:
    if risk["kind"] == "unread":
        return f"{risk['detail']}, beginning with {risk['path']}"
    return f"{risk['path']}:{risk['line']}: {risk['kind']}: {risk['detail']}"


def _outcome(step: dict[str, Any]) -> str:
    took = f"{step['seconds']:.1f} s"
    return str(
        {"passed": took, "failed": f"failed after {took}"}.get(step["status"], step["status"])
    )
