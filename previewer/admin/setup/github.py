"""Setting up GitHub: making the App from a manifest, and awaiting its first webhook."""

import json
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

import tomlkit

from previewer.admin.doctor import answers
from previewer.admin.setup.config_file import read_document, write_private
from previewer.common.config.github import GitHubSettings, web_url_of
from previewer.common.errors import Unavailable
from previewer.common.templating import templates_in
from previewer.server.forges.github import app, schemas

WAIT_SECONDS = 3600  # as long as GitHub's code is good for
POLL_SECONDS = 5

Say = Callable[[str], None]


def create_app(path: Path, url: str, api_url: str, organisation: str | None, say: Say) -> None:
    owner = f"/organizations/{quote(organisation, safe='')}" if organisation else ""
    code = _await_code(f"{web_url_of(api_url)}{owner}/settings/apps/new", url, say)
    _save(path, api_url, app.claim_app(api_url, code))
    say(f"The App is made. Its credentials are beside {path}.")


def await_webhook(url: str, settings: GitHubSettings, say: Say) -> None:
    """Wait until a webhook arrives, asking GitHub to deliver the last one again.

    GitHub pinged the App before any server knew its secret, so that delivery failed.
    """
    github_app = app.App(settings)
    say(f"Install the App on your repositories: {github_app.describe().html_url}/installations/new")
    say("Waiting for a webhook. Ctrl-C loses nothing.")
    told, deadline = None, time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        last = next(iter(github_app.deliveries()), None)
        if last and last.arrived:
            return say(f"A webhook arrived ({last.event}). Open a pull request.")
        if last and last.status != told:
            say(f"GitHub's last delivery failed: {(told := last.status)}")
        if last and answers(url):
            github_app.redeliver(last.id)
        time.sleep(POLL_SECONDS)
    raise Unavailable("No webhook has arrived.", "Run `previewer doctor` on the server.")


class _Quiet(WSGIRequestHandler):
    # Browsers open connections that they may never use.
    timeout = 2

    def handle(self) -> None:
        try:
            super().handle()
        except TimeoutError:
            return

    def log_message(self, format: str, *args: object) -> None:
        pass


def _await_code(form_url: str, url: str, say: Say) -> str:
    """Serve a form that posts the App's manifest, and return the code that GitHub sends back.

    Only a browser that is logged in to GitHub can post a manifest.
    """
    state, codes = secrets.token_urlsafe(), list[str]()

    def respond(environment: WSGIEnvironment, start: StartResponse) -> list[bytes]:
        query = parse_qs(environment["QUERY_STRING"])
        if query.get("state") != [state]:
            start("404 Not Found", [])
            return []
        codes.extend(query.get("code", []))
        manifest = json.dumps(app.manifest(f"previewer {urlsplit(url).hostname}"[:34], url, local))
        page = templates_in("admin/templates", "server/templates").get_template("setup.html")
        start("200 OK", [("Content-Type", "text/html; charset=utf-8")])
        action = f"{form_url}?state={state}"
        return [
            page.render(
                done=codes, action=action, manifest=manifest, needs=app.PERMISSIONS
            ).encode()
        ]

    with make_server("127.0.0.1", 0, respond, handler_class=_Quiet) as server:
        port, deadline = server.server_port, time.monotonic() + WAIT_SECONDS
        local, server.timeout = f"http://127.0.0.1:{port}/", 1
        say(f"Open {local}?state={state}")
        say(f"From another computer, first run: ssh -L {port}:127.0.0.1:{port} HOST")
        while not codes:
            if time.monotonic() > deadline:
                raise Unavailable("No App was made within an hour.", "Run this again.")
            server.handle_request()
    return codes[0]


def _save(path: Path, api_url: str, made: schemas.NewApp) -> None:
    files = {
        "private_key_file": ("app.pem", made.pem),
        "webhook_secret_file": ("webhook-secret", made.webhook_secret),
        "client_secret_file": ("client-secret", made.client_secret),
    }
    table = {"api_url": api_url, "app_id": made.id, "client_id": made.client_id}
    for key, (name, secret) in files.items():
        write_private(path.with_name(name), secret, secret=True)
        table[key] = name
    document = read_document(path)
    document["github"] = table | {"repositories": [f"{made.owner.login}/*"]}
    write_private(path, tomlkit.dumps(document))
