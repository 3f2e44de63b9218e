"""The GitHub stand-in, with what only tests need: Apps, paging, forks, renames and faults.

    with FullGitHub(tmp_path / "github") as github:
        repo = github.create_repository("acme/shop", {"previewer.toml": ...})
        repo.push("feature", {"app.py": ...})
        pull = repo.open_pull_request("feature", labels=["preview"])
        github.fail("POST .*/comments", SERVER_ERROR, after=True)

Leaving the block fails the test if a request departed from GitHub's OpenAPI description.
"""

import hashlib
import json
import re
import secrets
import threading
import time
import uuid
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import urlencode

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from previewer.admin.demo.github import NOT_FOUND, StandIn
from previewer.admin.demo.github_http import Response
from previewer.admin.demo.github_state import MAINTAINER, Pull, Repo
from previewer.common.config.github import GitHubSettings
from previewer.common.config.settings import Settings
from previewer.server.forges.drivers import connect_forge
from tests.support import openapi
from tests.support.github_site import CLIENT_ID, CLIENT_SECRET, Site

APP_ID = 4242
BAD_CREDENTIALS = Response(401, {"message": "Bad credentials"})
FORBIDDEN = Response(403, {"message": "Resource not accessible by integration"})
SERVER_ERROR = Response(502, {"message": "Server Error"})
HTML = Response(200, b"<html>Down for maintenance</html>", {"Content-Type": "text/html"})
RATE_LIMITED = Response(
    403, {"message": "You have exceeded a secondary rate limit"}, {"Retry-After": "2"}
)


def forge_for(settings):
    return connect_forge(Settings(github=settings))


@cache
def _app_key():
    return rsa.generate_private_key(65537, 2048)


def _app_pem():
    return (
        _app_key()
        .private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        .decode()
    )


@dataclass(eq=False)
class FullPull(Pull):
    labels: list[str] = field(default_factory=list)
    draft: bool = False
    fork: bool = False
    fork_deleted: bool = False
    author: str = "octocat"

    def label(self, name):
        self.labels.append(name)
        self.announce("labeled")

    def unlabel(self, name):
        self.labels.remove(name)
        self.announce("unlabeled")

    def set_draft(self, draft):
        self.draft = draft
        self.announce("converted_to_draft" if draft else "ready_for_review")

    def push(self, files, message="Change", force=False):
        """A fork's commits reach the base repository only as refs/pull/N/head."""
        if not self.fork:
            return super().push(files, message, force)
        parent = self.repo.bare.resolve("refs/heads/main") if force else self.head_sha
        self.head_sha = self.repo.bare.commit(self.ref, parent, files, message)
        self.announce("synchronize")
        return self.head_sha

    def reactions(self, comment):
        return comment["reactions"]

    def press_button(self, user=MAINTAINER):
        """The button of the newest check run that has one."""
        run = next(run for run in reversed(self.repo.check_runs) if run.get("actions"))
        payload = {
            "action": "requested_action",
            "check_run": run,
            "requested_action": {"identifier": run["actions"][0]["identifier"]},
            "sender": {"login": user, "type": "User"},
        }
        self.repo.announce("check_run", payload | {"repository": self.repo.json()})

    def follow_branch(self):
        if not self.fork:
            super().follow_branch()

    @property
    def head(self):
        return f"{'stranger' if self.fork else self.repo.full_name.partition('/')[0]}:{self.branch}"

    @property
    def ref(self):
        return f"refs/pull/{self.number}/head"

    def files(self):
        diff = self.repo.bare.git("diff", "-z", "-M", "--name-status", f"main...{self.head_sha}")
        fields, files = iter(diff.split("\0")[:-1]), []
        for status in fields:
            renamed = {"previous_filename": next(fields)} if status.startswith("R") else {}
            files.append({**renamed, "filename": next(fields)})
        return files[:3000]

    def json(self):
        pull = super().json() | {
            "draft": self.draft,
            "labels": [{"name": name} for name in self.labels],
            "user": {"login": self.author, "type": "Bot" if "[bot]" in self.author else "User"},
            "author_association": "CONTRIBUTOR",
        }
        if self.fork:
            fork = self.repo.json() | {"id": self.repo.id + 10**6, "full_name": "stranger/fork"}
            pull["head"]["repo"] = None if self.fork_deleted else fork
        return pull


