"""A real server beside the stand-in for GitHub, and the waits that tests of it share."""

import itertools
import json
import os
import re
import signal
import sqlite3
import time
from contextlib import closing, contextmanager, suppress
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import quote

from previewer.admin.demo.git import files_in
from previewer.admin.demo.installation import Installation
from tests.support.actions import Actions
from tests.support.cli import NOTES, NOTES_TOML, Cli
from tests.support.github import FullGitHub
from tests.support.notes import write_note
from tests.support.visitor import local_client

_numbers = itertools.count(1)


class ServerOnly(Installation):
    """An installation whose `node.socket` leads nowhere, so that it has no node to purge."""

    def __init__(self, folder, settings):
        super().__init__(folder, {"node.socket": str(folder / "none")} | settings)

    def purge(self):
        pass


def installation_for(github, actions, folder, settings):
    table = github.config() | {"oidc_issuer": actions.url}
    # None leaves a key out, as an older release needs.
    given = {f"github.{key}": each for key, each in table.items()} | settings
    kind = ServerOnly if "node.socket" in settings else Installation
    return kind(folder, {key: each for key, each in given.items() if each is not None})


@contextmanager
def running_world(folder, settings, **github_options):
    with FullGitHub(folder / "github", **github_options) as github, Actions() as actions:
        with installation_for(github, actions, folder, settings) as server:
            github.webhook_url = server.webhook_url
            yield World(github, actions, server, folder)
        check_log(server)


def check_log(server):
    assert not re.findall(r"^.*\nTraceback.*\n(?: .*\n)*.*", server.log.read_text(), re.M)


@contextmanager
def running_world_with_base(folder, settings):
    """A running world whose first repository has the app `notes`, with its base built."""
    with running_world(folder, settings, app=True) as world:
        repo = world.repository()
        repo.push("main", {})
        base = world.bases(repo)
        assert not base["error"], base
        yield world


