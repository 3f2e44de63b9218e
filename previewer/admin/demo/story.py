"""What a developer does in the demo, each with a wait for previewer's answer on the code host."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from previewer.admin.demo.gitea import LocalGitea
from previewer.admin.demo.github import StandIn
from previewer.admin.demo.installation import Installation

SAMPLE = Path(__file__).with_name("sample")
REPOSITORY = "acme/guestbook"
BAD_MIGRATION = "DELETE FROM entries;\nALTER TABLE entries DROP COLUMN no_such_column;\n"


class Story:
    """The demo's pull request, with a method for each thing that its developer does."""

    def __init__(
        self, host: StandIn | LocalGitea, server: Installation, say: Callable[[str], None]
    ) -> None:
        self._server = server
        self._say = say
        self._repo = host.create_repository(REPOSITORY, SAMPLE)
        self._edition = 1
        self.url = ""

    @property
    def title(self) -> str:
        return f"Guest book, edition {self._edition}"

    def open(self) -> None:
        self._repo.push("new-title", {"title.txt": self.title})
        self.pull = self._repo.open_pull_request("new-title")
        self._await_deploy()

    def push(self) -> None:
        self._edition += 1
        self.pull.push({"title.txt": self.title, "migrations/002_tidy.sql": None})
        self._await_deploy()

    def push_bad_migration(self) -> None:
        self.pull.push({"migrations/002_tidy.sql": BAD_MIGRATION})
        self._await_deploy()

    def push_destructive_migration(self) -> None:
        self.pull.push({"migrations/002_tidy.sql": "DELETE FROM entries;\n"})
        self._await_deploy()
        self._say("measure the migration")
        self._server.wait_for("the comparison", lambda: "being measured" not in self.pull.comment)

    def link_to_view(self) -> str | None:
        """Return a link to a view of the preview as it was before its last migration."""
        if (name := self._last_checkpoint()) is None:
            return None
        made = self._server.api(f"{self._path()}/checkpoints/{name}/links", "POST", {})
        self._say(f"previewer checkpoint link {REPOSITORY}#{self.pull.number} {name}")
        return str(made.json()["url"])

    def undo_by_comment(self) -> None:
        if (name := self._last_checkpoint()) is None:
            return
        self._say(f"/preview restore {name}")
        before = self.pull.comment
        self.pull.say(f"/preview restore {name}")
        self._server.wait_for(
            "the restore",
            lambda: (
                self.pull.comment != before
                and "restored" in self.pull.comment
                and self._server.request("GET", self.url).is_success
            ),
        )

    def close(self) -> None:
        self.pull.close()
        self._server.wait_for(
            "the preview to go",
            lambda: not self._server.api("/previews").json() and "waits until" in self.pull.comment,
        )

    def reopen(self) -> None:
        self.pull.reopen()
        # Until the comment changes, the last deploy is the one from before the close.
        self._server.wait_for("the reopening", lambda: "waits until" not in self.pull.comment)
        self._await_deploy()

    def _path(self) -> str:
        (preview,) = self._server.api("/previews").json()
        return f"/previews/{preview['name']}"

    def _last_checkpoint(self) -> str | None:
        checkpoints = self._server.api(f"{self._path()}/checkpoints").json()
        if not (names := [each["name"] for each in checkpoints if each["reason"] == "migration"]):
            self._say("There is no checkpoint yet. Push a migration first.")
            return None
        return str(names[-1])

    def _await_deploy(self) -> None:
        seen, head = set(), self.pull.head_sha

        def finished() -> dict[str, Any] | None:
            for preview in self._server.api("/previews").json():
                if (deploy := preview["deploy"]) and deploy["sha"] == head:
                    for step in deploy["steps"]:
                        if step["name"] not in seen and step["status"] != "skipped":
                            seen.add(step["name"])
                            self._say(step["name"])
                    return dict(preview) if deploy["status"] in ("succeeded", "failed") else None
            return None

        def reported() -> bool:
            return self._repo.outcome(head) not in (None, "pending")

        self.url = self._server.wait_for("the deploy", finished)["url"]
        self._server.wait_for("the report", reported)
