"""A throwaway installation: the real server and node on a folder, configured like any other."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import httpx

from previewer.common.config.mirrors import private_mirror_ranges
from previewer.common.errors import PreviewerError

T = TypeVar("T")

PREVIEWER = (sys.executable, "-m", "previewer")
STOP_SECONDS = 60


class Installation:
    """A server and node that run inside a `with` block, and leave no process, mount or machine."""

    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        """Write the configuration into the folder. `settings` has dotted keys."""
        self.port = int(str(settings.get("listen", free_port())).rpartition(":")[2])
        self.url = f"http://localhost:{self.port}"
        self.state_dir = folder / "state"
        self.config = folder / "config.toml"
        self.log = folder / "server.log"
        self._http = httpx.Client(timeout=120, trust_env=False, verify=False)
        values = {
            "state_dir": str(self.state_dir),
            "listen": f"127.0.0.1:{self.port}",
            "node.runtime": "microvm",
            "egress.allow_private": private_mirror_ranges(),
            **settings,
        }
        # For strings, numbers and lists of them, JSON is TOML.
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in values.items())
        self.config.write_text("".join(lines))
        self.webhook_url = f"http://127.0.0.1:{self.port}/webhook"

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._http.close()
        self.purge()

    def purge(self) -> None:
        with self.log.open("ab") as log:
            purge = [*PREVIEWER, "node", "--purge", "--yes", "--config", str(self.config)]
            subprocess.run(purge, stderr=log, check=True, start_new_session=True)

    @property
    def environment(self) -> dict[str, str]:
        """The variables by which the command line finds this server."""
        token = (self.state_dir / "admin-token").read_text().strip()
        return {"PREVIEWER_URL": self.url, "PREVIEWER_TOKEN": token}

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                # If this process is killed, at least the server ends with it.
                ["setpriv", "--pdeathsig", "TERM", *PREVIEWER, "serve", "--config", self.config],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.wait_for("the server to start", self._answers, seconds=60)

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_SECONDS)
        self.process.kill()
        self.process.wait()

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        **content: Any,
    ) -> httpx.Response:
        """Send a request to 127.0.0.1, with the URL's host as `Host`.

        Browsers resolve *.localhost by themselves, but not every system's resolver does.
        """
        host = urlsplit(url).netloc
        local = httpx.URL(url).copy_with(host="127.0.0.1")
        # The client sees only 127.0.0.1, so it would send each host the cookies of all.
        self._http.cookies.clear()
        return self._http.request(
            method, local, headers={"Host": host, **(headers or {})}, **content
        )

    def api(self, path: str, method: str = "GET", json: object = None) -> httpx.Response:
        authorization = {"Authorization": f"Bearer {self.environment['PREVIEWER_TOKEN']}"}
        return self.request(method, f"{self.url}/api/v1{path}", authorization, json=json)

    def wait_for(self, what: str, look: Callable[[], T | None], seconds: float = 900) -> T:
        deadline = time.monotonic() + seconds
        while not (found := look()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise PreviewerError(
                    f"Gave up waiting for {what}.",
                    f"The server's log ends:\n{self.log.read_text(errors='replace')[-4000:]}",
                )
            time.sleep(0.1)
        return found

    def _answers(self) -> bool:
        with suppress(httpx.TransportError):
            return self.request("GET", f"{self.url}/healthz").is_success
        return False


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
