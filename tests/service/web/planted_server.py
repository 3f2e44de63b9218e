"""A listening server with a private preview, whose records all have planted text."""

import re
import secrets
import socket
from dataclasses import replace

from previewer.admin.demo.github_state import MAINTAINER
from previewer.common.config.settings import Settings
from previewer.server import main
from previewer.server.auth.callers import Admin, Person
from previewer.server.auth.identities import digest_of
from previewer.server.core import Outside
from previewer.server.deploy.redaction import Redactor
from previewer.server.forges.github.schemas import Repo
from previewer.server.machines.keys import new_keys
from previewer.server.model import (
    BrokenPath,
    BugReport,
    Builder,
    Checkpoint,
    Command,
    Comparison,
    DefaultBranch,
    Deploy,
    MergeCheck,
    MergeResult,
    OldCode,
    Phase,
    PostedState,
    PullRequest,
    Review,
    ReviewedPage,
    TokenLimits,
    now,
    own_origin,
)
from tests.support import records
from tests.support.actions import claims_of
from tests.support.memory_backend import MemoryBackend
from tests.unit.server.pulls.test_comment import compared

# No answer has this one, whoever asks.
VALUE = "planted-value"
PRIVATE = 'preview.access = "collaborators"'
_RESERVED = ("", "base", "at/saved", "live", "as/admin", "report", "bar", "changes")
PICTURE = "0-after-phone.webp"
PAGES = ("/", *(f"/.previewer/{each}" for each in _RESERVED))


class Node(MemoryBackend):
    """Its one guest shows what it has, as a debug page would."""

    async def dial_async(self, id, port):
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.setblocking(False)
        return connection


