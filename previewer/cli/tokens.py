"""Commands for logins, links, limited tokens and the audit trail."""

import hashlib
import secrets
import time
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

import typer

from previewer.cli.optional_preview import OnPreview
from previewer.cli.options import AsJson, Expires, P, connect, split_words
from previewer.cli.output import local_time, print_json, print_link, print_table, say
from previewer.cli.saved_login import save_login
from previewer.common.errors import Unauthorized

LOGIN_SECONDS = 600

app = typer.Typer()
token = typer.Typer(help="Manage logins, links and limited tokens.", no_args_is_help=True)
app.add_typer(token, name="token")


@app.command()
def login(url: Annotated[str, typer.Argument(envvar="PREVIEWER_URL", metavar="URL")]) -> None:
    """Log in through a browser, on any computer. The login lasts 30 days.

    Its token is saved in ~/.config/previewer/login.json.
    """
    from previewer.cli.client import Client

    url, secret = url.strip().rstrip("/"), secrets.token_urlsafe()
    client, digest = Client(url, secret), hashlib.sha256(secret.encode()).hexdigest()
    say(f"Open {url}/terminal?digest={digest}")
    say(f"It should show the code {digest[:4]}-{digest[4:8]}.")
    for _ in range(LOGIN_SECONDS):
        with suppress(Unauthorized):
            name = client.get("/me")["name"]
            save_login(url, secret)
            return say(f"Logged in as {name}.")
        time.sleep(1)
    raise Unauthorized("The login was not approved in time.", "Run this again.")


@app.command(cls=OnPreview)
def share(preview: P, expires: Expires = "7d", as_json: AsJson = False) -> None:
    """Print a link that opens a private preview without a login. `token rm` revokes it."""
    from previewer.cli.client import preview_path

    path = f"{preview_path(preview)}/shares"
    print_link(connect().send("POST", path, json={"expires_in": expires}).json(), as_json)


@token.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="For the audit trail.")],
    scopes: Annotated[
        list[str],
        typer.Option(
            "--scope",
            metavar="SCOPE,...",
            help="read, create, deploy, checkpoint, exec, egress, secrets or remove.",
        ),
    ],
    repositories: Annotated[
        list[str] | None, typer.Option("--repo", metavar="OWNER/REPO", help="Only its previews.")
    ] = None,
    prefix: Annotated[str, typer.Option(help="Only previews whose names begin so.")] = "",
    machines: Annotated[int, typer.Option(help="How many it may have made at a time.")] = 5,
    isolated: Annotated[bool, typer.Option("--isolated", help="Only isolated machines.")] = False,
    egress: Annotated[
        list[str] | None, typer.Option(metavar="HOST,...", help="What it may let a machine reach.")
    ] = None,
    expires: Expires = "30d",
    as_json: AsJson = False,
) -> None:
    """Print a new token that has only a part of your rights. It is shown once."""
    asked = {
        "name": name.strip().lower(),
        "scopes": split_words(scopes),
        "repositories": split_words(repositories),
        "prefix": prefix.strip().lower(),
        "machines": machines,
        "isolated": isolated,
        "egress": split_words(egress),
        "expires_in": expires,
    }
    made = connect().send("POST", "/tokens", json=asked).json()
    if as_json:
        return print_json(made)
    until = local_time(made["expires_at"])
    say(f"It lasts until {until}. `previewer token rm {made['id']}` revokes it.")
    return typer.echo(made["token"])


@token.command()
def ls(as_json: AsJson = False) -> None:
    """List your logins and tokens, and your previews' links. The admin sees all."""
    tokens = connect().get("/tokens")
    if as_json:
        return print_json(tokens)
    rows = [
        (t["id"], t["kind"], t["owner"], t["preview"], local_time(t["expires_at"]), _scopes(t))
        for t in tokens
    ]
    return print_table([("ID", "KIND", "OWNER", "PREVIEW", "EXPIRES", "LIMITS"), *rows])


def _scopes(token: dict[str, Any]) -> str:
    limits = token["limits"]
    return f"{limits['name']}: {' '.join(limits['scopes'])}" if limits else ""


@token.command()
def rm(id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Revoke one, at once."""
    connect().send("DELETE", f"/tokens/{quote(id, safe='')}")
    say(f"Revoked {id}.")


@app.command()
def audit(
    limit: Annotated[int, typer.Option(help="How many of the newest entries.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show who did what. For the admin."""
    entries = connect().get(f"/audit?limit={limit}")
    if as_json:
        return print_json(entries)
    rows = [
        (local_time(e["created_at"]), e["actor"], e["action"], e["subject"], e["detail"])
        for e in entries
    ]
    return print_table([("TIME", "WHO", "DID", "TO", ""), *rows])
