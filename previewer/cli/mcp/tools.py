"""What each MCP tool does, as a client of the API. Their docstrings are what a model reads."""

import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from previewer.cli import changes, diff, env, openssh
from previewer.cli.checkout import Checkout
from previewer.cli.client import Client, Json, preview_path
from previewer.cli.mcp.calls import is_cancelled
from previewer.cli.mcp.output import PAGE, Ends, Illustrated
from previewer.cli.mcp.visits import Request, Visits
from previewer.cli.transfer import send_checkout
from previewer.cli.uploads import destination
from previewer.common.errors import Invalid, PreviewerError
from previewer.common.names import is_builder_name
from previewer.common.terminal import plain

MAX_WRITE = 1024 * 1024
# How long to wait for a machine that is being deployed.
WAIT_SECONDS = 660
# The server may first have to build the browser's image.
SCREENSHOT_SECONDS = 1800

_BRIEF = (
    *("name", "url", "state", "sha", "isolated", "private_because", "error"),
    *("expires_at", "deletes_at"),
)

# What a program can take as an argument, even once it is quoted.
Argument = Annotated[str, Field(max_length=20_000, pattern=r"^[^\x00]*$")]
Preview = Annotated[Argument, Field(description="A preview's name, or owner/repo#12.")]


class Tools:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._visits = Visits(client)

    def ls(self) -> list[Json]:
        """List the previews that this token may see."""
        return [_brief(each) for each in self.client.get("/previews")]

    def show(self, preview: Preview) -> Json:
        """Show a preview: its state, its URLs, its last deploy and its checkpoints.

        It also takes a builder's name.
        """
        if is_builder_name(preview):
            return self.client.builder(preview)
        return self.client.preview(preview) | {"checkpoints": self.client.checkpoints(preview)}

    def new(self, name: str, isolated: bool = True) -> Json:
        """Make an empty Debian machine, whose URL leads to port 8000.

        An isolated one has no secrets' values, and starts with no network.
        """
        asked = {"name": name, "isolated": isolated}
        self.client.finish(self.client.send("POST", "/previews", json=asked).json())
        return _brief(self.client.preview(name))

    def up(
        self, folder: Argument, name: str | None = None, dirty: bool = True, isolated: bool = False
    ) -> Json:
        """Deploy a git checkout on this computer, which needs a previewer.toml.

        With the same name it redeploys, and runs any new migrations on that preview's data.
        `dirty` includes what is not committed. If it fails, `logs` has the whole story.
        """
        client, checkout = self.client, Checkout(Path(folder))
        name, repository = destination(client, checkout, name, None, False)
        with tempfile.TemporaryDirectory(prefix="previewer-") as scratch:
            if dirty:
                checkout.include_changes(Path(scratch))
            sent = send_checkout(client, checkout, name, isolated=isolated, repository=repository)
        client.finish(sent)
        note = {"note": checkout.omission} if checkout.omission else {}
        return _brief(client.preview(name)) | note

    def exec(
        self,
        preview: Preview,
        command: Argument,
        timeout: Annotated[int, Field(ge=1, le=3600)] = 120,
    ) -> str:
        """Run a bash command in /app, with the preview's variables. `timeout` is in seconds.

        Returns its output and its exit status. `sudo` needs no password.
        """
        # `timeout` runs in the machine, where it can end the command's children too.
        line = ["timeout", "--kill-after=5", str(timeout), "bash", "-c", command]
        status, output = self._run(preview, line, timeout + WAIT_SECONDS)
        endings = {None: "[the machine did not answer]", 124: f"[stopped after {timeout} s]"}
        ending = endings.get(status, f"[exit status {status}]")
        return f"{plain(output).rstrip()}\n{ending}".lstrip("\n")

    def logs(self, preview: Preview, process: str | None = None) -> str:
        """Read the last deploy's log and the processes' last lines, or only one process's.

        Given a builder's name, it reads the log of its last build.
        """
        of_builder, output = is_builder_name(preview), Ends()
        if of_builder and process:
            raise Invalid("A builder runs no processes.", "Leave out `process`.")
        found = self.client.builder(preview) if of_builder else self.client.preview(preview)
        if found["deploy"] and not process:
            self.client.copy_log(found["deploy"]["id"], output, follow=False)
        if process or (not of_builder and found["sha"] and found["processes"]):
            self.client.copy_output(preview, process, output, follow=False)
        return str(output)

    def checkpoint_save(self, preview: Preview, name: str) -> str:
        """Save the machine's disk and memory under a name."""
        return f"Saved {self.client.command(preview, 'checkpoint', name)['name']}."

    def checkpoint_restore(self, preview: Preview, name: str) -> str:
        """Put the machine back to a checkpoint. What it held is kept as one more checkpoint."""
        return f"Restored {self.client.command(preview, 'restore', name)['name']}."

    def clone(self, preview: Preview, name: str, checkpoint: str | None = None) -> Json:
        """Copy a preview, or one of its checkpoints, to a new preview with this name."""
        more = {"checkpoint": checkpoint} if checkpoint else {}
        copy = self.client.command(preview, "clone", name, **more)["name"]
        return _brief(self.client.await_deploy(copy))

    def diff(self, preview: Preview, checkpoint: str | None = None) -> str:
        """Say what has changed in the databases since a checkpoint.

        Without a checkpoint, say what the last deploy's migration did. The first line has the
        worst outcome: values were lost, not measured or converted, or none was lost. Converted
        values are not known to be lost, nor to mean the same, so check them.
        """
        return "\n".join(diff.describe(diff.await_comparison(self.client, preview, checkpoint)))

    def changes(self, preview: Preview) -> str:
        """Say which pages the deployed commit has changed or broken, with their changed text.

        It needs `[review]` in previewer.toml, and waits for the review that follows a deploy. It
        does not cover what `write_file` or `exec` has changed: use `screenshot` for that.
        """
        return "\n".join(changes.describe(changes.await_review(self.client, preview)))

    def screenshot(
        self,
        preview: Preview,
        path: Argument = "/",
        login: Argument | None = None,
        width: Literal["desktop", "phone"] = "desktop",
    ) -> Illustrated:
        """Open a page of the running app in a browser. Returns its picture, errors and text.

        `login` is one of the project's `[logins]`. The first call on a server can take minutes.
        """
        asked = {"path": path, "login": login, "width": width}
        where = f"{preview_path(preview)}/screenshots"
        end = time.monotonic() + SCREENSHOT_SECONDS
        while not (seen := self.client.send("POST", where, json=asked).json())["ready"]:
            if time.monotonic() > end:
                raise PreviewerError("The browser's image is still being built.", "Try later.")
        status = f"HTTP {seen['status']}" if seen["status"] else "It did not load"
        lines = [f"{status} at {seen['url']}", *seen["problems"], "", *seen["text"]]
        return Illustrated(plain("\n".join(lines)), seen["picture"])

    def rm(self, preview: Preview) -> str:
        """Remove a preview, its data and its checkpoints. This cannot be undone."""
        self.client.send("DELETE", preview_path(preview))
        return f"Removed {preview}."

    def read_file(
        self, preview: Preview, path: Argument, offset: Annotated[int, Field(ge=0)] = 0
    ) -> str:
        """Read a text file of the machine, from a byte's offset. A relative path is from /app."""
        script = f'wc -c <"$1" && tail -c +{offset + 1} <"$1" | head -c {PAGE - 100}'
        size, _, text = self._succeed(preview, ["sh", "-c", script, "sh", path]).partition("\n")
        end = offset + PAGE - 100
        more = size.isdecimal() and int(size) > end
        return text + (f"\n[cut: it has {size} bytes; read on from offset {end}]" if more else "")

    def write_file(self, preview: Preview, path: Argument, content: str) -> str:
        """Write a text file of up to 1 MiB, and make its folders. A relative path is from /app."""
        if len(data := content.encode()) > MAX_WRITE:
            raise Invalid("That is over 1 MiB.", "Write it in parts, or use `up`.")
        script = 'mkdir -p -- "$(dirname -- "$1")" && cat >"$1"'
        self._succeed(preview, ["sh", "-c", script, "sh", path], data)
        return f"Wrote {len(data):,} bytes to {path}."

    def fetch_page(self, preview: Preview, path: str = "/") -> str:
        """GET a path of the preview's app, as a new visitor would. Redirects are not followed."""
        return self._visits.once(preview, Request("GET", path))

    def request(
        self,
        preview: Preview,
        method: Annotated[str, Field(pattern="^[A-Za-z]{1,20}$")],
        path: Argument,
        headers: Annotated[dict[str, str], Field(max_length=50)] | None = None,
        body: Annotated[str, Field(max_length=MAX_WRITE)] | None = None,
        login: Argument | None = None,
        new_session: bool = False,
    ) -> str:
        """Send any request to the preview's app. Redirects are not followed.

        `login` is one of the project's `[logins]`. Each login, and the visitor with none, keeps its
        cookies from call to call. Set `new_session` to log in again, as after a restore.
        """
        asked = Request(method.upper(), path, headers or {}, body)
        return self._visits.in_session(preview, asked, login, anew=new_session)

    def restart(self, preview: Preview, process: str | None = None) -> str:
        """Restart the processes, or one of them, and wait until they are healthy.

        They then run the files that `write_file` or `exec` has changed.
        """
        self.client.command(preview, "restart", process)
        return f"Restarted {process or 'the processes'}."

    def env_set(self, preview: Preview, variables: dict[str, str | None]) -> str:
        """Set the preview's own variables, and restart its processes. Null removes one."""
        command = env.send_changes(self.client, preview, variables)
        return env.await_restart(self.client, command, "The change is kept.")

    def checkpoint_ls(self, preview: Preview) -> list[Json]:
        """List a preview's checkpoints, oldest first."""
        return self.client.checkpoints(preview)

    def reports(self, preview: Preview) -> list[Json]:
        """List reviewers' bug reports. Each names the checkpoint that has what its reviewer saw."""
        return list(self.client.get(f"{preview_path(preview)}/reports"))

    def _succeed(self, preview: str, command: list[str], given: bytes = b"") -> str:
        status, output = self._run(preview, command, WAIT_SECONDS, given)
        if status != 0:
            raise PreviewerError(plain(output).strip() or "The machine did not answer in time.")
        return output

    def _run(
        self, preview: str, command: list[str], seconds: int, given: bytes = b""
    ) -> tuple[int | None, str]:
        """Run a command in the machine, and return its status and output. A timeout gives None."""
        line, output = openssh.execution(self.client, preview, *command), Ends()
        with tempfile.TemporaryFile() as stdin:
            stdin.write(given)
            stdin.seek(0)
            ssh = subprocess.Popen(
                line, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        assert ssh.stdout
        (
            reader := threading.Thread(target=shutil.copyfileobj, args=[ssh.stdout, output, 4096])
        ).start()
        end = time.monotonic() + seconds
        while reader.is_alive() and time.monotonic() < end and not is_cancelled():
            reader.join(0.2)
        if is_cut := reader.is_alive():
            # The end of the connection ends the command in the machine.
            ssh.terminate()
        with ssh:
            reader.join()
        return None if is_cut else ssh.returncode, str(output)


def _brief(preview: Json) -> Json:
    return {key: preview[key] for key in _BRIEF}
