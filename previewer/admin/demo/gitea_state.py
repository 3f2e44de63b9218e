"""What a person can do to a repository and a pull request on the demo's Gitea."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from previewer.admin.demo.git import BareRepository, Files
from previewer.admin.demo.github_state import MAINTAINER, Json
from previewer.common.errors import NotFound, Unavailable
from previewer.server.forges.gitea.api import Api
from previewer.server.forges.slash import OWN_MARK, STATUS_MARKER

PUSH_SECONDS = 60


@dataclass(eq=False)
class GiteaRepo:
    api_of: Callable[[str], Api] = field(repr=False)
    site: str
    password: str = field(repr=False)
    full_name: str
    # Commits are made here, and then pushed.
    bare: BareRepository

    def ask(self, method: str, path: str, body: object = None, login: str = MAINTAINER) -> Any:
        return self.api_of(login).write(method, f"/repos/{self.full_name}{path}", object, body)

    def remote(self, login: str = MAINTAINER) -> str:
        return f"{self.site.replace('://', f'://{login}:{self.password}@')}/{self.full_name}.git"

    def push(self, branch: str, files: Files, message: str = "Change", force: bool = False) -> str:
        """Commit on the branch. A new branch starts from main, and so does a forced one."""
        # Someone may have committed or merged on Gitea's pages.
        self.bare.git("fetch", "--prune", self.remote(), "+refs/heads/*:refs/heads/*")
        ref = f"refs/heads/{branch}"
        tip = None if force else self.bare.resolve(ref)
        sha = self.bare.commit(ref, tip or self.bare.resolve("refs/heads/main"), files, message)
        self.bare.git("push", self.remote(), f"+{ref}")
        self._await_commit(branch, sha)
        return sha

    def open_pull_request(self, branch: str) -> "GiteaPull":
        body = {"head": branch, "base": "main", "title": branch.replace("-", " ").capitalize()}
        return GiteaPull(self, self.ask("POST", "/pulls", body)["number"], branch)

    def outcome(self, sha: str, name: str = "previewer") -> str | None:
        """Return the state of the commit's status of that name, if it has one."""
        statuses = self.ask("GET", f"/commits/{sha}/status")["statuses"] or []
        return next((each["status"] for each in statuses if each["context"] == name), None)

    def _await_commit(self, branch: str, sha: str) -> None:
        """Wait for Gitea's queue, before which it takes no pull request of the branch."""
        deadline = time.monotonic() + PUSH_SECONDS
        while time.monotonic() < deadline:
            with suppress(NotFound):
                empty = self.ask("GET", "")["empty"]
                if not empty and self.ask("GET", f"/branches/{branch}")["commit"]["id"] == sha:
                    return
            time.sleep(0.05)
        raise Unavailable(f"Gitea has not noticed the push to {branch}.")


@dataclass(eq=False)
class GiteaPull:
    repo: GiteaRepo
    number: int
    branch: str

    @property
    def url(self) -> str:
        return f"{self.repo.site}/{self.repo.full_name}/pulls/{self.number}"

    @property
    def head_sha(self) -> str:
        return str(self.repo.ask("GET", f"/pulls/{self.number}")["head"]["sha"])

    @property
    def open(self) -> bool:
        return bool(self.repo.ask("GET", f"/pulls/{self.number}")["state"] == "open")

    @property
    def comments(self) -> list[Json]:
        return list(self.repo.ask("GET", f"/issues/{self.number}/comments"))

    @property
    def comment(self) -> str:
        """The text of previewer's status comment, if there is one."""
        return next(reversed(self._beginning(STATUS_MARKER)), "")

    @property
    def replies(self) -> list[str]:
        return self._beginning(f"{OWN_MARK} reply")

    def say(self, text: str, user: str = MAINTAINER) -> Json:
        return dict(self.repo.ask("POST", f"/issues/{self.number}/comments", {"body": text}, user))

    def push(self, files: Files, message: str = "Change", force: bool = False) -> str:
        return self.repo.push(self.branch, files, message, force)

    def close(self) -> None:
        self.repo.ask("PATCH", f"/pulls/{self.number}", {"state": "closed"})

    def reopen(self) -> None:
        self.repo.ask("PATCH", f"/pulls/{self.number}", {"state": "open"})

    def _beginning(self, marker: str) -> list[str]:
        return [each["body"] for each in self.comments if each["body"].startswith(marker)]
