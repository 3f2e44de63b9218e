"""Asks previewer for a preview with the job's OIDC token. Needs only the standard library."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

POLL_SECONDS = 1
TOKEN_SECONDS = 120  # GitHub's last five minutes
PATIENCE_SECONDS = 120  # for a server that is restarting
LEASE_SECONDS = 60
RENEW_SECONDS = 10
COPY_MINUTES = 120  # the longest that a copy lasts


class Failure(Exception):
    pass


class Server:
    def __init__(self, url, minutes, request_seconds=300):
        self._url, self._request_seconds = url, request_seconds
        self._deadline = time.monotonic() + minutes * 60
        self._token, self._token_until = "", 0

    def call(self, path, body=None):
        give_up = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < self._deadline:
            try:
                return self._fetch(f"{self._url}/api/v1{path}", self._fresh_token(), body)
            except (OSError, HTTPException) as error:
                refused = isinstance(error, HTTPError) and error.code not in (502, 503, 504)
                if refused or time.monotonic() > give_up:
                    raise Failure(explain(error)) from None
            time.sleep(5 * POLL_SECONDS)
        raise Failure("The preview was not ready in time. Raise timeout-minutes.")

    def json(self, path, body=None):
        return json.loads(self.call(path, body))

    def _fresh_token(self):
        if not (url := os.environ.get("ACTIONS_ID_TOKEN_REQUEST_URL")):
            raise Failure(
                "This job has no OIDC token. Give it `permissions: id-token: write`. "
                "A fork's pull_request run never has one: use workflow_run."
            )
        if time.monotonic() >= self._token_until:
            url = f"{url}&audience={quote(self._url, safe='')}"
            answer = self._fetch(url, os.environ["ACTIONS_ID_TOKEN_REQUEST_TOKEN"])
            self._token = json.loads(answer)["value"]
            self._token_until = time.monotonic() + TOKEN_SECONDS
        return self._token

    def _fetch(self, url, token, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = Request(url, data, {"Content-Type": "application/json"})
        request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urlopen(request, timeout=self._request_seconds) as response:
            return response.read()


def explain(error):
    try:
        refusal = json.load(error)
        return f"{refusal['error']} {refusal['hint'] or ''}"
    except (AttributeError, ValueError, KeyError):
        return f"The server does not answer as previewer would: {error}. Check `server`."


def given(name):
    return os.environ.get(f"INPUT_{name}", "").strip()


def wanted(event):
    asked = {}
    if pull := event.get("pull_request"):
        asked = {"pull_request": pull["number"], "sha": pull["head"]["sha"]}
    elif run := event.get("workflow_run"):
        asked = {"sha": run["head_sha"]}
        if run.get("head_repository"):
            asked["head"] = f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
    inputs = {"pull_request": given("PULL_REQUEST").lstrip("#"), "sha": given("SHA").lower()}
    asked |= {key: value for key, value in inputs.items() if value}
    if "sha" not in asked:
        raise Failure("This event names no commit. Give the input `sha`.")
    return asked


@contextmanager
def as_plain_text():
    """Keep the runner from obeying lines that begin with two colons. The log is a stranger's."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{token}::", flush=True)


def follow(server, name, command, sha):
    """Copy the log until the commit has been tried or overtaken, and return the preview."""
    offsets = {}
    while True:
        pending = command and server.json(f"/commands/{command}")["status"] == "pending"
        preview = server.json(f"/previews/{name}")
        if (deploy := preview["deploy"]) and deploy["sha"] == sha:
            id = deploy["id"]
            while data := server.call(f"/deploys/{id}/log?offset={offsets.setdefault(id, 0)}"):
                offsets[id] += len(data)
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
        if preview["wanted_sha"] != sha or (preview["settled"] and not pending):
            return preview
        time.sleep(POLL_SECONDS)


def copy_wanted():
    """Return the request for a copy, or None."""
    kind, checkpoint = given("COPY").lower() or "false", given("FROM")
    if kind not in ("true", "fresh", "false") or (checkpoint and kind != "true"):
        raise Failure("`copy` must be true, fresh or false, and `from` needs `copy: true`.")
    return None if kind == "false" else {"checkpoint": checkpoint or None, "fresh": kind == "fresh"}


