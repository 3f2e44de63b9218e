"""What previewer writes to GitHub: comments, reactions, checks and deployments.

An isolated preview must get no deployment: GitHub would run the deployed commit's own
`deployment_status` workflows, with the repository's secrets.
"""

import re
from collections.abc import Mapping

from previewer.server.forges.fields import Identified
from previewer.server.forges.github import schemas
from previewer.server.forges.github.reader import GitHubReader
from previewer.server.forges.github.transport import Request
from previewer.server.forges.writer import CHECK_NAME, Check, Reaction, Writer
from previewer.server.model import Posted, Repository

ENVIRONMENT = "preview"
_COMMENTS = "pull_requests: write"
_CHECKS = "checks: write"
_DEPLOYMENTS = "deployments: write"

APPROVE = "approve"
_APPROVE_BUTTON = {
    "identifier": APPROVE,
    "label": "Approve preview",
    "description": "Build this commit in an isolated machine",
}


class GitHubWriter(Writer):
    def __init__(
        self, github: GitHubReader, hidden_links: re.Pattern[str] | None, repository: Repository
    ) -> None:
        super().__init__(github, hidden_links, repository)
        self._github = github
        self.deployments = self

    def react(self, comment_id: int, reaction: Reaction) -> None:
        path = f"/issues/comments/{comment_id}/reactions"
        self._write("POST", path, _COMMENTS, {"content": reaction})

    def find_check(self, posted: Posted, name: str = CHECK_NAME) -> int | None:
        if not self._github.is_app:
            return None
        query = {"check_name": name, "filter": "all", "per_page": 100}
        request = Request("GET", f"/commits/{posted.sha}/check-runs", _CHECKS, query)
        runs = self._github.call(self._repository, request, schemas.CheckRuns).check_runs
        return next((run.id for run in runs if run.external_id == posted.key), None)

    def set_check(self, posted: Posted, check: Check, name: str = CHECK_NAME) -> int | None:
        # Only an App can write check runs.
        if not self._github.is_app:
            return super().set_check(posted, check, name)
        body: dict[str, object] = {
            "status": "completed" if check.conclusion else "in_progress",
            "conclusion": check.conclusion,
            "details_url": check.url,
            "output": {"title": check.title, "summary": check.summary or check.title},
            "actions": [_APPROVE_BUTTON] if check.conclusion == "action_required" else [],
        }
        if posted.id:
            return self._write("PATCH", f"/check-runs/{posted.id}", _CHECKS, body)
        body |= {"name": name, "head_sha": posted.sha, "external_id": posted.key}
        return self._write("POST", "/check-runs", _CHECKS, body)

    def find_deployment(self, posted: Posted) -> int | None:
        request = Request("GET", "/deployments", _DEPLOYMENTS, {"sha": posted.sha})
        found = self._github.all_pages(self._repository, request, list[schemas.Deployment])
        return next((each.id for each in found if each.payload == {"previewer": posted.key}), None)

    def create_deployment(self, posted: Posted, name: str) -> int:
        body = {
            # A fork's branch cannot be named here, and a branch may have moved on.
            "ref": posted.sha,
            # GitHub keeps each environment for ever, and only an administrator can delete one.
            "environment": ENVIRONMENT,
            "description": name,
            "payload": {"previewer": posted.key},
            # By default GitHub merges the default branch in, and waits for every check, ours too.
            "auto_merge": False,
            "required_contexts": [],
            "transient_environment": True,
            "production_environment": False,
        }
        return self._write("POST", "/deployments", _DEPLOYMENTS, body)

    def set_deployment(self, id: int, url: str | None) -> None:
        # GitHub never makes a transient deployment inactive by itself.
        state = "success" if url else "inactive"
        body = {"state": state, "environment_url": url, "auto_inactive": False}
        self._write("POST", f"/deployments/{id}/statuses", _DEPLOYMENTS, body)

    def _post_comment(self, number: int, body: str) -> int:
        return self._write("POST", f"/issues/{number}/comments", _COMMENTS, {"body": body})

    def _patch_comment(self, id: int, body: str) -> None:
        self._write("PATCH", f"/issues/comments/{id}", _COMMENTS, {"body": body})

    def _post_status(self, sha: str, status: Mapping[str, object]) -> None:
        self._write("POST", f"/statuses/{sha}", "statuses: write", status)

    def _write(self, method: str, path: str, permission: str, fields: Mapping[str, object]) -> int:
        body = {key: value for key, value in fields.items() if value is not None}
        request = Request(method, path, permission, body=body)
        return self._github.call(self._repository, request, Identified).id
