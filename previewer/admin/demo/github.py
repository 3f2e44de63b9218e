"""A local stand-in for GitHub, with as much of its API, git and webhooks as the demo needs."""

import base64
import hmac
import itertools
import json
import logging
import re
import secrets
import threading
import urllib.request
import uuid
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from previewer.admin.demo.git import BareRepository, Files, files_in
from previewer.admin.demo.github_http import Request, Response, Server
from previewer.admin.demo.github_state import MAINTAINER, Json, Repo

log = logging.getLogger(__name__)

NOT_FOUND = Response(404, {"message": "Not Found"})
WEBHOOK_SECONDS = 10


class StandIn:
    """A stand-in for GitHub that serves inside its `with` block, with its git data in a folder."""

    repo_class = Repo

    def __init__(self, folder: Path) -> None:
        self.token = f"ghp_{secrets.token_hex(18)}"
        self.webhook_secret = secrets.token_hex(16)
        self.webhook_url: str | None = None
        self.user = {"login": "previewer", "type": "User"}
        self.repos: list[Repo] = []
        self._folder = folder
        self._ids = itertools.count(1001)
        # Methods, and paths under /repos/OWNER/NAME.
        self._routes: dict[str, Callable[..., Response]] = {
            r"GET ": lambda request, repo: Response(200, repo.json()),
            r"GET /contents/(.+)": self._get_content,
            r"GET /pulls": self._list_pulls,
            r"GET /pulls/(\d+)": self._get_pull,
            r"GET /issues/(\d+)/comments": self._list_comments,
            r"POST /issues/(\d+)/comments": self._create_comment,
            r"PATCH /issues/comments/(\d+)": self._edit_comment,
            r"POST /issues/comments/(\d+)/reactions": self._react,
            r"GET /collaborators/([^/]+)/permission": self._get_permission,
            r"POST /statuses/(\w+)": self._create_status,
            r"GET /deployments": self._list_deployments,
            r"POST /deployments": self._create_deployment,
            r"POST /deployments/(\d+)/statuses": self._create_deployment_status,
        }

    def __enter__(self) -> Self:
        self._server = Server(self._respond)
        self.url = self.api_url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def create_repository(self, full_name: str, files: Files | Path) -> Repo:
        """Create a repository whose main branch holds these files, or this folder's."""
        id = next(self._ids)
        bare = BareRepository(self._folder / f"{id}.git")
        files = files_in(files) if isinstance(files, Path) else files
        bare.commit("refs/heads/main", None, files, "Start")
        repo = self.repo_class(id, full_name, bare, self.url, self._announce, self._ids)
        self.repos.append(repo)
        return repo

    def _announce(self, event: str, payload: Json) -> None:
        self._deliver(str(uuid.uuid4()), event, "application/json", json.dumps(payload).encode())

    def _deliver(self, id: str, event: str, content_type: str, body: bytes) -> int:
        """Send a webhook once, as GitHub does.

        Return the answer's status, or 0 if there is none.
        """
        if self.webhook_url is None:
            return 0
        digest = hmac.new(self.webhook_secret.encode(), body, "sha256").hexdigest()
        headers = {
            "Content-Type": content_type,
            "X-GitHub-Delivery": id,
            "X-GitHub-Event": event,
            "X-Hub-Signature-256": f"sha256={digest}",
        }
        request = urllib.request.Request(self.webhook_url, body, headers)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with without_proxy.open(request, timeout=WEBHOOK_SECONDS) as response:
                return int(response.status)
        except (OSError, HTTPException) as error:
            log.info("a webhook was not delivered", extra={"event": event, "error": str(error)})
            return int(getattr(error, "code", 0))

    def _respond(self, request: Request) -> Response:
        if git := re.fullmatch(r"/([^/]+/[^/]+)\.git(/.+)", request.path):
            return self._serve_git(request, git[1], git[2])
        return self._serve_api(request)

    def _accepts(self, token: str) -> bool:
        return token == self.token

    def _find(self, full_name: str) -> Repo | None:
        named = (repo for repo in self.repos if repo.full_name.lower() == full_name.lower())
        return next(named, None)

    def _serve_git(self, request: Request, full_name: str, path: str) -> Response:
        basic = request.headers.get("Authorization", "").partition(" ")[2]
        if not self._accepts(base64.b64decode(basic).decode().partition(":")[2]):
            return Response(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        if not (repo := self._find(full_name)):
            return NOT_FOUND
        return repo.bare.serve(request, path)

    def _serve_api(self, request: Request) -> Response:
        if not self._accepts(request.headers.get("Authorization", "").partition(" ")[2]):
            return Response(401, {"message": "Bad credentials"})
        if request.path == "/user":
            return Response(200, self.user)
        under = re.fullmatch(r"/repos/([^/]+/[^/]+)(.*)", request.path)
        if under and (repo := self._find(under[1])):
            for route, handler in self._routes.items():
                if match := re.fullmatch(route, f"{request.method} {under[2]}"):
                    return handler(request, repo, *match.groups())
        return NOT_FOUND

    def _get_content(self, request: Request, repo: Repo, path: str) -> Response:
        """Answer with the kind of thing that is at the path, and leave its content out."""
        name = f"{request.query.get('ref', 'main')}:{unquote(path)}\n"
        match repo.bare.git("cat-file", "--batch-check", stdin=name.encode()).split():
            case [sha, "blob", size]:
                file = {"type": "file", "path": unquote(path), "sha": sha, "size": int(size)}
                return Response(200, file)
            case [_, "tree", _]:
                return Response(200, [])
        return NOT_FOUND

    def _list_pulls(self, request: Request, repo: Repo) -> Response:
        return Response(200, [pull.json() for pull in list(repo.pulls.values()) if pull.open])

    def _get_pull(self, request: Request, repo: Repo, number: str) -> Response:
        pull = repo.pulls.get(int(number))
        return Response(200, pull.json()) if pull else NOT_FOUND

    def _list_comments(self, request: Request, repo: Repo, number: str) -> Response:
        pull = repo.pulls.get(int(number))
        return Response(200, pull.comments) if pull else NOT_FOUND

    def _create_comment(self, request: Request, repo: Repo, number: str) -> Response:
        pull = repo.pulls.get(int(number))
        return self._create(pull.comments, request, user=self.user) if pull else NOT_FOUND

    def _edit_comment(self, request: Request, repo: Repo, id: str) -> Response:
        if not (comment := repo.find_comment(int(id))):
            return NOT_FOUND
        comment.update(request.json)
        return Response(200, comment)

    def _react(self, request: Request, repo: Repo, id: str) -> Response:
        if not (comment := repo.find_comment(int(id))):
            return NOT_FOUND
        reactions, content = comment.setdefault("reactions", []), request.json["content"]
        if is_new := content not in reactions:
            reactions.append(content)
        return Response(201 if is_new else 200, {"id": next(self._ids), "content": content})

    def _get_permission(self, request: Request, repo: Repo, login: str) -> Response:
        return Response(200, {"permission": "write" if login == MAINTAINER else "read"})

    def _create_status(self, request: Request, repo: Repo, sha: str) -> Response:
        return self._create(repo.statuses, request, sha=sha)

    def _list_deployments(self, request: Request, repo: Repo) -> Response:
        wanted = {key: request.query[key] for key in request.query.keys() & {"sha", "environment"}}
        newest_first = reversed(repo.deployments)
        return Response(200, [each for each in newest_first if wanted.items() <= each.items()])

    def _create_deployment(self, request: Request, repo: Repo) -> Response:
        sha = request.json["ref"]
        return self._create(repo.deployments, request, sha=sha, statuses=[])

    def _create_deployment_status(self, request: Request, repo: Repo, id: str) -> Response:
        for deployment in repo.deployments:
            if deployment["id"] == int(id):
                return self._create(deployment["statuses"], request)
        return NOT_FOUND

    def _create(self, collection: list[Json], request: Request, **fields: object) -> Response:
        created = {**request.json, **fields, "id": next(self._ids)}
        collection.append(created)
        return Response(201, created)
