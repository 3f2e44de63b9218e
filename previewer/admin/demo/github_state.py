"""The stand-in's repositories and pull requests, and what a person can do to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from previewer.admin.demo.git import BareRepository, Files
from previewer.server.forges.slash import OWN_MARK, STATUS_MARKER
from previewer.server.model import now

Json = dict[str, Any]

# The one person with write permission.
MAINTAINER = "maintainer"


@dataclass(eq=False)
class Repo:
    id: int
    full_name: str
    bare: BareRepository
    host_url: str
    announce: Callable[[str, Json], None] = field(repr=False)
    ids: Iterator[int] = field(repr=False)
    pulls: dict[int, "Pull"] = field(default_factory=dict, repr=False)
    # Each is what previewer sent, with an `id`, oldest first. A deployment has its `statuses`.
    statuses: list[Json] = field(default_factory=list, repr=False)
    deployments: list[Json] = field(default_factory=list, repr=False)

    @property
    def clone_url(self) -> str:
        return f"{self.host_url}/{self.full_name}.git"

    def push(self, branch: str, files: Files, message: str = "Change", force: bool = False) -> str:
        """Commit on the branch. A new branch starts from main, and so does a forced one."""
        ref = f"refs/heads/{branch}"
        tip = None if force else self.bare.resolve(ref)
        sha = self.bare.commit(ref, tip or self.bare.resolve("refs/heads/main"), files, message)
        for pull in list(self.pulls.values()):
            if pull.open and pull.branch == branch:
                pull.follow_branch()
                pull.announce("synchronize")
        self.announce("push", {"ref": ref, "after": sha, "repository": self.json()})
        return sha

    def open_pull_request(self, branch: str) -> "Pull":
        return self.add(Pull(self, len(self.pulls) + 1, branch))

    def add(self, pull: "Pull") -> "Pull":
        pull.follow_branch()
        self.pulls[pull.number] = pull
        pull.announce("opened")
        return pull

    def outcome(self, sha: str, name: str = "previewer") -> str | None:
        """Return the state of the commit's status of that name, if it has one."""
        shown = (
            each for each in self.statuses[::-1] if (each["sha"], each["context"]) == (sha, name)
        )
        return next((each["state"] for each in shown), None)

    def find_comment(self, id: int) -> Json | None:
        comments = (each for pull in list(self.pulls.values()) for each in pull.comments)
        return next((each for each in comments if each["id"] == id), None)

    def json(self) -> Json:
        return {
            "id": self.id,
            "full_name": self.full_name,
            "clone_url": self.clone_url,
            "default_branch": "main",
            "private": False,
        }


@dataclass(eq=False)
class Pull:
    repo: Repo
    number: int
    branch: str
    head_sha: str = ""
    open: bool = True
    updated_at: datetime = field(default_factory=now)
    # As the REST API gives them: `id`, `body` and `user`.
    comments: list[Json] = field(default_factory=list, repr=False)

    @property
    def comment(self) -> str:
        """The text of previewer's status comment, if there is one."""
        return next(reversed(self._beginning(STATUS_MARKER)), "")

    @property
    def replies(self) -> list[str]:
        """The texts of previewer's replies to commands, oldest first."""
        return self._beginning(f"{OWN_MARK} reply")

    def say(self, text: str, user: str = MAINTAINER) -> Json:
        """Write a comment. Its `reactions` fill up with names such as "eyes"."""
        author = {"login": user, "type": "Bot" if user.endswith("[bot]") else "User"}
        comment = {"id": next(self.repo.ids), "body": text, "user": author, "reactions": []}
        self.updated_at = now()
        comment |= dict.fromkeys(("created_at", "updated_at"), self.updated_at.isoformat())
        self.comments.append(comment)
        issue = {"number": self.number, "pull_request": {}}
        payload = {"action": "created", "issue": issue, "comment": comment}
        self.repo.announce("issue_comment", payload | {"repository": self.repo.json()})
        return comment

    def push(self, files: Files, message: str = "Change", force: bool = False) -> str:
        return self.repo.push(self.branch, files, message, force)

    def close(self) -> None:
        self.open = False
        self.announce("closed")

    def reopen(self) -> None:
        self.follow_branch()
        self.open = True
        self.announce("reopened")

    def follow_branch(self) -> None:
        """Move the pull request's head to the tip of its branch."""
        sha = self.repo.bare.git("rev-parse", f"refs/heads/{self.branch}")
        self.repo.bare.git("update-ref", f"refs/pull/{self.number}/head", sha)
        self.head_sha = sha

    def announce(self, action: str) -> None:
        payload = {"action": action, "number": self.number, "pull_request": self.json()}
        payload["sender"] = self.json()["user"]
        self.repo.announce("pull_request", payload | {"repository": self.repo.json()})

    def json(self) -> Json:
        return {
            "number": self.number,
            "title": self.branch.replace("-", " ").capitalize(),
            "state": "open" if self.open else "closed",
            "updated_at": self.updated_at.isoformat(),
            "draft": False,
            "labels": [],
            "user": {"login": "octocat", "type": "User"},
            "head": {"ref": self.branch, "sha": self.head_sha, "repo": self.repo.json()},
            "base": {"ref": "main", "repo": self.repo.json()},
        }

    def _beginning(self, marker: str) -> list[str]:
        return [each["body"] for each in self.comments if each["body"].startswith(marker)]
