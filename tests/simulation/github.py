"""One repository on GitHub. The real client talks to it in the place of its transport."""

import json
import re
from dataclasses import dataclass, field
from functools import cache

from pydantic import TypeAdapter

from previewer.common.errors import NotFound
from previewer.server.model import now

NAME, ID = "acme/shop", 1
ORIGIN = f"github-{ID}"
# The colleague's write permission comes and goes.
MAINTAINER, COLLEAGUE, STRANGER = "maintainer", "colleague", "stranger"
_US = {"login": "previewer"}


@dataclass
class Pull:
    number: int
    # `team`, `fork` or `bot`.
    kind: str
    head: object
    open: bool = True
    was_closed: bool = False
    draft: bool = False
    base: str = "main"
    updated_at: object = field(default_factory=now)
    comments: list = field(default_factory=list)


class SimulatedGitHub:
    def __init__(self, world, default):
        self._world = world
        self.default = default
        self.private = False
        # While the token has lost its access, GitHub answers everything with 404.
        self.hidden = False
        self.writers = {MAINTAINER, COLLEAGUE}
        self.pulls = {}
        # Those besides the default, and the names of all that were ever deleted.
        self.branches, self.deleted = {}, set()
        # The pull requests' by commit, and the branches' by commit and name.
        self.statuses, self.branch_statuses = {}, {}
        self.deployments = []
        # Every webhook that it has made, as its id, event and body.
        self.webhooks = []
        self._comments = {}
        self._routes = [
            (method, re.compile(path), handler)
            for method, path, handler in (
                ("GET", r"/pulls/(\d+)", lambda _, n: self._pull(self.pulls[int(n)])),
                ("GET", "", lambda _: self._repository()),
                ("GET", "/pulls", lambda _: [self._pull(p) for p in self.pulls.values() if p.open]),
                ("PATCH", r"/issues/comments/(\d+)", self._edit_comment),
                ("POST", r"/statuses/(\w+)", self._set_status),
                ("GET", r"/issues/(\d+)/comments", lambda _, n: list(self.pulls[int(n)].comments)),
                ("POST", r"/issues/(\d+)/comments", self._add_comment),
                ("POST", "/deployments", self._add_deployment),
                ("GET", "/deployments", lambda _: list(self.deployments)),
                ("POST", r"/deployments/\d+/statuses|.*/reactions", lambda _: {"id": 1}),
                ("GET", r"/collaborators/(\w+)/permission", self._permission),
                ("GET", "/contents/previewer.toml", self._contents),
            )
        ]

    @property
    def heads(self):
        return {"main": self.default, **self.branches}

    def send(self, request, token, shape):
        name = "github.read" if request.method == "GET" else "github.write"
        answer = self._world.faults.call(name, lambda: self._answer(request))
        return _adapter(shape).validate_python(answer), False

    def announce(self, event, **payload):
        body = json.dumps({"repository": self._repository(), **payload}, default=str).encode()
        self.webhooks.append((f"delivery-{len(self.webhooks)}", event, body))
        return self.webhooks[-1]

    def comment(self, pull, login, body):
        comment = {"id": len(self._comments) + 1, "body": body, "user": {"login": login}}
        comment["created_at"] = comment["updated_at"] = pull.updated_at = now()
        self._comments[comment["id"]] = comment
        pull.comments.append(comment)
        return comment

    def _answer(self, request):
        if request.path == "/user":
            return _US
        if self.hidden:
            raise NotFound("GitHub answered with 404.")
        path = request.path.removeprefix(f"/repos/{NAME}")
        for method, pattern, handler in self._routes:
            if method == request.method and (match := pattern.fullmatch(path)):
                return handler(request, *match.groups())
        raise NotImplementedError(request)

    def _repository(self):
        return {
            "id": ID,
            "full_name": NAME,
            "clone_url": f"https://github.example/{NAME}.git",
            "default_branch": "main",
            "private": self.private,
        }

    def _pull(self, pull):
        return {
            "number": pull.number,
            "state": "open" if pull.open else "closed",
            "head": {"sha": pull.head.sha, "repo": {"id": ID + (pull.kind == "fork")}},
            "base": {"ref": pull.base, "repo": self._repository()},
            "draft": pull.draft,
            "labels": [],
            "updated_at": pull.updated_at,
            "user": {"login": "author", "type": "Bot" if pull.kind == "bot" else "User"},
        }

    def _add_comment(self, request, number):
        self._world.leaks.on_posted(int(number), request.body["body"])
        return self.comment(self.pulls[int(number)], _US["login"], request.body["body"])

    def _edit_comment(self, request, id):
        [pull] = [each for each in self.pulls.values() if self._comments[int(id)] in each.comments]
        self._world.leaks.on_posted(pull.number, request.body["body"])
        self._comments[int(id)]["body"] = request.body["body"]
        return self._comments[int(id)]

    def _set_status(self, request, sha):
        if (name := request.body["context"]) == "previewer":
            self.statuses[sha] = request.body
        else:
            self._world.leaks.on_status(name, request.body["description"])
            self.branch_statuses[sha, name] = request.body
        return {"id": 1}

    def _add_deployment(self, request):
        self._world.invariants.on_deployment(request.body["ref"], request.body["description"])
        self.deployments.append({"id": len(self.deployments) + 1, **request.body})
        return self.deployments[-1]

    def _permission(self, request, login):
        return {"permission": "write" if login in self.writers else "read"}

    def _contents(self, request):
        ref = request.query["ref"]
        if (self.default if ref == "main" else self._world.commits[ref]).config is None:
            raise NotFound("GitHub answered with 404.")
        return {"type": "file"}


@cache
def _adapter(shape):
    return TypeAdapter(shape)
