"""Whole lives of previews or jobs, with a SIGKILL in the middle of their operations."""

import os
import signal
import time

VICTIMS = ("server", "node", "hypervisor")


class Campaign:
    """`new_life` takes a name, and returns an object with the operations, such as a `Life`."""

    def __init__(self, world, host, new_life, operations):
        self.world, self.host, self.new_life, self.operations = world, host, new_life, operations
        self.kills, self.recoveries = [], []
        self._seconds = {}
        self._lives = 0
        self.live({})

    def live(self, plan):
        """`plan` gives operations a victim and a moment, from 0 (its start) to 1 (its end)."""
        self._lives += 1
        self.world.wait_for("a quiet host", lambda: not self.host.node.machines())
        before, life = self.host.footprint(), self.new_life(f"life-{self._lives}")
        for operation in self.operations:
            life.crashes_before_kill = None
            steps = getattr(life, operation)()
            next(steps)
            start = time.monotonic()
            if operation in plan:
                victim, moment = plan[operation]
                time.sleep(moment * self._seconds[operation])
                print(f"{time.strftime('%T')} kill the {victim} at {moment:.0%} of {operation}")
                start, crashes = time.monotonic(), self.world.crashes(life.name)
                if getattr(self, f"_kill_{victim}")():
                    self.kills.append((operation, victim))
                    life.crashes_before_kill = crashes if victim == "hypervisor" else None
            next(steps)
            self._seconds.setdefault(operation, time.monotonic() - start)
            next(steps, None)
            self.world.wait_for("the node", lambda: self.world.server.api("/node").is_success)
            if operation in plan:
                self.recoveries.append(time.monotonic() - start)
        # Less may be left than before: a base's step snapshots go just after it is built.
        self.world.wait_for("nothing to be left", lambda: self.host.footprint() <= before, 120)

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
        return self.host.signal_hypervisor(signal.SIGKILL)
