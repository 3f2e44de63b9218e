"""A real Gitea, with what only tests need. Its repositories have the methods of the stand-in's."""

import hashlib
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace

import httpx

from previewer.admin.demo.gitea import ACCOUNT, ORGANISATION, LocalGitea, install_gitea
from previewer.admin.demo.gitea_state import GiteaPull, GiteaRepo
from previewer.admin.demo.github_state import MAINTAINER
from previewer.admin.demo.installation import Installation, free_port
from previewer.server.forges.gitea import installation
from tests.support.github import FullRepo
from tests.support.npm_data import cache_folder
from tests.support.world import ServerOnly, World, check_log

STRANGER = "stranger"
ACCOUNTS = (STRANGER, "colleague", "reader", "renovate")


@dataclass(eq=False)
class FullGiteaPull(GiteaPull):
    # The repository that has its branch, if that is a fork.
    fork: GiteaRepo | None = None

    def push(self, files, message="Change", force=False):
        return (self.fork or self.repo).push(self.branch, files, message, force)

    def label(self, name):
        id = self.repo.ask("POST", "/labels", {"name": name, "color": "#00aabb"})["id"]
        self.repo.ask("POST", f"/issues/{self.number}/labels", {"labels": [id]})

    def unlabel(self, name):
        labels = self.repo.ask("GET", f"/issues/{self.number}/labels")
        (id,) = (each["id"] for each in labels if each["name"] == name)
        self.repo.ask("DELETE", f"/issues/{self.number}/labels/{id}")

    def set_draft(self, draft):
        self.repo.ask("PATCH", f"/pulls/{self.number}", {"title": "WIP: " * draft + "Topic"})

    def reactions(self, comment):
        found = self.repo.ask("GET", f"/issues/comments/{comment['id']}/reactions")
        return [each["content"] for each in found or ()]


class FullGiteaRepo(GiteaRepo):
    def link(self, branch, **submodules):
        def push(branch, files):
            self.bare.git("push", self.remote(), f"refs/heads/{branch}")
            return self.push(branch, files)

        return FullRepo.link(SimpleNamespace(bare=self.bare, push=push), branch, **submodules)

    @property
    def clone_url(self):
        return f"{self.site}/{self.full_name}.git"

    def open_pull_request(self, branch, labels=(), draft=False, author=MAINTAINER, fork=None):
        head = f"{STRANGER}:{branch}" if fork else branch
        body = {"head": head, "base": "main", "title": "WIP: " * draft + "Topic"}
        pull = FullGiteaPull(self, self.ask("POST", "/pulls", body, author)["number"], branch, fork)
        for name in labels:
            pull.label(name)
        return pull

    def open_fork_pull_request(self, files):
        fork = replace(self, full_name=self.ask("POST", "/forks", {}, STRANGER)["full_name"])
        fork.push("theirs", files)
        return self.open_pull_request("theirs", author=STRANGER, fork=fork)

    def open_pull_request_by_push(self, files):
        """A stranger's push to refs/for/, which makes a pull request with no fork."""
        sha = self.bare.commit("refs/agit", self.bare.resolve("refs/heads/main"), files, "Theirs")
        self.bare.git("push", self.remote(STRANGER), f"{sha}:refs/for/main/theirs")
        return FullGiteaPull(self, self.ask("GET", "/pulls")[0]["number"], "")

    def delete_branch(self, name):
        self.bare.git("push", self.remote(), f":refs/heads/{name}")

    def set_private(self, private):
        self.ask("PATCH", "", {"private": private})

    def grant(self, login, level):
        body = {"permission": level} if level else None
        self.ask("PUT" if level else "DELETE", f"/collaborators/{login}", body)

    def rename(self, full_name):
        """Rename it, or transfer it to another owner."""
        owner, _, name = full_name.partition("/")
        self.full_name = self.ask("PATCH", "", {"name": name})["full_name"]
        if self.full_name != full_name:
            self.ask("POST", "/transfer", {"new_owner": owner})
            self.full_name = full_name

    def pointer(self, content):
        """Store a file in Git LFS, and return what git holds in its place."""
        oid, size = hashlib.sha256(content).hexdigest(), len(content)
        url = f"{self.remote()}/info/lfs/objects/{oid}/{size}"
        httpx.put(url, content=content, trust_env=False).raise_for_status()
        return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n"


class FullGitea(LocalGitea):
    repo_class = FullGiteaRepo

    def __init__(self, folder, path="", **sections):
        super().__init__(folder, install_gitea(cache_folder().parent), path)
        for name, keys in sections.items():
            self.sections.setdefault(name, {}).update(keys)

    def __enter__(self):
        super().__enter__()
        for login in ACCOUNTS:
            self.add_account(login)
        self.token = installation.make_token(self.api(ACCOUNT))
        return self

    def add_organisation(self, name, **fields):
        """previewer's account owns it."""
        self.api().write(
            "POST", f"/admin/users/{ACCOUNT}/orgs", object, {"username": name} | fields
        )

    def add_team(self, organisation, name, members, **rights):
        body = {"name": name, "includes_all_repositories": True} | rights
        id = self.api().write("POST", f"/orgs/{organisation}/teams", dict, body)["id"]
        for login in members:
            self.api().write("PUT", f"/teams/{id}/members/{login}", object)
        return id

    def config(self, *repositories):
        """The table of a server to which Gitea sends nothing."""
        patterns = list(repositories or [f"{ORGANISATION}/*"])
        return {
            "url": self.url,
            "token": self.token,
            "webhook_secret": "-",
            "repositories": patterns,
        }


@contextmanager
def running_gitea_world(folder, settings):
    """A server that is set up with a Gitea of its own. A setting of None leaves a key out."""
    with FullGitea(folder / "gitea") as gitea:
        port = free_port()
        table = gitea.connect(f"http://localhost:{port}")
        given = {"listen": f"127.0.0.1:{port}"} | {f"gitea.{key}": table[key] for key in table}
        given = {key: each for key, each in (given | settings).items() if each is not None}
        with (ServerOnly if "node.socket" in given else Installation)(folder, given) as server:
            yield World(gitea, None, server, folder)
        check_log(server)
