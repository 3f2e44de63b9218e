"""One preview's life, as operations that each check what they leave."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import httpx

from previewer.admin.demo.installation import Installation
from previewer.server.deploy.spares import SPARE_PREFIX
from previewer.server.model.scratch import SCRATCH_PREFIX
from tests.support.cli import NOTES_TOML
from tests.support.node import wait_for
from tests.support.visitor import local_client

OPERATIONS = (
    *("create", "deploy", "checkpoint", "view", "compare", "restore"),
    *("sleep", "backup", "close", "reopen", "teardown"),
)
# Its image is small, so a backup is recovered in seconds.
TOML = NOTES_TOML.replace("[machine]", '[machine]\nimage = "minimal"')


def repository_with_base(world):
    repo = world.repository()
    repo.push("main", {"previewer.toml": TOML})
    world.bases(repo)
    return repo


def start_backup(world):
    config = world.server.config
    return world.cli.start("backup", config.with_name("backup"), "--config", config)


class Life:
    """Each operation starts, yields, waits for its end, yields, and then checks what it left.

    The app has SQLite's defaults, under which a power cut may undo the last commit. So the last
    note may be missing after a kill of the hypervisor, but only if people were told of the crash.
    """

    def __init__(self, world, repo, branch):
        self.world, self.repo, self.branch = world, repo, branch
        self.name, self.notes, self.last_note = None, ["seeded"], None
        # How many crashes the timeline had, if this operation's hypervisor has been killed.
        self.crashes_before_kill = None

    def create(self):
        self.others = self._machines()
        self.pull = self.world.open({"version.txt": self.branch}, self.repo, self.branch)
        yield
        preview = self.world.deployed(self.pull)
        self.name, self.url = preview["name"], preview["url"]
        yield
        self._check_and_write("created")

    def deploy(self):
        # Applied twice it would show, and so would half of it.
        migration = "INSERT INTO notes VALUES ('one'); INSERT INTO notes VALUES ('two');"
        sha = self.pull.push({"migrations/002_rows.sql": migration})
        yield
        self.world.deployed(self.pull)
        yield
        self.notes += ["one", "two"]
        assert f"before-{sha[:7]}" in self._checkpoints()
        self._check_and_write("deployed")

    def checkpoint(self):
        yield from self._command("checkpoint", "saved")
        self.last_saved = self.last_note
        # The kill may have come before the snapshot or after it.
        self.saved = self._check_and_write("saved")

    def view(self):
        with ThreadPoolExecutor(1) as threads:
            # The world's own wait would give up at the sight of a server that has been killed.
            seen = threads.submit(wait_for, "the view", lambda: self._read_view("saved"), 300)
            yield
            assert seen.result() in self.saved
            self.saved = [seen.result()]
        yield
        self._check_and_write("viewed")

    def compare(self):
        asked = self._ask("diff", "saved")
        yield
        comparison = self._comparison(asked)
        yield
        assert not comparison["error"]
        tables = [table for each in comparison["databases"] for table in each["tables"]]
        counts = [(each["name"], each["rows_before"], each["rows_after"]) for each in tables]
        pairs = product(self.saved, self._check_and_write("compared"))
        assert any(("notes", len(old), len(new)) in counts for old, new in pairs), comparison

    def restore(self):
        yield from self._command("restore", "saved")
        self.last_note = self.last_saved
        assert {"saved", "before-restore"} <= self._checkpoints()
        self._check_and_write("restored", self.saved)

    def sleep(self):
        started, id = self.world.get(self.url)["started"], self._ask("sleep", None)
        yield
        done = self._await(f"/commands/{id}", ("succeeded", "failed"))
        yield
        if done["status"] == "failed":
            assert "last writes may be lost" in done["error"], done
            self._read()
            assert self._was_told_of_a_kill(), done
        else:
            was_killed, self.crashes_before_kill = self.crashes_before_kill is not None, None
            assert self._read()
            if self.world.get(self.url)["started"] != started:
                # gVisor can die in writing its memory, once its disk has every write.
                preview = self.world.preview(self.pull)
                assert was_killed and preview["runtime"] == "gvisor"
                assert "could not save its memory" in preview["notice"]
        self._check_and_write("woken")

    def backup(self):
        with start_backup(self.world) as backup:
            yield
            said = backup.communicate()[0]
        yield
        assert "Traceback" not in said, said
        if backup.returncode:
            print(said)
            self._check_and_write("interrupted")
            with start_backup(self.world) as again:
                said = again.communicate()[0]
            assert not again.returncode, said
        assert self._recovered_notes() in self._check_and_write("copied")

    def close(self):
        self.pull.close()
        yield
        self.world.until(self.pull, state="expired", data_in="closed")
        # A view stays until it is idle. A wait for that would put every kill after the close.
        self.world.wait_for(
            "the machine to go", lambda: self._machines(SCRATCH_PREFIX) <= self.others
        )
        yield
        self.world.comment(self.pull, "Preview closed", "Its data waits until")
        waiting = self.world.wait_for("its data", lambda: self._read_view("closed"), 300)
        assert waiting in self._allowed([self.notes])
        self.notes, self.last_note = waiting, None

    def reopen(self):
        self.pull.reopen()
        yield
        self.world.until(self.pull, state="running", closed_at=None)
        yield
        self._check_and_write("reopened")

    def teardown(self):
        self.world.server.api(f"/previews/{self.name}", "DELETE").raise_for_status()
        yield
        self.world.wait_for("the machine to go", lambda: self._machines() <= self.others)
        yield
        self.world.comment(self.pull, "removed")
        self.pull.close()
        self.world.wait_for("its record to go", lambda: not self.world.preview(self.pull), 60)
        assert len(self.pull.comments) == 1

    def _machines(self, but=SPARE_PREFIX):
        folders = (self.world.server.state_dir / "node/pool/machines").iterdir()
        return {each for each in folders if not each.name.startswith(but)}

    def _command(self, kind, name=None):
        id = self._ask(kind, name)
        yield
        self._await_command(id)
        yield

    def _ask(self, kind, name):
        body = {"kind": kind, "name": name}
        answer = self.world.server.api(f"/previews/{self.name}/commands", "POST", body)
        return answer.raise_for_status().json()["id"]

    def _await_command(self, id):
        done = self._await(f"/commands/{id}", ("succeeded", "failed"))
        assert done["status"] == "succeeded", done

    def _comparison(self, id):
        self._await_command(id)
        return self._await(f"/comparisons/{id}", ("finished",))

    def _await(self, path, statuses):
        def look():
            found = self.world.server.api(path).json()
            return found["status"] in statuses and found

        return self.world.wait_for(path, look, 600)

    def _read_view(self, checkpoint):
        token = {"X-Previewer-Token": self.world.server.environment["PREVIEWER_TOKEN"]}
        with suppress(httpx.TransportError), local_client(headers=token, timeout=120) as client:
            answer = client.get(f"{self.url}/.previewer/at/{checkpoint}?next=/notes")
            return "X-Previewer-View" in answer.headers and answer.is_success and answer.json()
        return None

    def _recovered_notes(self):
        config, runtime = self.world.server.config, self.world.preview(self.pull)["runtime"]
        with tempfile.TemporaryDirectory(dir=config.parent, prefix="") as folder:
            password = {"backup.password_file": str(config.with_name("backup-password"))}
            other = Installation(Path(folder), {"node.runtime": runtime, **password})
            try:
                self.world.cli("recover", config.with_name("backup"), "--config", other.config)
            except BaseException:
                other.purge()
                raise
            with other:
                url = other.api(f"/previews/{self.name}").json()["url"]
                read = partial(other.request, "GET", f"{url}/notes")
                # The backup may have copied the machine while its app was starting after the kill.
                if self.crashes_before_kill is not None:
                    other.wait_for("the recovered app", lambda: read().status_code != 502, 120)
                return read().raise_for_status().json()

    def _checkpoints(self):
        listed = self.world.server.api(f"/previews/{self.name}/checkpoints").json()
        return {each["name"] for each in listed}

    def _was_told_of_a_kill(self):
        before, notice = self.crashes_before_kill, self.world.preview(self.pull)["notice"]
        in_timeline = before is not None and self.world.crashes(self.name) > before
        return in_timeline and "stopped unexpectedly" in (notice or "")

    def _allowed(self, expected):
        if not self._was_told_of_a_kill():
            return expected
        return expected + [[each for each in notes if each != self.last_note] for notes in expected]

    def _read(self):
        def read():
            answer = self.world.server.request("GET", f"{self.url}/notes")
            return answer.is_success and answer

        return self.world.wait_for("the app", read, 300).json()

    def _check_and_write(self, note, expected=None):
        """Returns each list of notes that would have passed."""
        found = self._read()
        allowed = self._allowed(expected or [self.notes])
        assert found in allowed, (found, allowed, self.world.preview(self.pull)["notice"])
        self.world.write(self.url, note)
        self.notes, self.last_note = [*found, note], note
        return allowed
