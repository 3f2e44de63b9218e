"""What every benchmark works with: a real server, and a Django app on the stand-in for GitHub."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from pathlib import Path

from previewer.admin.demo.installation import PREVIEWER, Installation
from previewer.common.config.settings import Limits
from previewer.node.machine_cgroups import MachineCgroups
from previewer.node.sandbox.cgroups import Cgroup
from previewer.node.storage.pool import Pool
from previewer.server.deploy.spares import SPARE_PREFIX
from previewer.server.machines.client import NodeClient
from previewer.server.machines.installation import find_installation_id
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store
from tests.support.github import FullGitHub

SHOP = Path(__file__).with_name("shop")


@contextmanager
def running_bench(repeats, runtime="microvm", **limits):
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="previewer-bench-", dir="/var/tmp")
        folder = Path(stack.enter_context(scratch))
        github = stack.enter_context(FullGitHub(folder / "github"))
        settings = {
            "github.api_url": github.api_url,
            "github.pause_between_writes": False,
            "github.token": github.token,
            "github.webhook_secret": github.webhook_secret,
            "github.repositories": ["acme/*"],
            "node.runtime": runtime,
            "limits.previews": 300,
            "sweep_interval": "1d",
            **{f"limits.{key}": value for key, value in limits.items()},
        }
        server = stack.enter_context(Installation(folder, settings))
        github.webhook_url = server.webhook_url
        server.wait_for("the node", lambda: server.api("/node").is_success)
        installation = find_installation_id(server.state_dir)
        node = NodeClient(server.state_dir / "node.sock", installation=installation)
        stack.callback(node.close)
        store = stack.enter_context(closing(Store(server.state_dir / "previewer.db")))
        yield Bench(folder, github, server, node, store, repeats)


@contextmanager
def timed(samples, scale=1):
    started = time.monotonic()
    yield
    samples.append((time.monotonic() - started) * scale)


class Bench:
    def __init__(self, folder, github, server, node, store, repeats):
        self.folder = folder
        self.github = github
        self.server = server
        self.node = node
        self.store = store
        self.mirrors = GitMirrors(server.state_dir / "git", Limits().mirror)
        self.repeats = repeats
        self.repo = github.create_repository("acme/shop", SHOP)
        self._versions = itertools.count(1)

    @cached_property
    def base(self):
        self.repo.push("main", {})
        return self.server.wait_for("the base", lambda: self.store.bases.last(origin=self.origin))

    @property
    def origin(self):
        return f"github-{self.repo.id}"

    def change(self):
        """Return a new version, and the files that make the app show it."""
        version = f"change-{next(self._versions)}."
        return version, {"shop/version.py": f'VERSION = "{version}"\n'}

    def first_page(self, name, version=""):
        """Ask for the front page until it shows the version. A closed gate holds each request."""
        while True:
            response = self.server.request("GET", self.url(name))
            if response.is_success and version in response.text:
                return
            assert "failed" not in response.text, response.text
            time.sleep(0.02)

    def note(self, *details):
        """Print details for profiling to standard error, apart from the table."""
        print(*details, file=sys.stderr)

    def close(self, *pulls):
        """Close the pull requests and remove their data, which would else wait in the pool."""
        for pull in pulls:
            pull.close()
        for pull in pulls:
            self._remove_once_closed(f"{pull.repo.id}#{pull.number}")
        self.server.wait_for("the machines to go", lambda: not self.machines())

    def _remove_once_closed(self, pull_request_id):
        look = partial(self.store.previews.last, pull_request_id=pull_request_id, closed=True)
        self.server.api(f"/previews/{self.server.wait_for('the close', look).name}", "DELETE")

    def open(self, files=None):
        """Open a pull request that changes the source. Return it, and its deployed preview."""
        assert self.base
        version, change = self.change()
        branch = version.rstrip(".")
        self.repo.push(branch, change | (files or {}))
        pull = self.repo.open_pull_request(branch)
        return pull, self.deployed(pull)

    def deployed(self, pull):
        def look():
            preview = self.store.previews.last(pull_request_id=f"{pull.repo.id}#{pull.number}")
            done = preview and preview.settled and preview.spec.sha == pull.head_sha
            return preview if done else None

        preview = self.server.wait_for("a deploy", look)
        assert not preview.status.error, preview.status.error
        return preview

    def url(self, name):
        return f"http://{name}.localhost:{self.server.port}"

    def command(self, preview, kind, name=None):
        path = f"/previews/{preview.name}/commands"
        id = self.server.api(path, "POST", {"kind": kind, "name": name}).json()["id"]
        while (command := self.store.commands.get(id)).status != "succeeded":
            assert not command.error, command.error
            time.sleep(0.005)

    def processes(self, preview):
        node = self.server.state_dir / "node"
        return MachineCgroups(Cgroup.of_node(node), Pool(node).machines)[preview.id].members()

    def machines(self):
        """Return the node's machines, without spares."""
        return [each for each in self.node.machines() if not each.id.startswith(SPARE_PREFIX)]

    def await_spare(self):
        """Wait until a spare is ready, so that its start disturbs no measurement."""

        def is_ready():
            spares = [each.id for each in self.node.machines() if each.id.startswith(SPARE_PREFIX)]
            log = self.server.log.read_text()
            return any(re.search(f"a spare is ready.*{id}", log) for id in spares)

        self.server.wait_for("a spare", is_ready)

    def cli(self, *arguments):
        environment = os.environ | self.server.environment | {"XDG_CACHE_HOME": str(self.folder)}
        line = [*PREVIEWER, *arguments]
        return subprocess.check_output(line, env=environment, stdin=subprocess.DEVNULL, text=True)

    def shell(self, preview, script):
        return self.cli("exec", preview.name, "--", "bash", "-ec", script)
