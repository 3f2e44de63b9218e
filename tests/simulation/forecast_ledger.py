"""What people were told that a command would do to the data, held against the disks afterwards."""

from dataclasses import dataclass

from previewer.server.model import Fate
from tests.simulation.scheduler import require


@dataclass(frozen=True)
class Promise:
    command_id: str
    fate: Fate
    # The writes that the preview had, and the deploys, when the command was given.
    rows: frozenset
    deploys: int


class ForecastLedger:
    def __init__(self, world):
        self._world = world
        self._promises = []

    def submit(self, server, preview, kind, name=None):
        """As a person who reads the dialog, and then presses its button."""
        store = self._world.store
        preview = server.lookup.find(preview.name)  # a removed preview may have a successor
        fate, rows = server.forecasts.of(preview, kind, name), self._rows_of(preview)
        busy = store.commands.count(owner_id=preview.id, status="pending") or not preview.settled
        command = server.service.submit(preview.name, kind, name)
        if not (busy or rows is None or store.previews.get(preview.id).status != preview.status):
            deploys = store.deploys.count(owner_id=preview.id)
            self._promises.append(Promise(command.id, fate, rows, deploys))
        return command

    def forget(self):
        """A database or a machine is being lost, which no forecast foresees."""
        self._promises.clear()

    def check(self):
        """Called before each write to the database, so before any next command has begun."""
        for promise in list(self._promises):
            command = self._world.store.commands.last(id=promise.command_id)
            if command and command.status == "pending":
                continue
            self._promises.remove(promise)
            if command and command.status == "succeeded":
                preview = self._world.store.previews.get(command.owner_id)
                if command.generation == preview.spec.generation:
                    self._judge(promise, command, preview)

    def _judge(self, promise, command, preview):
        fate, rows = promise.fate, self._world.backend.contents(preview.id).rows
        said = f"9: the {command.kind} of {preview.name} was forecast as {fate.data}"
        # An attempt that was cut short may have used a checkpoint's name up.
        retried = self._world.store.deploys.count(owner_id=preview.id) > promise.deploys + 1
        told = command.fate.model_copy(update={"saved": fate.saved}) if retried else command.fate
        if fate.data == "kept":
            require(promise.rows <= rows, f"{said}, and writes are missing")
        elif fate.data == "new":
            require(not promise.rows, f"{said}, and it had data")
        else:
            start = self._rows_in(preview, fate.source) or frozenset()
            require(rows & promise.rows <= start, f"{said}, and it has the old data")
            require(start <= rows, f"{said}, and it lacks the data of {fate.source}")
            saved = self._rows_in(preview, command.fate.saved) if fate.saved else promise.rows
            require(saved is not None and promise.rows <= saved, f"{said}, and nothing was saved")
        require(told == fate, f"{said}, and it says afterwards {command.fate}")

    def _rows_of(self, preview):
        """None if they are not known."""
        backend = self._world.backend
        if preview.status.release:
            return backend.contents(preview.id).rows if backend.machine(preview.id) else None
        if preview.status.fallback:
            return self._rows_in(preview, preview.status.fallback)
        return None if preview.spec.start or preview.status.phase == "frozen" else frozenset()

    def _rows_in(self, preview, name):
        checkpoint = self._world.store.checkpoints.last(preview_id=preview.id, name=name)
        stored = checkpoint and self._world.backend.stored_snapshots.get(checkpoint.id)
        return stored and stored.contents.rows