@dataclass(eq=False)
class FullRepo(Repo):
    check_runs: list[dict] = field(default_factory=list, repr=False)
    former_names: list[str] = field(default_factory=list)
    private: bool = False
    readers: set[str] = field(default_factory=set)
    writers: set[str] = field(default_factory=set)
    large_files: dict[str, bytes] = field(default_factory=dict, repr=False)

    def json(self):
        return super().json() | {"private": self.private}

    def pointer(self, content):
        """Store a file in Git LFS, and return what git holds in its place."""
        self.large_files[oid := hashlib.sha256(content).hexdigest()] = content
        return (
            f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
        )

    def link(self, branch, **submodules):
        """Give the branch exactly these submodules, each as a URL and a commit."""
        text = "".join(
            f'[submodule "{p}"]\npath = {p}\nurl = {u}\n' for p, (u, _) in submodules.items()
        )
        parent = self.bare.resolve(f"refs/heads/{branch}") or self.bare.resolve("refs/heads/main")
        stream = f"commit refs/heads/{branch}\ncommitter a <> 0 +0000\ndata 0\nfrom {parent}\n"
        stream += "".join(f"M 160000 {sha} {path}\n" for path, (_, sha) in submodules.items())
        self.bare.git("fast-import", "--quiet", stdin=stream.encode())
        return self.push(branch, {".gitmodules": text})

    def open_pull_request(self, branch, **fields):
        """Takes `labels`, `draft` and `author`."""
        return self.add(FullPull(self, len(self.pulls) + 1, branch, **fields))

    def open_fork_pull_request(self, files, branch="main", **fields):
        pull = FullPull(self, len(self.pulls) + 1, branch, fork=True, **fields)
        pull.head_sha = self.bare.commit(
            pull.ref, self.bare.resolve("refs/heads/main"), files, "Fork"
        )
        return self.add(pull)

    def rename(self, full_name):
        self.former_names.append(self.full_name.lower())
        self.full_name = full_name
        self.announce("repository", {"action": "renamed", "repository": self.json()})

    def delete_branch(self, name):
        self.bare.git("update-ref", "-d", ref := f"refs/heads/{name}")
        payload = {"ref": ref, "after": "0" * 40, "deleted": True, "repository": self.json()}
        self.announce("push", payload)

    def set_private(self, private):
        self.private = private

    def grant(self, login, level):
        """Give the account "read" or "write", or with None take all away."""
        for accounts, needed in ((self.readers, "read"), (self.writers, "write")):
            (accounts.add if level == needed else accounts.discard)(login)

    def outcome(self, sha, name="previewer"):
        """What the commit shows: a status's state, a check run's conclusion or status, or None."""
        runs = [run for run in self.check_runs if (run["head_sha"], run["name"]) == (sha, name)]
        return (
            runs[-1].get("conclusion", runs[-1]["status"]) if runs else super().outcome(sha, name)
        )

    def deployed(self):
        """Each deployment's commit and last state, oldest first."""
        return [
            (each["sha"], each["statuses"][-1]["state"] if each["statuses"] else None)
            for each in self.deployments
        ]


@dataclass
class Fault:
    pattern: str
    response: Response | None
    times: float
    after: bool
    delay: float


