"""The state of a worker that runs its jobs one at a time, each on a scratch machine."""

from datetime import datetime, timedelta

from previewer.server.machines.launch import Instance, Scratch
from previewer.server.machines.machines import Machines
from previewer.server.model import now


class Turns:
    """The one machine that has a place in the build queue, and the jobs that are paused."""

    def __init__(self, machines: Machines) -> None:
        self._machines = machines
        self._claimed: str | None = None
        self._pauses: dict[str, datetime] = {}

    def claim(self, scratch: Scratch) -> Instance:
        """Return the machine of the job whose turn it is. Another job's machine is removed."""
        if self._claimed != scratch.id:
            self.release()
        self._claimed = scratch.id
        return self._machines.add_scratch(scratch)

    def release(self) -> None:
        """Remove the claimed machine, if there is one."""
        id, self._claimed = self._claimed, None
        if id:
            self._machines.remove_scratch(id)

    def pause(self, job_id: str, length: timedelta) -> None:
        self._pauses[job_id] = now() + length

    def pauses(self) -> dict[str, datetime]:
        """Return by job the end of each pause that still lasts."""
        self._pauses = {id: end for id, end in self._pauses.items() if end > now()}
        return self._pauses
