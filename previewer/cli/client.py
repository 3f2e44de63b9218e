"""The command line's side of the API.

It polls for progress, so it needs no stream that a proxy could buffer.
"""

import os
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any
from urllib.parse import quote

import httpx

from previewer.cli.saved_login import saved_login
from previewer.cli.waiting import awaited, waiting
from previewer.common.errors import (
    Invalid,
    PreviewerError,
    Unauthorized,
    Unavailable,
    error_from_json,
)
from previewer.common.names import is_builder_name
from previewer.common.release import RELEASE, RELEASE_HEADER, client_mismatch

POLL_SECONDS = 0.1
# How long a command that has begun waits for a server that is restarting.
RESTART_SECONDS = 120

Json = dict[str, Any]


def preview_path(reference: str) -> str:
    if not reference.strip(". "):
        raise Invalid(f"{reference!r} is not a preview's name.", "`previewer ls` lists them.")
    return f"/previews/{quote(reference, safe='')}"


def builder_path(name: str) -> str:
    return f"/bases/{quote(name.strip(), safe='')}"


def resolvable(url: httpx.URL) -> httpx.URL:
    """Return the URL with localhost in place of *.localhost, which not every resolver knows.

    The caller sends the real name as `Host`.
    """
    return url.copy_with(host="localhost") if url.host.endswith(".localhost") else url