class FullGitHub(StandIn):
    repo_class = FullRepo

    def __init__(self, folder, *, app=False, enterprise=False, form_encoded=False):
        super().__init__(folder)
        self.app = app
        self.form_encoded = form_encoded
        self.page_size = 100
        self.site = Site(self, APP_ID, _app_pem())
        self.hook_log = []
        self.installation_id = 77
        self.token_life = timedelta(hours=1)
        self.installation_tokens = []
        # API requests as "METHOD /path", and webhooks as sent, held or dropped.
        self.requests = []
        self.counted = 0
        self.webhooks = []
        # Called before each API request is answered, for a test that races with one.
        self.on_request = lambda request: None
        self._prefix = "/api/v3" if enterprise else ""
        self._faults = []
        self._violations = []
        self._withholding = False
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        if app:
            self.user = {"login": "previewer-test[bot]", "type": "Bot"}
        self._routes |= {
            r"GET /pulls/(\d+)/files": self._list_files,
            r"GET /commits/(\w+)/check-runs": self._list_check_runs,
            r"POST /check-runs": self._create_check_run,
            r"PATCH /check-runs/(\d+)": self._update_check_run,
        }

    def __enter__(self):
        # Now, so that a slow or failed fetch does not look like a fault of GitHub's.
        openapi.description()
        super().__enter__()
        self.api_url += self._prefix
        return self

    def __exit__(self, kind, *rest):
        self._stopping.set()
        super().__exit__(kind, *rest)
        assert kind or not self._violations, self._violations

    def config(self, *repositories):
        """The `[github]` table that points previewer here."""
        table = {"api_url": self.api_url, "webhook_secret": self.webhook_secret}
        table["repositories"] = list(repositories or ["acme/*"])
        table["pause_between_writes"] = False
        if not self.app:
            return table | {"token": self.token}
        self._folder.mkdir(parents=True, exist_ok=True)
        key_file = self._folder / "app.pem"
        key_file.write_text(_app_pem())
        login = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        return table | login | {"app_id": APP_ID, "private_key_file": str(key_file)}

    def settings(self, *repositories):
        return GitHubSettings(**self.config(*repositories))

    def fail(self, pattern="", response=SERVER_ERROR, *, times=1, after=False, delay=0.0):
        """Spoil API requests whose "METHOD /path?query" holds the pattern.

        With `after`, a request takes effect first. With no response, it is only delayed.
        """
        self._faults.append(Fault(pattern, response, times, after, delay))

    def recover(self):
        self._faults.clear()

    @property
    def writes(self):
        return [each for each in self.requests if re.match("(POST|PATCH) /repo", each)]

    @contextmanager
    def withholding_webhooks(self):
        """Yields a list that gets the block's webhooks. They are lost unless given to `deliver`."""
        start, withheld = len(self.webhooks), []
        self._withholding = True
        try:
            yield withheld
        finally:
            self._withholding = False
            withheld += self.webhooks[start:]

    def deliver(self, *webhooks):
        for webhook in webhooks:
            self._deliver(*webhook)

    def _announce(self, event, payload):
        if self.app:
            payload = payload | {"installation": {"id": self.installation_id}}
        content_type, body = "application/json", json.dumps(payload, ensure_ascii=False)
        if self.form_encoded:
            content_type, body = "application/x-www-form-urlencoded", urlencode({"payload": body})
        webhook = (str(uuid.uuid4()), event, content_type, body.encode())
        self.webhooks.append(webhook)
        if not self._withholding:
            self.deliver(webhook)

    def _accepts(self, token):
        return token in self.installation_tokens if self.app else token == self.token

    def _find(self, full_name):
        named = (repo for repo in self.repos if full_name.lower() in repo.former_names)
        return super()._find(full_name) or next(named, None)

    def _deliver(self, *webhook):
        status = super()._deliver(*webhook)
        self.hook_log.append((webhook, status))
        return status

    def _respond(self, request):
        return self.site.respond(request) or super()._respond(request)

    def _get_permission(self, request, repo, login):
        if login in repo.writers:
            return Response(200, {"permission": "write"})
        if repo.private and login not in (MAINTAINER, *repo.readers):
            return Response(200, {"permission": "none"})
        return super()._get_permission(request, repo, login)

    def _serve_git(self, request, full_name, path):
        repo = self._find(full_name)
        if repo and not repo.private and "Authorization" not in request.headers:
            token = self.installation_tokens[0] if self.app else self.token
            request.headers["Authorization"] = f"Basic {b64encode(f':{token}'.encode()).decode()}"
        if not path.startswith("/info/lfs/"):
            return super()._serve_git(request, full_name, path)
        if (
            refusal := super()._serve_git(replace(request, method="GET"), full_name, "/HEAD")
        ).status != 200:
            return refusal
        if request.method == "GET":
            return Response(200, repo.large_files[path.rpartition("/")[2]])
        objects = [
            each | {"actions": {"download": {"href": f"{repo.clone_url}/info/lfs/{each['oid']}"}}}
            if each["oid"] in repo.large_files
            else each | {"error": {"code": 404, "message": "Object does not exist"}}
            for each in request.json["objects"]
        ]
        return Response(200, {"objects": objects}, {"Content-Type": "application/vnd.git-lfs+json"})

    def _serve_api(self, request):
        if not request.path.startswith(self._prefix):
            return replace(HTML, status=404)
        request = replace(request, path=request.path.removeprefix(self._prefix))
        self.requests.append(f"{request.method} {request.path}")
        self.on_request(request)
        fault = self._take_fault(f"{request.method} {request.path}?{urlencode(request.query)}")
        if fault:
            self._stopping.wait(fault.delay)
        if fault and fault.response and not fault.after:
            return fault.response
        response = self._unless_known(request, self._route(request))
        return fault.response if fault and fault.response else response

    def _unless_known(self, request, response):
        """Only what is answered in full counts against the rate limit."""
        if (request.method, response.status) == ("GET", 200):
            etag = f'W/"{hashlib.sha256(json.dumps(response.body).encode()).hexdigest()}"'
            if request.headers["If-None-Match"] == etag:
                return Response(304, b"")
            response = replace(response, headers=response.headers | {"ETag": etag})
        self.counted += 1
        return response

    def _take_fault(self, line):
        with self._lock:
            for fault in self._faults:
                if fault.times > 0 and re.search(fault.pattern, line):
                    fault.times -= 1
                    return fault
        return None

    def _route(self, request):
        # GitHub redirects a former name to /repositories/ID, which its description leaves out.
        if by_id := re.fullmatch(r"/repositories/(\d+)(.*)", request.path):
            (repo,) = (repo for repo in self.repos if repo.id == int(by_id[1]))
            request = replace(request, path=f"/repos/{repo.full_name}{by_id[2]}")
        self._violations += openapi.violations(request)
        under = re.fullmatch(r"/repos/([^/]+/[^/]+)(.*)", request.path)
        repo = under and self._find(under[1])
        if repo and repo.full_name.lower() != under[1].lower():
            query = f"?{urlencode(request.query)}" if request.query else ""
            moved = {"Location": f"{self.api_url}/repositories/{repo.id}{under[2]}{query}"}
            return Response(301 if request.method == "GET" else 307, {"message": "Moved"}, moved)
        if request.path.startswith("/app") or (under and under[2] == "/installation"):
            return self._serve_app(request, repo)
        if self.app and request.path == "/user":
            return FORBIDDEN
        return self._page(request, super()._serve_api(request))

    def _serve_app(self, request, repo):
        token = request.headers["Authorization"].removeprefix("Bearer ")
        try:
            claims = jwt.decode(token, _app_key().public_key(), ["RS256"], issuer=str(APP_ID))
        except jwt.PyJWTError:
            return BAD_CREDENTIALS
        if claims["exp"] > time.time() + 600:
            return BAD_CREDENTIALS
        if request.path == "/app":
            return Response(200, self.site.app)
        if request.path == "/app/hook/deliveries":
            log = [
                {"id": id, "event": webhook[1], "status": str(status), "status_code": status}
                for id, (webhook, status) in enumerate(self.hook_log)
            ]
            return Response(200, log[::-1][:30])
        if again := re.fullmatch(r"/app/hook/deliveries/(\d+)/attempts", request.path):
            self.deliver(self.hook_log[int(again[1])][0])
            return Response(202, {})
        if request.path == f"/app/installations/{self.installation_id}/access_tokens":
            token = f"ghs_{APP_ID}_{secrets.token_urlsafe(200)}.{secrets.token_urlsafe(100)}"
            self.installation_tokens.append(token)
            expires_at = (datetime.now(UTC) + self.token_life).isoformat()
            return Response(201, {"token": token, "expires_at": expires_at})
        return Response(200, {"id": self.installation_id}) if repo else NOT_FOUND

    def _page(self, request, response):
        if not isinstance(response.body, list):
            return response
        size = min(int(request.query.get("per_page", 30)), self.page_size)
        page = int(request.query.get("page", 1))
        following = f"{self.api_url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
        more = {"Link": f'<{following}>; rel="next"'} if len(response.body) > page * size else {}
        return Response(200, response.body[(page - 1) * size : page * size], more)

    def _create(self, collection, request, **fields):
        if len(request.json.get("body", "")) > 65536:
            return Response(422, {"message": "Body is too long (maximum is 65536 characters)"})
        return super()._create(collection, request, **fields)

    def _list_pulls(self, request, repo):
        head = request.query.get("head")
        pulls = [pull for pull in list(repo.pulls.values()) if pull.open]
        return Response(200, [pull.json() for pull in pulls if head in (None, pull.head)])

    def _list_files(self, request, repo, number):
        pull = repo.pulls.get(int(number))
        return Response(200, pull.files()) if pull else NOT_FOUND

    def _list_check_runs(self, request, repo, sha):
        runs = [run for run in reversed(repo.check_runs) if run["head_sha"] == sha]
        return Response(200, {"total_count": len(runs), "check_runs": runs})

    def _create_check_run(self, request, repo):
        return self._create(repo.check_runs, request) if self.app else FORBIDDEN

    def _update_check_run(self, request, repo, id):
        for run in repo.check_runs:
            if run["id"] == int(id):
                run.update(request.json)
                return Response(200, run)
        return NOT_FOUND
