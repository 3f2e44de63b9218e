"""What every benchmark works with: a real server, and a Django app on the stand-in for GitHub."""

import itertools
import os
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from previewer.demo.github import StandIn
from previewer.demo.installation import PREVIEWER, Installation
from previewer.fleet.client import NodeClient
from previewer.store import Store

SHOP = Path(__file__).with_name("shop")


@contextmanager
def running_bench(repeats):
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="previewer-bench-", dir="/var/tmp")
        folder = Path(stack.enter_context(scratch))
        github = stack.enter_context(StandIn(folder / "github"))
        settings = {
            "github.api_url": github.api_url,
            "github.token": github.token,
            "github.webhook_secret": github.webhook_secret,
            "github.repositories": ["acme/*"],
            "limits.previews": 300,
        }
        server = stack.enter_context(Installation(folder, settings))
        github.webhook_url = server.webhook_url
        server.wait_for("the node", lambda: server.api("/node").is_success)
        node = stack.enter_context(closing(NodeClient(server.state_dir / "node.sock")))
        store = stack.enter_context(closing(Store(server.state_dir / "previewer.db")))
        yield Bench(folder, github, server, node, store, repeats)


class Bench:
    def __init__(self, folder, github, server, node, store, repeats):
        self.folder = folder
        self.github = github
        self.server = server
        self.node = node
        self.store = store
        self.repeats = repeats
        self.repo = github.create_repository("acme/shop", SHOP)
        self._branches = itertools.count(1)

    def open(self, files=None):
        """A pull request with a change to the source alone, and its preview once it serves."""
        branch = f"change-{next(self._branches)}"
        self.repo.push(branch, {"shop/version.py": f'VERSION = "{branch}"\n', **(files or {})})
        pull = self.repo.open_pull_request(branch)
        return pull, self.deployed(pull)

    def deployed(self, pull):
        def look():
            preview = self.store.previews.last(pull_request_id=f"{pull.repo.id}#{pull.number}")
            return preview if preview and preview.settled_sha == pull.head_sha else None

        preview = self.server.wait_for("a deploy", look)
        assert not preview.error, preview.error
        return preview

    def url(self, preview):
        return f"http://{preview.name}.localhost:{self.server.port}"

    def cli(self, *arguments):
        environment = os.environ | self.server.environment | {"XDG_CACHE_HOME": str(self.folder)}
        line = [*PREVIEWER, *arguments]
        return subprocess.check_output(line, env=environment, stdin=subprocess.DEVNULL, text=True)

    def shell(self, preview, script):
        return self.cli("exec", preview.name, "--", "bash", "-ec", script)