class Client:
    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise Invalid(f"{url!r} is not a URL.", "Start PREVIEWER_URL with https:// or http://.")
        if not (token.isascii() and token.isprintable()):
            raise Invalid("The token holds characters that no token has.", "Copy it again.")
        self.api = f"{url.rstrip('/')}/api/v1"
        self.token = token
        self.headers = {"Authorization": f"Bearer {token}", RELEASE_HEADER: RELEASE}
        self._same_release = False
        # It may raise, which ends any wait at its next poll.
        self.before_request: Callable[[], None] = lambda: None
        self._http = httpx.Client(
            base_url=self.api,
            headers=self.headers,
            timeout=httpx.Timeout(300, connect=10),
            # Loading the system's authorities takes longer than most commands.
            verify=url.startswith("https") and ssl.create_default_context(),
        )

    @classmethod
    def from_environment(cls) -> "Client":
        """Return a client from the environment, else the saved login, else this host's server."""
        url, token = (os.environ.get(f"PREVIEWER_{key}", "").strip() for key in ("URL", "TOKEN"))
        saved = saved_login()
        if saved and (url.rstrip("/") == saved["url"] or not (url or token)):
            url, token = saved["url"], token or saved["token"]
        if not url:
            from previewer.common.config.settings import load_settings

            settings = load_settings(None)
            url = settings.url
            with suppress(OSError):
                token = token or settings.admin_token_file.read_text().strip()
        if not token:
            raise Unauthorized(
                f"There is no token for the server at {url}.",
                "Run `previewer login URL`, or set PREVIEWER_TOKEN to its file admin-token.",
            )
        return cls(url, token)

    def send(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        if method != "GET" and not self._same_release:
            # A server that does not compare releases would act before its answer showed that.
            self._request("GET", "/me")
        response = self._request(method, path, **arguments)
        if not response.is_success:
            raise refusal(response.status_code, response.content)
        return response

    def _request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        response = self._outlast_restart(method, path, arguments)
        if not self._same_release:
            if response.status_code == 404 and path != "/me":
                # Every release has this route, so it tells an old server from a wrong URL.
                self._request("GET", "/me")
            _check_release(response)
            self._same_release = True
        return response

    def _outlast_restart(self, method: str, path: str, arguments: Json) -> httpx.Response:
        """Send a request. If the server has answered before, wait for it to come back.

        A change is sent again only if it cannot have arrived.
        """
        last_try = time.monotonic() + (RESTART_SECONDS if self._same_release else 0)
        while True:
            self.before_request()
            may_wait = time.monotonic() < last_try
            try:
                response = self._http.request(method, path, **arguments)
                is_from_proxy = response.is_server_error and RELEASE_HEADER not in response.headers
                if not (may_wait and is_from_proxy and method == "GET"):
                    return response
            except (httpx.TransportError, httpx.InvalidURL) as error:
                is_safe = method == "GET" or isinstance(error, httpx.ConnectError)
                if not (may_wait and is_safe):
                    raise Unavailable(
                        f"The server at {self.api} does not answer: {error}.",
                        "Check PREVIEWER_URL, and that `previewer serve` is running.",
                    ) from error
            time.sleep(5 * POLL_SECONDS)

    def get(self, path: str) -> Any:
        return self.send("GET", path).json()

    def preview(self, reference: str) -> Json:
        preview: Json = self.get(preview_path(reference))
        return preview

    def builder(self, name: str) -> Json:
        return dict(self.get(builder_path(name)))

    def checkpoints(self, reference: str) -> list[Json]:
        return list(self.get(f"{preview_path(reference)}/checkpoints"))

    def forecast(self, reference: str, kind: str, name: str | None = None) -> Json:
        query = {"kind": kind} | ({"name": name} if name else {})
        return dict(self.send("GET", f"{preview_path(reference)}/forecast", params=query).json())

    def command(self, reference: str, kind: str, name: str | None = None, **more: str) -> Json:
        """Send a command to a preview, and wait for it to succeed."""
        asked = {"kind": kind, "name": name, **more}
        return self.finish(
            self.send("POST", f"{preview_path(reference)}/commands", json=asked).json()
        )

    def waiting(self, reference: str, what: str) -> AbstractContextManager[Callable[[], None]]:
        """Print what a slow block waits for: a deploy that is in the way, or else `what`."""
        if is_builder_name(reference):
            return waiting(lambda: what)
        return waiting(lambda: awaited(self.preview(reference), what))

    def await_deploy(self, reference: str) -> Json:
        """Wait until the wanted commit has been tried, showing the log."""
        shown = None
        with self.waiting(reference, "its deploy") as note_output:
            while not (preview := self.preview(reference))["settled"]:
                deploy = preview["deploy"]
                if deploy and deploy["id"] != shown and deploy["sha"] == preview["wanted_sha"]:
                    shown = deploy["id"]
                    self.copy_log(shown, sys.stderr.buffer, follow=True, on_output=note_output)
                time.sleep(POLL_SECONDS)
        if preview["error"]:
            raise PreviewerError(preview["error"])
        return preview

    def finish(self, command: Json) -> Json:
        """Wait for a command, showing the log of each deploy that it leads to."""
        shown, name = None, command["preview"] or command["builder"]
        with self.waiting(name, f"the command `{command['kind']}` of {name}") as note_output:
            while True:
                if command["deploy_id"] != shown:
                    shown = command["deploy_id"]
                    self.copy_log(shown, sys.stderr.buffer, follow=True, on_output=note_output)
                elif command["status"] == "failed":
                    raise PreviewerError(command["error"])
                elif command["status"] == "succeeded":
                    return command
                else:
                    time.sleep(POLL_SECONDS)
                command = self.get(f"/commands/{command['id']}")

    def copy_log(
        self,
        deploy_id: str,
        output: Any,
        *,
        follow: bool,
        on_output: Callable[[], None] = lambda: None,
    ) -> None:
        offset = 0
        while True:
            last = not follow or self.get(f"/deploys/{deploy_id}")["status"] != "running"
            path = f"/deploys/{deploy_id}/log"
            while data := self.send("GET", path, params={"offset": offset}).content:
                offset += len(data)
                output.write(data)
                output.flush()
                on_output()
            if last:
                return
            time.sleep(2 * POLL_SECONDS)

    def copy_output(
        self, reference: str, process: str | None, output: Any, *, follow: bool
    ) -> None:
        query = {"follow": str(follow)} | ({"process": process} if process else {})
        path = f"{preview_path(reference)}/output"
        with suppress(httpx.TransportError):
            for data in self.stream(path, query):
                output.write(data)
                output.flush()

    def stream(self, path: str, query: dict[str, str]) -> Iterator[bytes]:
        """Yield a long answer as it arrives. A broken connection raises httpx.TransportError."""
        with self._http.stream("GET", path, params=query, timeout=None) as response:
            if not response.is_success:
                raise refusal(response.status_code, response.read())
            yield from response.iter_bytes()


def _check_release(response: httpx.Response) -> None:
    """Raise unless a server of this release has sent the response."""
    if (release := response.headers.get(RELEASE_HEADER)) == RELEASE:
        return
    if release is None:
        if response.is_server_error:
            # A proxy, or a server that is being upgraded, says why there is no other answer.
            raise refusal(response.status_code, response.content)
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        if response.status_code == 404 or not is_json:
            raise _not_previewer(response.status_code)
    raise client_mismatch(client=RELEASE, server=release)


def refusal(status: int, body: bytes) -> PreviewerError:
    """Return the error that a failed response describes."""
    try:
        return error_from_json(status, httpx.Response(status, content=body).json())
    except (ValueError, KeyError, TypeError):
        return _not_previewer(status)


def _not_previewer(status: int) -> Unavailable:
    return Unavailable(
        f"Something other than previewer answered, with status {status}.",
        "Check PREVIEWER_URL, and any proxy in front of the server.",
    )