class World:
    def __init__(self, host, actions, server, folder):
        self.host = self.github = host
        self.actions = actions
        self.server = server
        self.cli = Cli(server.environment, folder / "home")
        self.wait_for = server.wait_for
        self._cookies = CookieJar()

    def repository(self, files=NOTES):
        return self.host.create_repository(f"acme/notes{next(_numbers)}", files)

    def open(self, files, repo=None, branch="topic", **fields):
        """A new repository has previewer.toml on the branch alone, so no base is built for it."""
        if repo is None:
            repo = self.repository({**files_in(NOTES), "previewer.toml": None})
            files = {"previewer.toml": NOTES_TOML} | files
        repo.push(branch, files)
        return repo.open_pull_request(branch, **fields)

    def preview(self, pull):
        """The API's view of a pull request's preview, or of a named one."""
        reference = pull if isinstance(pull, str) else f"{pull.repo.full_name}#{pull.number}"
        response = self.server.api(f"/previews/{quote(reference, safe='')}")
        return response.json() if response.is_success else None

    def of_branch(self, repo, name):
        """Wait for a branch's preview, and return the API's view of it."""
        wanted = {"repository": repo.full_name, "name": name}

        def look():
            listed = self.server.api("/previews").json()
            return next((each for each in listed if each["branch"] == wanted), None)

        return self.wait_for(f"a preview of {name}", look, 60)

    def until(self, pull, **expected):
        def look():
            found = self.preview(pull)
            return found if found and expected.items() <= found.items() else None

        return self.wait_for(f"a preview with {expected}", look, 600)

    def deployed(self, pull, status="succeeded"):
        """Wait for the head's deploy to end, and insist on how it did."""

        def look():
            found = self.preview(pull)
            deploy = found and found["deploy"]
            ended = deploy and deploy["status"] in ("succeeded", "failed")
            # The two are read one after the other, so the preview can be a moment behind.
            ended = ended and found["state"] != "deploying"
            return found if ended and deploy["sha"] == pull.head_sha else None

        found = self.wait_for("the deploy to end", look)
        log = self.server.api(f"/deploys/{found['deploy']['id']}/log").text
        assert found["deploy"]["status"] == status, log
        return found

    def bases(self, repo, isolated=False):
        """Wait until the default branch has been tried, and return what came of it."""
        sha = repo.bare.resolve("refs/heads/main")

        def look():
            for each in self.server.api("/bases").json():
                if (each["repository"], each["isolated"]) == (repo.full_name, isolated):
                    if each["building"]:
                        return None
                    if each["error"]:
                        builder = self.server.api(f"/bases/{each['builder']}").json()
                        return each if builder["wanted_sha"] == sha else None
                    return each if sha in each["shas"] else None
            return None

        return self.wait_for("the base", look)

    def settle(self):
        """Wait until every stored webhook has had its effect."""
        pending = (
            "SELECT 1 FROM deliveries WHERE NOT handled "
            "UNION SELECT 1 FROM summonses WHERE stage IN ('new', 'allowed')"
        )
        self.wait_for("the deliveries to be handled", lambda: not self._rows(pending), 60)

    def crashes(self, name):
        """How many its timeline tells of."""
        query = (
            "SELECT 1 FROM events JOIN previews ON previews.id = preview_id "
            "WHERE kind = 'crashed' AND name = ?"
        )
        return len(self._rows(query, name))

    def _rows(self, query, *values):
        with closing(sqlite3.connect(self.server.state_dir / "previewer.db")) as database:
            return database.execute(query, values).fetchall()

    def in_step(self, pull, name):
        def look():
            deploy = (self.preview(pull) or {}).get("deploy")
            return (
                deploy
                and deploy["sha"] == pull.head_sha
                and {"name": name, "status": "running", "seconds": 0} in deploy["steps"]
            )

        self.wait_for(f"the step {name}", look)

    def comment(self, pull, *texts):
        def look():
            return all(text in pull.comment for text in texts) and pull.comment

        try:
            return self.wait_for(f"a comment with {texts}", look, 60)
        finally:
            print(pull.comment)

    def link(self, pull):
        pattern = re.compile(r"http://[a-z0-9.-]+\.localhost:\d+")
        return self.wait_for("a link in the comment", lambda: pattern.search(pull.comment), 60)[0]

    def get(self, url, **options):
        response = self.server.request("GET", url, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def write(self, url, note):
        """Save a note as one visitor, who stays logged in for as long as the session lasts."""
        with local_client(cookies=self._cookies) as client:
            write_note(client, url, note)

    def notes(self, url):
        return self.get(f"{url}/notes")

    def remove_previews(self, keep_bases=False):
        for path in ("/previews", "/previews?closed=true"):
            for preview in self.server.api(path).json():
                self.server.api(f"/previews/{preview['name']}", "DELETE")
        for family in () if keep_bases else self.server.api("/bases").json():
            self.server.api(f"/bases/{family['builder']}", "DELETE")

    @contextmanager
    def reconfigured(self, settings, outage=0):
        """The server restarts with more settings, after `outage` seconds, and later without."""

        def restart(text, seconds):
            self.server.stop()
            self.server.config.write_text(text)
            time.sleep(seconds)
            self.server.start()
            self.wait_for("the node", lambda: self.server.api("/node").is_success)

        usual = self.server.config.read_text()
        more = "".join(f"{key} = {json.dumps(each)}\n" for key, each in settings.items())
        try:
            restart(usual + more, outage)
            yield
        finally:
            restart(usual, 0)

    def node_process(self):
        for task in Path(f"/proc/{self.server.process.pid}/task").glob("*/children"):
            with suppress(OSError):
                for pid in task.read_text().split():
                    if b"\0node\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                        return int(pid)
        return None

    def kill_server_and_node(self):
        os.kill(self.node_process(), signal.SIGKILL)
        self.server.process.kill()
        self.server.process.wait()
