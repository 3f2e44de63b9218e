"""Previews' whole lives, with a SIGKILL in the middle of every operation."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from tests.support.cli import NOTES_TOML

OPERATIONS = ("create", "deploy", "checkpoint", "restore", "sleep", "teardown")
VICTIMS = ("server", "node", "hypervisor")


class Campaign:
    def __init__(self, world, host):
        self.world, self.host = world, host
        self.kills, self.recoveries = [], []
        self._seconds = {}
        self._lives = 0
        self.repo = world.repository()
        self.repo.push("main", {"previewer.toml": NOTES_TOML})
        world.bases(self.repo)
        self.live({})

    def live(self, plan):
        """`plan` gives operations a victim and a moment, from 0 (its start) to 1 (its end)."""
        self._lives += 1
        self.world.wait_for("a quiet host", lambda: not self.host.node.machines())
        before, life = self.host.footprint(), Life(self.world, self.repo, f"life-{self._lives}")
        for operation in OPERATIONS:
            steps = getattr(life, operation)()
            next(steps)
            start = time.monotonic()
            if operation in plan:
                victim, moment = plan[operation]
                time.sleep(moment * self._seconds[operation])
                print(f"{time.strftime('%T')} kill the {victim} at {moment:.0%} of {operation}")
                start = time.monotonic()
                if getattr(self, f"_kill_{victim}")():
                    self.kills.append((operation, victim))
            next(steps)
            self._seconds.setdefault(operation, time.monotonic() - start)
            next(steps, None)
            self.world.wait_for("the node", lambda: self.world.server.api("/node").is_success)
            if operation in plan:
                self.recoveries.append(time.monotonic() - start)
        self.world.wait_for("nothing to be left", lambda: self.host.footprint() == before, 120)

    def _kill_server(self):
        self.world.server.process.kill()
        self.world.server.process.wait()
        self.world.server.start()
        return True

    def _kill_node(self):
        os.kill(self.world.wait_for("a node", self.world.node_process), signal.SIGKILL)
        return True

    def _kill_hypervisor(self):
        """There is none early in a create, or late in a sleep or a teardown."""
        for pid in self.host.processes():
            with suppress(OSError):
                if (
                    Path(f"/proc/{pid}/cmdline")
                    .read_text()
                    .startswith(("qemu-system", "runsc-sandbox"))
                ):
                    os.kill(pid, signal.SIGKILL)
                    return True
        return False


class Life:
    """Each operation starts, yields, waits for its end, yields, and then checks what it left."""

    def __init__(self, world, repo, branch):
        self.world, self.repo, self.branch = world, repo, branch
        self.notes = ["seeded"]

    def create(self):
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
        self.saved = list(self.notes)
        self._check_and_write("saved")

    def restore(self):
        yield from self._command("restore", "saved")
        self.notes = list(self.saved)
        assert {"saved", "before-restore"} <= self._checkpoints()
        self._check_and_write("restored")

    def sleep(self):
        yield from self._command("sleep")
        self._check_and_write("woken")

    def teardown(self):
        self.pull.close()
        yield
        self.world.wait_for("the removal", self._is_gone)
        yield
        self.world.comment(self.pull, "removed")
        assert len(self.pull.comments) == 1

    def _is_gone(self):
        folders = self.world.server.state_dir / "node/pool/machines"
        return not self.world.preview(self.pull) and not any(folders.iterdir())

    def _command(self, kind, name=None):
        api = self.world.server.api
        answer = api(f"/previews/{self.name}/commands", "POST", {"kind": kind, "name": name})
        path = f"/commands/{answer.raise_for_status().json()['id']}"
        yield
        self.world.wait_for(kind, lambda: api(path).json()["status"] != "pending", 300)
        assert api(path).json()["status"] == "succeeded", api(path).text
        yield

    def _checkpoints(self):
        listed = self.world.server.api(f"/previews/{self.name}/checkpoints").json()
        return {each["name"] for each in listed}

    def _check_and_write(self, note):
        def read():
            answer = self.world.server.request("GET", f"{self.url}/notes")
            return answer.is_success and answer

        assert self.world.wait_for("the app", read, 300).json() == self.notes
        self.world.write(self.url, note)
        self.notes.append(note)
