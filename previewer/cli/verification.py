"""`backup --verify`: a second installation, made from the backup, that can reach nothing."""

import subprocess
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from previewer.admin.demo.installation import PREVIEWER, Installation
from previewer.cli.client import Client, Json
from previewer.cli.output import say
from previewer.common.config.domains import fork_domain_fault
from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError
from previewer.node.programs import run
from previewer.node.sandbox.network import Network


def verify_backup(settings: Settings, place: str, password_file: Path) -> str:
    """Recover the backup into a second installation, wake a preview, and return the verdict.

    That installation has neither [github] nor [fleet], and its server has only a loopback.
    """
    own = {
        "url": settings.url,
        "preview_domain": settings.preview_domain,
        # No browser reaches this installation, so a fork's preview may wake there in any case.
        "isolated_domain": settings.domain(isolated=not fork_domain_fault(settings)),
        "cache_dir": str(settings.cache_dir),
        "node.runtime": settings.node.runtime,
        "node.allow_emulated_forks": settings.node.allow_emulated_forks,
        "node.allow_containers": settings.node.allow_containers,
        "backup.password_file": str(password_file),
    }
    # The installation goes beside the real machines, where there is room for their copies.
    beside = (settings.node.state_dir or settings.state_dir).parent
    with TemporaryDirectory(prefix="previewer-verify-", dir=beside) as folder:
        given = {key: value for key, value in own.items() if value is not None}
        scratch = Installation(Path(folder), given | {"egress.allow_private": []})
        try:
            say(f"Recovering it into {folder}")
            line = [
                *PREVIEWER,
                "recover",
                "--config",
                str(scratch.config),
                "--earlier",
                "0",
                "--",
                place,
            ]
            if (done := subprocess.run(line, capture_output=True, text=True)).returncode:
                raise PreviewerError(f"The backup cannot be recovered. {done.stderr.strip()}")
            with closing(Network.create()) as network, network.entered():
                run("ip", "link", "set", "lo", "up")
                with scratch:
                    return _wake_one(scratch)
        finally:
            scratch.purge()


def _wake_one(scratch: Installation) -> str:
    token = scratch.environment["PREVIEWER_TOKEN"]
    client = Client(f"http://127.0.0.1:{scratch.port}", token)
    scratch.wait_for("the node", lambda: scratch.api("/node").is_success)
    previews: list[Json] = client.get("/previews")
    if not (served := [each for each in previews if each["sha"]]):
        return "It recovers, and has no preview that could be woken."
    # An app that has a process can show that it works.
    chosen = max(served, key=lambda each: (bool(each["processes"]), each["created_at"]))
    name, link = chosen["name"], urlsplit(chosen["link"])
    say(f"Waking {name} there")
    client.command(name, "wake")
    if notice := client.preview(name)["notice"]:
        say(notice)
    if not chosen["processes"]:
        return f"It recovers, and {name} wakes."
    headers = {"Host": link.netloc, "X-Previewer-Token": token}
    status = scratch.request("GET", f"{scratch.url}{link.path}", headers).status_code
    if status >= 500:
        raise PreviewerError(
            f"The backup recovers and {name} wakes, but its app answers {status}.",
            "It has no network there, so that may be why.",
        )
    return f"It recovers, and {name} wakes and answers {status}."