def renew(server, id):
    return server.json(f"/copies/{quote(id, safe='')}/renewals", {})


def start_copy(server, name, asked):
    (copy,) = server.json(f"/previews/{name}/copies", asked)
    print(f"::add-mask::{copy['token']}", flush=True)
    while (copy := renew(server, copy["id"]))["state"] == "starting":
        time.sleep(POLL_SECONDS / 5)
    if copy["state"] != "ready":
        raise Failure(f"The copy could not start. {copy['error']}")
    return copy


def leave_renewer(id):
    """Start a process that outlasts this step. It ends with the job, as its tokens do."""
    null = subprocess.DEVNULL
    command = [sys.executable, "-I", __file__, id]
    subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)


def keep_renewing(id):
    """Renew the lease until the copy ends. One request that fails or hangs must not end it."""
    server = Server(given("SERVER").rstrip("/"), COPY_MINUTES, request_seconds=RENEW_SECONDS)
    renewed_at = time.monotonic()
    while time.monotonic() - renewed_at < LEASE_SECONDS:
        with suppress(Failure):
            if renew(server, id)["state"] != "ready":
                return
            renewed_at = time.monotonic()
        time.sleep(RENEW_SECONDS)


def end_copy(server, id):
    """End the copy. That it has gone already fails no job."""
    failed = os.environ.get("JOB_STATUS") == "failure"
    try:
        copy = server.json(f"/copies/{quote(id, safe='')}/end", {"keep": failed})
        while copy["state"] != "ended":
            time.sleep(POLL_SECONDS / 5)
            copy = renew(server, id)
    except Failure as failure:
        what = "Whether the copy is kept is not known." if failed else "The copy was not ended."
        annotate("warning", f"{what} {failure}")
        return
    if link := copy["checkpoint_url"]:
        annotate("notice", f"The copy is kept as the checkpoint {copy['checkpoint']}: {link}")
        set_outputs(checkpoint=link)
    elif copy["error"]:
        what = "was not kept" if failed else "had ended early"
        annotate("warning", f"The copy {what}. {copy['error']}")


def annotate(level, message):
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level} title=previewer::{escaped}")


def set_outputs(**outputs):
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as file:
        file.writelines(f"{key}={' '.join(value.split())}\n" for key, value in outputs.items())


def main():
    if (
        not given("SERVER").startswith(("https://", "http://"))
        or not given("TIMEOUT_MINUTES").isdecimal()
    ):
        raise Failure("`server` must be a URL, and `timeout-minutes` a whole number.")
    server = Server(given("SERVER").rstrip("/"), int(given("TIMEOUT_MINUTES")))
    if given("END"):
        end_copy(server, given("END"))
        return
    copy, copying = None, copy_wanted()
    asked = wanted(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()))
    answer = server.json("/actions/previews", asked)
    if not (skipped := answer["skipped"]):
        with as_plain_text():
            preview = follow(server, answer["preview"], answer["command"], asked["sha"])
        if preview["wanted_sha"] != asked["sha"]:
            skipped = "A newer commit took its place."
        elif preview["error"]:
            raise Failure(preview["error"])
        elif copying:
            copy = start_copy(server, preview["name"], copying)
            if copy["sha"] != asked["sha"] and not copying["checkpoint"]:
                server.json(f"/copies/{copy['id']}/end", {})
                skipped = "Another commit took its place."
    if skipped:
        annotate("warning", f"No preview was built. {skipped}")
        set_outputs(skipped=skipped)
    elif copy:
        leave_renewer(copy["id"])
        annotate("notice", f"{copy['url']} is a copy of {preview['name']} at {copy['sha'][:7]}.")
        set_outputs(url=copy["url"], name=preview["name"], sha=copy["sha"])
        set_outputs(copy=copy["id"], token=copy["token"], urls=json.dumps(copy["urls"]))
    else:
        annotate("notice", f"{preview['url']} is serving {preview['sha'][:7]}.")
        set_outputs(url=preview["url"], name=preview["name"], sha=preview["sha"])


if __name__ == "__main__":
    try:
        if sys.argv[1:]:
            keep_renewing(sys.argv[1])
        else:
            main()
    except Failure as failure:
        annotate("error", str(failure))
        sys.exit(1)