class Server:
    def __init__(self, folder, store, github, actions, cause):
        self.store, self.github, self.actions, self.cause = store, github, actions, cause
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.settings = settings = Settings(
            state_dir=folder,
            listen=f"127.0.0.1:{self.port}",
            url="http://ci.example.test",
            preview_domain="previews.example.test",
            github=github.settings("acme/*").model_copy(update={"oidc_issuer": actions.url}),
            dumps={"acme/shop": folder / "shop.dump"} if cause == "dump" else {},
        )
        self.node = Node()
        self.outside = replace(Outside.real(settings, store), connect=lambda _: self.node)
        server = main.Server(settings, store, self.outside)
        self.parts, self.app = server.core, server.create_app()
        self.identities, self.gateway = server.core.identities, server.core.gateway
        self.pull, self.preview = self._add_pull("shop")
        self.other_pull, self.other = self._add_pull("blog")
        self._plant()

    def _add_pull(self, name):
        store, cause = self.store, self.cause if name == "shop" else None
        repo = self.github.create_repository(f"acme/{name}", {"a": "1"})
        repo.push("topic", {"a": "2"})
        pull = repo.open_pull_request("topic")
        repository = store.remember(Repo(**repo.json()).record(None, now()), live=True)
        default = records.project(PRIVATE if cause == "default_branch" else "")
        store.default_branches.add(DefaultBranch(id=repository.origin, project=default))
        id = f"{repository.id}#{pull.number}"
        store.pull_requests.add(
            PullRequest(
                id=id,
                repository_id=repository.id,
                number=pull.number,
                open=True,
                head_sha=pull.head_sha,
                provenance="team",
            )
        )
        store.reports.add(PostedState(id=id))
        preview = records.preview(
            name=name,
            source="pull_request",
            keys=new_keys(),
            origin=repository.origin,
            pull_request_id=id,
            sha=pull.head_sha,
            phase=Phase.RUNNING,
            release=records.release(
                pull.head_sha, PRIVATE if cause == "commit" else "", migrations={"1.sql": "id"}
            ),
            settled=True,
        )
        return pull, store.previews.add(preview)

    def _plant(self):
        store, id, release = self.store, self.preview.id, self.preview.status.release
        if origin := {"secrets": self.preview.origin, "own_secrets": own_origin(id)}.get(
            self.cause
        ):
            self.parts.vault.put(origin, {"KEY": VALUE})
        store.deploys.add(Deploy(owner_id=id, sha=release.sha, status="succeeded", release=release))
        deploys = [self._failed_deploy(id, "planted-error", "planted-log")]
        self.preview = records.update(
            store, id, error="planted-error", notice="planted-notice", blocked=("planted-blocked",)
        )
        self.command = store.commands.add(
            Command(owner_id=id, kind="restart", status="failed", error="planted-command")
        )
        self.checkpoint = store.checkpoints.add(
            Checkpoint(preview_id=id, name="saved", reason="report", release=release)
        )
        broken = BrokenPath(url="/planted-broken", before=200, after=500)
        comparison = compared("planted-table").model_dump() | {
            "preview_id": id,
            "deploy_id": deploys[0].id,
            "migrations": release.migrations,
            "old_code": OldCode(sha=release.sha, broken=[broken], error="planted-trial"),
        }
        comparison = store.comparisons.add(Comparison(**comparison))
        merge = MergeResult(status="fails", onto=records.A, error="planted-merge")
        store.merge_checks.add(MergeCheck(id=id, sha=release.sha, migrations_key="", result=merge))
        seen = ReviewedPage(
            label="shop",
            path="/planted-toured",
            login=None,
            change="broken",
            before=200,
            after=200,
            problems=["planted-problem"],
            diff=["+ planted-text"],
            pictures=["after-phone"],
        )
        review = Review(
            preview_id=id,
            deploy_id=deploys[0].id,
            sha=release.sha,
            before=release,
            finished=True,
            pages=[seen],
        )
        self.review_id = store.reviews.add(review).id
        (folder := self.settings.state_dir / "reviews" / review.id).mkdir(parents=True)
        (folder / PICTURE).write_text("planted-picture")
        report = store.bug_reports.add(
            BugReport(
                preview_id=id,
                pull_request_id=self.preview.pull_request_id,
                author=MAINTAINER,
                text="planted-report",
                path="/planted-path",
                sha=release.sha,
                command_id=self.checkpoint.id,
            )
        )
        self.names = ["shop"]
        if self.cause in ("secrets", "dump", "default_branch"):
            builder = Builder(
                name="builder",
                origin=self.preview.origin,
                keys=new_keys(),
                provenance="default_branch",
                isolated=False,
                sha=records.A,
                error="planted-baseerror",
            )
            self.names.append(store.builders.add(builder).name)
            deploys.append(self._failed_deploy(builder.id, builder.error, "planted-baselog"))
        self.ids = [each.id for each in (*deploys, self.command, comparison, review)]
        self.report_id = report.id
        self.parts.gates.reopen(id)

    def _failed_deploy(self, owner_id, error, text):
        deploy = Deploy(owner_id=owner_id, sha=self.pull.head_sha, status="failed", error=error)
        with self.outside.logs.writing(self.store.deploys.add(deploy), 1024, Redactor()) as log:
            log.output(f"{text}\n".encode())
        return deploy

    def headers_of(self, who):
        """All the ways in which a caller can show who they are."""
        reader, writer = (
            Person(each, self.identities.repositories) for each in ("stranger", MAINTAINER)
        )
        limits = TokenLimits(name="agent", scopes=("read", "exec", "secrets"), machines=1)
        elsewhere = limits.model_copy(update={"prefix": "agent-"})
        secret, session = {
            "anonymous": lambda: ("", ""),
            "a reader": lambda: self._logins(reader),
            "a reader's limited token": lambda: (self._issue(reader, "limited", limits=limits), ""),
            "a token for other previews": lambda: (
                self._issue(Admin(), "limited", limits=elsewhere),
                "",
            ),
            "another preview's share link": lambda: (
                self._issue(Admin(), "share", self.other.id),
                "",
            ),
            "another repository's job": lambda: (self._job_token(self.other_pull), ""),
            "its repository's job": lambda: (self._job_token(self.pull), ""),
            "a writer": lambda: self._logins(writer),
            "the admin": lambda: self._logins(Admin()),
        }[who]()
        name = self.identities.preview_sessions.cookie_name
        return {
            "Authorization": f"Bearer {secret}",
            "X-Previewer-Token": secret,
            "Cookie": f"{name('session')}={session}; {name('share-shop')}={secret}",
            "Origin": self.settings.url,
        }

    def _logins(self, caller):
        return self._issue(caller, "cli"), self._issue(caller, "browser")

    def _issue(self, caller, kind, *arguments, **options):
        secret = secrets.token_urlsafe()
        self.identities.issue(caller, kind, digest_of(secret), *arguments, **options)
        return secret

    def _job_token(self, pull):
        return self.actions.token(claims_of(pull, "pull_request") | {"aud": self.settings.url})

    def paths_of(self, template):
        """A route with a new kind of parameter fails here, until it has its values."""
        values = {
            "preview": self.names,
            "builder": ["builder"],
            "id": self.ids,
            "owner": ["acme"],
            "name": ["shop", "saved"],
            "secret": ["KEY"],
            "picture": [PICTURE],
            "path": ["nowhere"],
            "app": [f"repository-{self.pull.repo.id}"],
        }
        paths = [template]
        for name in re.findall(r"{(\w+)}", template):
            paths = [each.replace(f"{{{name}}}", value) for each in paths for value in values[name]]
        return [
            f"{each}?id={self.report_id}" if each.startswith("/report/") else each for each in paths
        ]

    def requests(self):
        routes = (each for resource in self.app.router.resources() for each in resource)
        for route in routes:
            template = route.resource.canonical
            # These serve a library's files from the package registry.
            if route.method != "HEAD" and not template.startswith("/xterm/"):
                yield from (
                    (route.method, "ci.example.test", each) for each in self.paths_of(template)
                )
        pages = (*PAGES, f"/.previewer/changes/{self.review_id}/{PICTURE}")
        yield from (("GET", "shop.previews.example.test", each) for each in pages)

    async def read(self, method, host, path, headers):
        url = f"http://127.0.0.1:{self.port}{path}"
        options = {"headers": headers | {"Host": host}, "allow_redirects": False}
        async with self.client.request(method, url, **options) as response:
            assert response.status != 500, path
            return f"{response.headers} {await response.text(errors='replace')}"
